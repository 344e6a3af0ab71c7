"""One route that takes a host's paths with repeated slashes, in place of a regex for each rule.

Its Lua has Envoy choose again, by the merged path. A request's filters are fixed by its first
route, so this suits only a host whose routes all run the filters that they inherit, and no others.
"""

from collections.abc import Iterable
from typing import Any

from envoy.config.route.v3.route_components_pb2 import Route as EnvoyRoute

from ferrule.envoy.filters import filter_chain
from ferrule.envoy.filters.filter_chain import Slot, named, numbered
from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.filters.sharing import Chain
from ferrule.envoy.matchers import header_matchers
from ferrule.urls.repeated_slashes import HAS_REPEATED_SLASH

_FILTERS = numbered(named("merged path", [lua_filter("merged_path")]))
_FIELDS: dict[str, Any] = {
    "name": "merged path",
    "typed_per_filter_config": filter_chain.encode(Slot.ROUTE_FIRST, _FILTERS),
    "direct_response": {"status": 500},  # never sent, since the request leaves this route
}
# The header has the query too, but its test spares most requests the regex.
_HAS_REPEATED_SLASH = {
    "headers": header_matchers([HAS_REPEATED_SLASH]),
    "safe_regex": {"regex": ".*//.*"},
}
FOR_REPEATED_SLASHES = _FIELDS | {"match": _HAS_REPEATED_SLASH}
FOR_ANY_PATH = _FIELDS | {"match": {"prefix": ""}}


def can_precede(inherited: Chain) -> bool:
    """A body limit would run on this route. A third choice would go by the path as it was sent."""
    configs = (value for member in inherited.members for _, value in member.filter.config)
    reroutes = any(isinstance(value, bytes) and b"clearRouteCache" in value for value in configs)
    return not (inherited.body_limit or reroutes)


def can_be_second_choices(routes: Iterable[EnvoyRoute]) -> bool:
    """Goes by what Envoy is sent, so that no new kind of filter can be overlooked."""
    return not any(map(_must_be_first_choice, routes))


def _must_be_first_choice(route: EnvoyRoute) -> bool:
    action = route.route
    return bool(
        route.typed_per_filter_config
        or any(each.typed_per_filter_config for each in action.weighted_clusters.clusters)
        or action.upgrade_configs
        or action.HasField("internal_redirect_policy")
        or any(header.name == ":path" for header in route.match.headers)
    )
