-- Replaces an error with a server's answer. If that server fails too, the error stays.
local NOT_COPIED = {["connection"] = true, ["transfer-encoding"] = true, ["keep-alive"] = true}
local NOT_KEPT = {
  "content-encoding", "content-disposition", "content-digest", "etag", "last-modified",
  "transfer-encoding", "cache-control",
}

function envoy_on_response(response)
  local headers, context = response:headers(), response:filterContext()
  local call = context:get("request")
  call["x-code"] = headers:get(":status")
  for carrier, name in pairs(context:get("carriers")) do
    call[name] = headers:get(carrier)
    headers:remove(carrier)
  end
  local is_backends, is_head = call.details == "via_upstream", call.method == "HEAD"
  call.details, call.method = nil, nil
  if not context:get("statuses")[call["x-code"]] then return end
  if is_backends and not context:get("replaces_backends") then return end

  local cluster, timeout = context:get("cluster"), context:get("timeout")
  response:body(true)  -- a body that arrives during the call cannot be replaced
  local answer, page = response:httpCall(cluster, call, nil, timeout)
  if not answer["x-envoy-upstream-service-time"] then return end
  answer["x-envoy-upstream-service-time"], page = nil, page or ""
  headers = response:headers()  -- a handle is void once the script has waited
  for _, name in ipairs(NOT_KEPT) do headers:remove(name) end
  for name, value in pairs(answer) do
    if not NOT_COPIED[name] then headers:replace(name, value) end
  end
  headers:replace("content-length", #page)
  if not is_head then response:body(true):setBytes(page) end
end
