"""Estimates the memory that routes take in the controller and one proxy, before they are encoded.

The constants are fitted to the `worst-object` benchmark. What a route inherits from a policy on
its listener or Gateway is free: it is sent once, and the route's owner did not choose it.
"""

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

from msgspec import msgpack

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed, Forward
from ferrule.model.edits import UNEDITED
from ferrule.model.guards import ApiKey, BasicAuth, ExternalAuth, Guard, Jwt, Rules
from ferrule.model.hops import Hop, Refused
from ferrule.model.patches import Patch, applying_to
from ferrule.model.patterns import Compare
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Match, Route
from ferrule.translate.base.matches import program_size
from ferrule.translate.base.placement import Placement
from ferrule.translate.base.policy_targets import listener_levels
from ferrule.translate.base.regex_work import regexes_in
from ferrule.translate.policies.patches import patch_size
from ferrule.urls.percent_encoding import PATH

_PER_ROUTE = 2048  # in the controller, however many hostnames it has
_PER_COPY = 3072  # for each hostname
_PER_BACKEND = 1024
_PER_HOP = 24 << 10
_PER_BYTE = 6  # of a setting, which is held in the model, in encoded form, and parsed in the proxy
_PER_REGEX = 2048
_PER_INSTRUCTION = 24
_INSTRUCTIONS_PER_ESCAPE = 6  # a character that may be percent-encoded is matched by a regex
_PER_REDIRECT_TARGET = 12 << 10  # the tests that make a copy of a route match only redirects
_SHARED_FILE = 8192  # a larger password file or key set is sent once, whoever uses it
_RAREST_SHARED = 8  # a guard that over 1 in 8 routes have moves to their host
_PATHS_IN_A_COPY = 8  # a route is repeated for each group of exempt paths

_encode = msgpack.Encoder(enc_hook=repr).encode


def _settings_size(*values: object) -> int:
    return _PER_BYTE * len(_encode(values))


def _escapable_size(text: str) -> int:
    return _PER_REGEX + _PER_INSTRUCTION * _INSTRUCTIONS_PER_ESCAPE * len(text.encode())


def _match_size(match: Match) -> int:
    """The bytes of one copy of a match, with its compiled regexes."""
    path = match.path
    size = _PER_COPY + _PER_BYTE * len(path.value)
    if path.compare is not Compare.REGEX:
        size += 0 if PATH.normalised.issuperset(path.value) else _escapable_size(path.value)
        if not (match.headers or match.query):
            return size
    size += sum(_PER_REGEX + _PER_INSTRUCTION * program_size(*each) for each in regexes_in(match))
    size += _settings_size(match.headers)
    # Each parameter may bring two routes that refuse its ambiguous forms.
    of_parameters = (
        2 * (size + _escapable_size(name)) + _escapable_size(test.value)
        for name, test in match.query
    )
    return size + sum(of_parameters)


@lru_cache(maxsize=256)
def _guard_size(guard: Guard) -> int:
    size = len(_encode(guard)) - sum(len(_encode(hop)) for hop in guard.hops)
    if isinstance(guard, BasicAuth | ApiKey | Jwt):
        return _PER_BYTE * min(size, _SHARED_FILE)
    rules = guard.access_rules if isinstance(guard, Rules) else ()
    as_regexes = sum(len(path.value) for rule in rules for path in rule.paths)
    return _PER_BYTE * size + _PER_INSTRUCTION * as_regexes


def _copy_size(route: Route, guards: Sequence[Guard]) -> int:
    """The bytes of one copy of a route on one hostname, without its guards' settings."""
    size, action = _match_size(route.match), route.action
    if isinstance(action, Closed):
        return size
    if route.edits is not UNEDITED or route.cors:
        size += _settings_size(route.edits, route.cors)
    if isinstance(action, Forward):
        edits = [each.edits for each in action.backends if each.edits is not UNEDITED]
        size += _PER_BACKEND * (len(action.backends) - 1 + len(action.forwarding.mirrors))
        size += _settings_size(action.path, edits) if action.path or edits else 0
    else:
        size += _settings_size(action)
    if guards:
        exempt = {path.value for guard in guards for path in guard.except_paths}
        copies = -(-len(exempt) // _PATHS_IN_A_COPY)
        size += copies * (size + 3 * _PER_REGEX) + _PER_INSTRUCTION * sum(map(len, exempt))
        size *= 1 + any(isinstance(guard, ExternalAuth) for guard in guards)
    return size


def _is_inherited(guard: Guard, policies: Container[Ref | None]) -> bool:
    source = guard.decided_by
    return source is not None and (source.kind == "GatewayConfig" or source in policies)


def _host_size(routes: Sequence[Route], inherited: Container[Ref | None]) -> int:
    """The bytes of the routes on one hostname. The `inherited` policies are free."""
    size = 0
    users: dict[Guard, int] = {}
    settings: set[object] = set()
    host_patches: set[Patch] = set()
    for route in routes:
        is_closed = isinstance(route.action, Closed)
        guards = [g for g in route.guards if not (is_closed or _is_inherited(g, inherited))]
        size += _copy_size(route, guards)
        if not is_closed and route.patches:
            host_patches.update(applying_to("VirtualHost", route.patches))
            if own := patch_size(applying_to("Route", route.patches)):
                size += own + sum(map(_guard_size, guards))  # a patched route shares no filter
        for guard in guards:
            users[guard] = users.get(guard, 0) + 1
        if route.traffic:
            settings.update(s.value for s in route.traffic.settings if s.set_by not in inherited)
    for guard, count in users.items():
        size += _guard_size(guard) * (1 if count * _RAREST_SHARED > len(routes) else count)
    if any(route.follows_redirects for route in routes):  # the host then has each route twice
        size = 2 * size + _PER_REDIRECT_TARGET * len(routes)
    return size + patch_size(host_patches) + (_settings_size(*settings) if settings else 0)


def least_size(routes: int, hostnames: int) -> int:
    """The fewest bytes that this many routes can take on one listener."""
    return routes * (_PER_ROUTE + _PER_COPY * hostnames)


def size_of(world: World, placements: Iterable[Placement]) -> int:
    """The estimated bytes of these placements, with a cluster for each of their hops."""
    size = 0
    hops: set[Hop | Refused] = set()
    for listener, hostnames, routes, _ in placements:
        if isinstance(routes, StreamRoute):
            size += least_size(1, len(hostnames))
            hops.update(backend.hop for backend in routes.backends)
            continue
        has_policies = any(route.guards or route.traffic for route in routes)
        levels = listener_levels(world, listener) if has_policies else ()
        inherited = {attachment.policy for level in levels for attachment in level}
        size += _PER_ROUTE * len(routes) + _host_size(routes, inherited) * len(hostnames)
        for route in routes:
            if isinstance(route.action, Forward):
                hops.update(backend.hop for backend in route.action.backends)
    patches = (patch for hop in hops if isinstance(hop, Hop) for patch in hop.patches)
    return size + _PER_HOP * len(hops) + patch_size(patches)
