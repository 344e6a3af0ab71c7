"""Answers 413 to a request whose body is too long.

Upgrade requests skip the limit: what follows an upgrade is not a body, and Envoy forwards none of
it before the server's 101. A route's own filters cannot be skipped conditionally, so the limit runs
in a separate filter of the listener.
"""

from functools import lru_cache
from typing import Any

from envoy.config.route.v3.route_components_pb2 import FilterConfig

from ferrule.envoy.filters.newer_api import FilterChainConfig, FilterChainPerRoute, new_message
from ferrule.envoy.filters.skipping import header_test, skipped_if
from ferrule.envoy.resource import extension, packed

_NAME = "body_limit"
_LIMIT = "envoy.extensions.filters.http.body_size_limit.v3.BodySizeLimit"
# Envoy removes Connection from every request that is not an upgrade.
_IS_UPGRADE = header_test("connection", contains="upgrade", ignore_case=True)
HTTP_FILTER = extension(_NAME, skipped_if(_IS_UPGRADE, FilterChainConfig())) | {"disabled": True}


@lru_cache(maxsize=16)
def per_route(max_bytes: int, inherited: int = 0) -> dict[str, Any]:
    """A body limit, for the `typed_per_filter_config` of a route or a table. 0 sets none."""
    if max_bytes == inherited:
        return {}
    if not max_bytes:
        return {_NAME: packed(FilterConfig(disabled=True))}
    limit = extension("body_size_limit", new_message(_LIMIT, max_request_bytes=str(max_bytes)))
    return {_NAME: packed(FilterChainPerRoute(filter_chain={"filters": [limit]}))}
