"""A root's `tcpproxy`, which takes the connections for its host whole."""

from ferrule.incremental import World
from ferrule.model.actions import Backend
from ferrule.model.hops import Protocol
from ferrule.model.pools import Pool
from ferrule.model.ports import StreamRoute
from ferrule.ref import Ref
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.guards import RateLimitPolicy
from ferrule.resources.contour.http_proxy import TcpProxy
from ferrule.translate.contour.balancing import balancing_of, health_check_of
from ferrule.translate.contour.faults import Blame, InvalidError, Notes
from ferrule.translate.contour.hosts import Host
from ferrule.translate.contour.includes import NotesByProxy, included
from ferrule.translate.contour.services import Upstreams
from ferrule.translate.hosting.sites import place_stream
from ferrule.translate.tls.resolver import Consumer
from ferrule.translate.translation import Placement

_FIELD = "spec.tcpproxy"


def place_tcp_proxy(
    world: World, host: Host, root: HTTPProxy, notes: NotesByProxy
) -> list[Placement]:
    chain: tuple[Ref, ...] = (root.ref,)
    backends: tuple[Backend, ...] = ()
    try:
        _refuse_guards(root)
        stated = _stated(root)
        while include := stated.include or stated.includes:
            if stated != TcpProxy(include=stated.include, includes=stated.includes):
                notes[chain[0]].ignore("The included proxy's policies are used.", _FIELD)
            kind = "TCPProxyIncludeError"
            proxy = included(world, chain, include.namespace, include.name, kind, _FIELD)
            chain = (proxy.ref, *chain)
            stated = _stated(proxy)
        backends = _backends(world, host, chain[0], stated, notes[chain[0]])
    except InvalidError as error:
        notes[chain[0]].problems.append(error.problem)
    for ref in chain:
        notes[root.ref].used.add(ref)
        notes.setdefault(ref, Notes())
    route = StreamRoute(chain[0], host.claim.age, backends)
    placements, problems = place_stream(world, host.claim, route, through=chain[:-1])
    notes[root.ref].problems += problems
    return placements


def _refuse_guards(root: HTTPProxy) -> None:
    """Contour would let the connections pass these."""
    host = root.spec.virtualhost
    assert host
    stated = (host.authorization, host.jwt_providers, host.ip_allow_policy, host.ip_deny_policy)
    Blame("TCPProxyError", "GuardNotEnforceable", "spec.virtualhost").unless(
        not any(stated) and host.rate_limit_policy == RateLimitPolicy(),
        "A `tcpproxy` sees no requests, so its host can have no auth, IP filter or rate limit.",
    )


def _stated(proxy: HTTPProxy) -> TcpProxy:
    stated = proxy.spec.tcpproxy or TcpProxy()
    includes = stated.include or stated.includes
    Blame("TCPProxyError", "NothingDefined", _FIELD).unless(
        stated.services or includes, "A `tcpproxy` needs `services` or an `include`."
    )
    Blame("TCPProxyError", "NoServicesAndInclude", _FIELD).unless(
        not (stated.services and includes), "Set either `services` or `include`."
    )
    return stated


def _backends(
    world: World, host: Host, owner: Ref, stated: TcpProxy, notes: Notes
) -> tuple[Backend, ...]:
    balancing, _ = balancing_of(stated.load_balancer_policy, _FIELD, notes, sees_requests=False)
    pool = Pool(balancing, health_check=health_check_of(stated.health_check_policy, _FIELD, notes))
    terminates = host.claim.tls and host.claim.tls.termination
    consumer = Consumer(owner, None, host.front.gateway)
    protocol = Protocol.TCP if terminates else Protocol.TLS
    upstreams = Upstreams(world, consumer, notes, pool, stream=protocol)
    return upstreams.resolve(stated.services, _FIELD)[0]
