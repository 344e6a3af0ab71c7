"""A root HTTPProxy, its includes and its `tcpproxy`, placed on the ingress Gateway."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.actions import Backend, Closed, Respond
from ferrule.model.hops import Protocol
from ferrule.model.pools import Pool
from ferrule.model.ports import StreamRoute
from ferrule.model.precedence import Tier
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.common import MatchCondition
from ferrule.resources.contour.guards import RateLimitPolicy
from ferrule.resources.contour.http_proxy import TcpProxy
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import Diagnostics, FieldCheck, ProblemError, warn_ignored
from ferrule.translate.base.placement import Placement, Translation
from ferrule.translate.listeners.httpproxy_hosts import claimed_by, our_proxy
from ferrule.translate.routes.host_placement import host_conflict, place_routes, place_stream
from ferrule.translate.routes.httpproxy.conditions import EVERYTHING
from ferrule.translate.routes.httpproxy.hosts import RootHost, demand_of, host_of
from ferrule.translate.routes.httpproxy.includes import DiagnosticsByProxy, Visit, included, walk
from ferrule.translate.routes.httpproxy.routes import bare_route, branch_of
from ferrule.translate.routes.httpproxy.services import (
    Context,
    Upstreams,
    balancing_of,
    health_check_of,
)
from ferrule.translate.routes.unmatched_patches import closed_by_unmatched_patches
from ferrule.translate.upstreams.tls.resolver import Consumer

_CATCH_ALL_CONDITIONS = ((), (MatchCondition(prefix="/"),))


class Tree(NamedTuple):
    translation: Translation
    problems: dict[Ref, tuple[Problem, ...]]  # for the root, and each HTTPProxy that it includes


def translate_proxy(world: World, ref: Ref) -> Translation:
    tree = tree_of(world, ref)
    return tree.translation if tree else Translation([], set(), None)


@derived
def tree_of(world: World, ref: Ref) -> Tree | None:
    root, host = our_proxy(world, ref), host_of(world, ref)
    if root is None or host is None:
        return None
    diagnostics = DiagnosticsByProxy(Diagnostics)
    own = diagnostics[ref]
    own.problems += (*claimed_by(world, ref).problems, *host.problems)
    own.referenced |= host.referenced
    placements: list[Placement] = []
    if conflict := host_conflict(world, host.claim, "spec.virtualhost.fqdn"):
        duplicate = replace(conflict, condition="VirtualHostError", reason="DuplicateVhost")
        own.problems.append(duplicate)
    elif isinstance(host.settings, Problem):
        placements = _place_catch_all(world, host, Closed.by(host.settings), own)
    else:
        placements = _place_tree(world, host, root, diagnostics)
        placements = closed_by_unmatched_patches(world, ref, placements, diagnostics)
    referenced = {
        (host.ingress_ports.gateway, used)
        for ref, found in diagnostics.items()
        for used in (ref, *found.referenced)
    }
    problems = {ref: tuple(dict.fromkeys(found.problems)) for ref, found in diagnostics.items()}
    return Tree(Translation(placements, referenced, None), problems)


def _place_tree(
    world: World, host: RootHost, root: HTTPProxy, diagnostics: DiagnosticsByProxy
) -> list[Placement]:
    placements = place_tcp_proxy(world, host, root, diagnostics) if root.spec.tcpproxy else []
    closed = defaultdict(list)  # by chain: the routes that take the place of broken includes
    for visit in walk(world, root, diagnostics):
        if visit.closed:
            closed[visit.chain].append(
                bare_route(host, visit, "include", visit.match, visit.closed)
            )
            continue
        branch = branch_of(world, visit)
        placements += branch.placements
        diagnostics[visit.ref].problems += branch.problems
        diagnostics[visit.ref].referenced |= branch.referenced
    upgrade = 301 if host.claim.tls else None
    for (ref, *_), routes in closed.items():
        placed = place_routes(world, host.ingress_ports, host.claim, routes, lambda _: upgrade)
        placements += placed.placements
        diagnostics[ref].problems += placed.problems
    if not any(route.conditions in _CATCH_ALL_CONDITIONS for route in root.spec.routes):
        placements += _place_catch_all(world, host, Respond(404), diagnostics[root.ref])
    return placements


def _place_catch_all(
    world: World, host: RootHost, action: Closed | Respond, diagnostics: Diagnostics
) -> list[Placement]:
    """Answers unmatched requests, so that they reach no wildcard host or default backend."""
    route = bare_route(host, Visit((host.claim.owner,)), "none", EVERYTHING, action)
    if isinstance(action, Respond):
        route = replace(route, precedence=replace(route.precedence, tier=Tier.NOT_FOUND))
    placed = place_routes(world, host.ingress_ports, host.claim, [route], lambda _: None)
    diagnostics.problems += placed.problems
    return placed.placements


_FIELD = "spec.tcpproxy"


def place_tcp_proxy(
    world: World, host: RootHost, root: HTTPProxy, diagnostics: DiagnosticsByProxy
) -> list[Placement]:
    chain: tuple[Ref, ...] = (root.ref,)
    backends: tuple[Backend, ...] = ()
    try:
        _refuse_guards(root)
        configured = _configured(root)
        while include := configured.include or configured.includes:
            if configured != TcpProxy(include=configured.include, includes=configured.includes):
                message = "The included proxy's policies are used."
                warn_ignored(diagnostics[chain[0]], message, _FIELD)
            kind = "TCPProxyIncludeError"
            proxy = included(world, chain, include.namespace, include.name, kind, _FIELD)
            chain = (proxy.ref, *chain)
            configured = _configured(proxy)
        if refusal := demand_of(world, chain[0]).refusal():
            raise ProblemError(refusal)
        backends = _backends(world, host, chain[0], configured, diagnostics[chain[0]])
    except ProblemError as error:
        diagnostics[chain[0]].problems.append(error.problem)
    for ref in chain:
        diagnostics[root.ref].referenced.add(ref)
        diagnostics.setdefault(ref, Diagnostics())
    route = StreamRoute(chain[0], host.claim.age, backends)
    placements, problems = place_stream(world, host.claim, route, through=chain[:-1])
    diagnostics[root.ref].problems += problems
    return placements


def _refuse_guards(root: HTTPProxy) -> None:
    """A TCP proxy cannot enforce guards. Contour ignores them, which leaves the host open."""
    host = root.spec.virtualhost
    assert host
    configured = (host.authorization, host.jwt_providers, host.ip_allow_policy, host.ip_deny_policy)
    FieldCheck("TCPProxyError", "GuardNotEnforceable", "spec.virtualhost").require(
        not any(configured) and host.rate_limit_policy == RateLimitPolicy(),
        "A `tcpproxy` sees no requests, so its host can have no auth, IP filter or rate limit.",
    )


def _configured(proxy: HTTPProxy) -> TcpProxy:
    configured = proxy.spec.tcpproxy or TcpProxy()
    includes = configured.include or configured.includes
    FieldCheck("TCPProxyError", "NothingDefined", _FIELD).require(
        configured.services or includes, "A `tcpproxy` needs `services` or an `include`."
    )
    FieldCheck("TCPProxyError", "NoServicesAndInclude", _FIELD).require(
        not (configured.services and includes), "Set either `services` or `include`."
    )
    return configured


def _backends(
    world: World, host: RootHost, owner: Ref, tcp: TcpProxy, diagnostics: Diagnostics
) -> tuple[Backend, ...]:
    context = Context(world, Consumer(owner, None, host.ingress_ports.gateway), diagnostics)
    balancing, _ = balancing_of(tcp.load_balancer_policy, _FIELD, context, sees_requests=False)
    pool = Pool(balancing, health_check=health_check_of(tcp.health_check_policy, _FIELD, context))
    terminates = host.claim.tls and host.claim.tls.downstream_tls
    protocol = Protocol.TCP if terminates else Protocol.TLS
    return Upstreams(context, pool, stream=protocol).resolve(tcp.services, _FIELD)[0]
