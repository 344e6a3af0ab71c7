-- Has Envoy choose the route by the path without its ;parameters and repeated slashes, and then
-- puts back the path that the client sent.
function envoy_on_request(request)
  local headers = request:headers()
  local sent = headers:get(":path")
  local path, query = sent:match("^([^?]*)(.*)$")
  headers:replace(":path", path:gsub(";[^/]*", ""):gsub("//+", "/") .. query)
  request:clearRouteCache()
  request:metadata() -- it is the route's, so Envoy chooses one now
  headers:replace(":path", sent)
end
