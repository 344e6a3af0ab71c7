-- Serves a key set from the HTTP cache, which is the next filter. Lua can reach that cache only by
-- a request, so the listener calls itself. A header says which step a request is at:
--
--   none      a JWT filter wants the keys
--   "cache"   this script asks the cache
--   "issuer"  the cache has no answer, or was told to refresh it
local STEP = "x-jwks-step"
local MAX_BYTES, RETRY_SECONDS = 1024 * 1024, 5

-- By cache key, in this worker: whether the issuer is failing, and when to ask it next.
local is_failing, next_refresh = {}, {}

-- The context must be looked up again after each call, which invalidates Envoy's objects.
local function setting(request, name) return request:filterContext():get(name) end

-- Only a key set is cached, so that an error page cannot replace the last good keys.
local function fetch_from_issuer(request)
  local cluster, call = setting(request, "issuer_cluster"), setting(request, "issuer_request")
  local options = {timeout_ms = setting(request, "timeout"), send_xff = false}
  local headers, body = request:httpCall(cluster, call, "", options)
  local is_whole = headers[":status"] == "200" and body and #body <= MAX_BYTES
  if is_whole and body:find('^%s*{') and body:find('"keys"%s*:%s*%[') then
    request:respond({[":status"] = "200", ["cache-control"] = "max-age=2000000000"}, body)
  end
  request:respond({[":status"] = "503"})
end

-- Returns the keys and their age in seconds, or nothing.
local function ask_cache(request, cache_control, options)
  local headers, body = request:httpCall(setting(request, "own_cluster"), {
    [":method"] = "GET",
    [":authority"] = setting(request, "key"),
    [":path"] = "/",
    ["cache-control"] = cache_control,
    [STEP] = "cache",
  }, "", options)
  if headers and headers[":status"] == "200" then return body, tonumber(headers.age or 0) end
end

local function serve(request)
  local key = setting(request, "key")
  local timeout = setting(request, "timeout") + setting(request, "margin")
  local keys, age = ask_cache(request, "max-stale", {timeout_ms = timeout})
  if not keys then request:respond({[":status"] = "503"}) end

  if age < setting(request, "refreshed_after") then
    is_failing[key] = nil
  elseif age >= setting(request, "served_for") and not is_failing[key] then
    -- After an idle spell, the request waits, because its token may have a newer key.
    local fresh = ask_cache(request, "no-cache", {timeout_ms = timeout})
    keys, is_failing[key] = fresh or keys, not fresh
  elseif os.time() >= (next_refresh[key] or 0) then
    next_refresh[key] = os.time() + RETRY_SECONDS
    ask_cache(request, "no-cache", {timeout_ms = timeout, asynchronous = true})
  end
  request:respond({[":status"] = "200"}, keys)
end

function envoy_on_request(request)
  local step = request:headers():get(STEP)
  if step == "cache" then
    request:headers():replace(STEP, "issuer")
  elseif step == "issuer" then
    fetch_from_issuer(request)
  else
    serve(request)
  end
end
