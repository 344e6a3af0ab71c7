"""Places an object's routes for one host on the listeners that serve that host."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.actions import Closed, Redirect, Respond
from ferrule.model.guards import IpFilter
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import DownstreamTls, GatewayPort, StreamRoute
from ferrule.model.routes import Route
from ferrule.model.tls_parameters import TLS_VERSIONS, TlsVersion
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import ANNOTATIONS_HONOURED, IGNORED
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.guard_validation import networks
from ferrule.translate.base.host_claims import HostClaim, HostTls
from ferrule.translate.base.inputs import port_offset_of
from ferrule.translate.base.placement import ListenerId, Placement
from ferrule.translate.listeners.certificate_policies import NO_PLAINTEXT
from ferrule.translate.listeners.gateways import admits_namespace, attachable_listeners_of
from ferrule.translate.listeners.host_owners import is_admitted, may_serve
from ferrule.translate.listeners.index import SecurePlan, listener_over, secure_plan
from ferrule.translate.listeners.ingress_ports import IngressPorts
from ferrule.translate.listeners.load_balancer import port_problems
from ferrule.translate.policies.route_guards import stream_refusal
from ferrule.translate.policies.traffic import apply_policies, with_stream_traffic

# Gives a route's answer to plaintext: a 3xx redirects to HTTPS, and `None` serves the request.
Upgrade = Callable[[Route], int | None]

_NO_CLIENT_VALIDATION = Closed("TLSConflict", Cause.AUTH)
_OLD_TLS = Closed("TLSConflict", Cause.TLS)


class Placed(NamedTuple):
    placements: list[Placement]
    problems: list[Problem]


def missing_consent(world: World, claim: HostClaim, field: str) -> Problem | None:
    """The problem if another namespace owns the host. The message does not name that tenant."""
    guest = claim.owner
    if may_serve(world, claim.hostname, guest):
        return None
    message = (
        f"{claim.hostname} belongs to another namespace, which claimed it first. To share it, its "
        f"owner adds a ReferenceGrant from kind {guest.kind} in {guest.namespace} to the "
        "object that has the host, or the Gateway's GatewayConfig sets `allow.sharedHosts`."
    )
    return Problem("Accepted", "HostConflict", message, field)


def host_conflict(world: World, claim: HostClaim, field: str) -> Problem | None:
    """Why the claim does not get its host, if so. The message names no other tenant's object."""
    if is_admitted(world, claim):
        return None
    if problem := missing_consent(world, claim, field):
        return problem
    message = f"An older object serves {claim.hostname}, and a root HTTPProxy shares no host."
    return Problem("Accepted", "HostConflict", message, field)


def place_routes(
    world: World,
    ingress_ports: IngressPorts,
    claim: HostClaim,
    routes: Sequence[Route],
    upgrade: Upgrade,
    trusted_proxies: IpFilter | None = None,
) -> Placed:
    """Places routes on HTTP, and on HTTPS if a certificate that they may use covers the host.

    The redirect to HTTPS is skipped if one of `trusted_proxies` sends X-Forwarded-Proto: https.
    """
    plain = _listener(world, ingress_ports.http, claim)
    secure = _listener(world, ingress_ports.https, claim)
    plan = secure_plan(world, secure.hostname) if secure and not secure.name else None
    placed = Placed([], _tls_problems(claim, plan))
    host_tls = plan.claim.tls if plan else None
    own_validation = claim.tls.client_validation if claim.tls else None
    host_validation = host_tls.client_validation if host_tls else None
    allows_older_tls = _lowest_version(host_tls) < _lowest_version(claim.tls)
    is_bound = plan and plan.claim.binds(claim.hostname, claim.owner.namespace)

    def put(listener: ListenerId, adapt: Callable[[Route], Iterable[Route]]) -> None:
        guarded = apply_policies(world, listener, routes)
        adapted = tuple(variant for route in guarded.routes for variant in adapt(route))
        # A Gateway counts only its own API's routes as attached.
        placed.placements.append(Placement(listener, (claim.hostname,), adapted, False))
        placed.problems.extend([*guarded.problems, *port_problems(world, listener.gateway_port)])

    def on_tls(route: Route) -> Iterator[Route]:
        """Closes the route if its host's TLS asks less of clients than its own would."""
        if own_validation and own_validation != host_validation:
            yield replace(route, action=_NO_CLIENT_VALIDATION)
        else:
            yield replace(route, action=_OLD_TLS) if allows_older_tls else route

    def on_plaintext(route: Route) -> Iterator[Route]:
        if route.is_acme_challenge:
            yield route
            return
        # Each route is closed separately, because a wildcard's routes also serve the hosts under
        # it.
        needs_certificate = own_validation or (host_validation and is_bound)
        served = replace(route, action=NO_PLAINTEXT) if needs_certificate else route
        status = upgrade(route)
        if status and trusted_proxies:
            yield via_trusted_proxy(served, trusted_proxies)
            route = replace(route, precedence=replace(route.precedence, is_https_redirect=True))
        yield _to_https(world, ingress_ports, route, status) if status else served

    if plain:
        put(plain, on_plaintext)
    else:
        message = (
            f"{claim.hostname} belongs to a listener whose allowedRoutes excludes this object."
        )
        placed.problems.append(Problem("Accepted", "HostConflict", message))
    if secure and (plan is None or (plan.listener and plan.listener.serves == "http")):
        put(secure, on_tls)
    return placed


def place_stream(
    world: World, claim: HostClaim, route: StreamRoute, through: Sequence[Ref] = ()
) -> Placed:
    """Places a TCP stream on a host, if this claim is the one that sets the host's TLS.

    `through` lists the included HTTPProxies on its way, whose policies also apply.
    """
    plan = secure_plan(world, claim.hostname)
    placed = Placed([], _tls_problems(claim, plan))
    if plan and plan.claim.owner == claim.owner:
        refusals = (stream_refusal(world, plan.id, ref) for ref in (claim.owner, *through))
        if refusal := next(filter(None, refusals), None):
            placed.problems.append(refusal)
            route = replace(route, backends=())
        route = with_stream_traffic(world, plan.id, route, (*through, claim.owner))
        placed.placements.append(Placement(plan.id, (claim.hostname,), route, False))
    return placed


def _listener(world: World, gateway_port: GatewayPort, claim: HostClaim) -> ListenerId | None:
    """The most specific listener over the host, if it takes this owner's routes."""
    id = listener_over(world, gateway_port, claim.hostname)
    if id is None or not id.name:
        return id
    listeners = attachable_listeners_of(world, id.parent) or ()
    attachable = next(listener for listener in listeners if listener.id == id)
    if id.parent != gateway_port.gateway or not attachable.serves_http:
        return None
    # Any namespace may use the catch-all HTTP listener. The others obey allowedRoutes.
    is_catch_all = id.hostname == ANY_HOST and attachable.protocol == "HTTP"
    admits = admits_namespace(
        world, attachable.namespaces, id.parent.namespace, claim.owner.namespace
    )
    return id if is_catch_all or admits else None


def _lowest_version(tls: HostTls | None) -> TlsVersion:
    settings = tls.downstream_tls if tls else None
    return min(settings.parameters.versions if settings else TLS_VERSIONS)


def _overruled_maximum(
    claim: HostClaim, asked: DownstreamTls | None, served: DownstreamTls | None
) -> list[Problem]:
    if not (asked and served and max(asked.parameters.versions) < min(served.parameters.versions)):
        return []
    message = (
        f"The maximum TLS version of {claim.hostname} is ignored, since the Gateway's "
        f"`tls.frontend.minVersion` requires {min(served.parameters.versions)}."
    )
    condition = ANNOTATIONS_HONOURED if claim.owner.kind == "Ingress" else "SpecError"
    return [Problem(condition, IGNORED, message)]


def _tls_problems(claim: HostClaim, plan: SecurePlan | None) -> list[Problem]:
    host_tls = plan.claim.tls if plan else None
    if claim.tls is None:
        return []
    served = plan.listener.downstream_tls if plan and plan.listener else None
    if host_tls == claim.tls:
        return _overruled_maximum(claim, claim.tls.downstream_tls, served)
    if served and served == claim.tls.downstream_tls:  # it replaces an expired certificate
        return []
    message = f"The TLS of {claim.hostname} is set by the Gateway or by an older object."
    return [Problem("Accepted", "TLSConflict", message)]


def _to_https(world: World, ingress_ports: IngressPorts, route: Route, status: int) -> Route:
    """The route's answer to plaintext: a redirect to HTTPS, or a refusal.

    The redirect has no guards, so that no client is asked for credentials over plaintext.
    """
    port = ingress_ports.https.port + port_offset_of(world, ingress_ports.gateway)
    action = Redirect(status, "https", port=port) if status < 400 else Respond(status)
    return Route(
        route.origin, route.rule, route.precedence, route.match, (), action, within=route.within
    )


# If any proxy is trusted, every peer's X-Forwarded-Proto is copied to this header for matching.
CLAIMS_TLS = (f"{PRIVATE_PREFIX}x-forwarded-proto", Pattern(Compare.EXACT, "https"))


@derived
def trusted_peers(world: World, gateway: Ref) -> IpFilter | None:
    configured = configs_of(world, gateway).configuring(lambda spec: spec.client_address)
    trusted = networks(configured[1].trusted_proxies, of_peer=True) if configured else ()
    return IpFilter(trusted, decided_by=configured[0]) if configured and trusted else None


def via_trusted_proxy(route: Route, peers: IpFilter) -> Route:
    """Matches X-Forwarded-Proto: https. A match cannot test the peer, so an IP filter does."""
    match = replace(route.match, headers=(*route.match.headers, CLAIMS_TLS))
    return replace(route, match=match, guards=(peers, *route.guards))
