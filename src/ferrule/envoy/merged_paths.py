"""One route that takes a host's paths with repeated slashes, in place of a regex for each rule.

Its Lua merges the slashes, has Envoy choose a route again, and restores the path. A request's
filters are fixed by its first route, so this suits only a host whose routes all run the filters
that they inherit, and no others.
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
# The header test is cheap, and spares most requests the regex. It is not enough alone, since
# `:path` includes the query.
_HAS_REPEATED_SLASH = {
    "headers": header_matchers([HAS_REPEATED_SLASH]),
    "safe_regex": {"regex": ".*//.*"},
}
FOR_REPEATED_SLASHES = _FIELDS | {"match": _HAS_REPEATED_SLASH}
FOR_ANY_PATH = _FIELDS | {"match": {"prefix": ""}}
# The Lua edits the first before the second choice, and a listener's filters may edit the others.
_EDITED_HEADERS = (":path", "x-forwarded-for", "x-request-id")


def can_precede(inherited: Chain) -> bool:
    """Whether the merging route can go first on a host whose routes inherit these filters.

    Not with a body limit, which would run on the merging route. Nor with a filter that clears the
    route cache: Envoy would then choose a third time, by the unmerged path. Only a listener's own
    auth has one. No policy does, so a stub hides none.
    """
    configs = (value for member in inherited.members for _, value in member.filter.config)
    reroutes = any(isinstance(value, bytes) and b"clearRouteCache" in value for value in configs)
    return not (inherited.body_limit or reroutes)


def can_be_second_choices(routes: Iterable[EnvoyRoute]) -> bool:
    """Whether these routes work unchanged when a request reaches them from the merging route.

    This inspects Envoy's routes and not the model's, so that it overlooks no new kind of filter.
    """
    return not any(map(_must_be_first_choice, routes))


def _must_be_first_choice(route: EnvoyRoute) -> bool:
    action = route.route
    return bool(
        route.typed_per_filter_config
        or any(each.typed_per_filter_config for each in action.weighted_clusters.clusters)
        or action.upgrade_configs
        or action.HasField("internal_redirect_policy")
        or any(header.name in _EDITED_HEADERS for header in route.match.headers)
    )
