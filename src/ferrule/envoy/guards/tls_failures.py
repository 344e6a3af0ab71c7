"""Puts in the access log why TLS to a guard's server failed.

Envoy's filters drop that reason, but its HTTP client hands it to Lua. So when a guard fails, the
script connects to the same cluster with an empty request. It does so at most once in five seconds
for each worker, so that a server in trouble gets no more load, and other requests no more delay.
"""

from collections.abc import Iterable
from typing import Any

from ferrule.envoy.access_log import NOTES, REPLY_OWNER
from ferrule.envoy.clusters import cluster_name
from ferrule.envoy.guards.parts import lua_filter
from ferrule.envoy.telemetry import authority
from ferrule.model.guards import Guard, Oidc
from ferrule.model.hops import Tls

_SCRIPT = f"""
local known, known_since = {{}}, 0

local function failure_of(response, hop)
  if os.time() - known_since >= 5 then known, known_since = {{}}, os.time() end
  if known[hop.cluster] == nil then
    known[hop.cluster] = false
    local question = {{[":method"] = "OPTIONS", [":path"] = "/", [":authority"] = hop.authority}}
    local headers, body = response:httpCall(hop.cluster, question, "", 1000)
    known[hop.cluster] = headers[":status"] == "503"
      and (body or ""):match("^upstream connect error.*transport failure reason: (TLS_error.*)")
      or false
  end
  return known[hop.cluster]
end

function envoy_on_response(response)
  local stream, headers = response:streamInfo(), response:headers()
  local owner = stream:filterState():get("{REPLY_OWNER}")
  if not owner then return end
  local status = headers:get("grpc-status") == "14" and "503" or headers:get(":status")
  for _, hop in ipairs(response:filterContext():get("hops")) do
    local is_suspect = status == hop.status and owner:sub(1, #hop.guard) == hop.guard
    local failure = is_suspect and failure_of(response, hop)
    if failure then  -- the call has put `stream` out of scope
      return response:streamInfo():dynamicMetadata():set("{NOTES}", "tlsFailure", failure)
    end
  end
end
"""


def tls_failures(labelled: Iterable[tuple[str, Guard]]) -> list[Any]:
    """A filter to put before the guards, each of which comes with its filters' label."""
    hops = [
        {
            "guard": label,
            "status": "401" if isinstance(guard, Oidc) else "503",  # that it answers on failure
            "cluster": cluster_name(hop),
            "authority": authority(hop),
        }
        for label, guard in labelled
        for hop in guard.hops
        if isinstance(hop.security, Tls)
    ]
    return [lua_filter("tls_failures", _SCRIPT, hops=hops)] if hops else []
