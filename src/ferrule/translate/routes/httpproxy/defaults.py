"""The guards and header edits that a GatewayConfig's `contour` sets for every host."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.actions import Forward, Redirect, Respond
from ferrule.model.guards import ExternalAuth
from ferrule.model.hops import Hop
from ferrule.model.routes import Route
from ferrule.resources.contour.routes import ProxyService
from ferrule.resources.status import Problem
from ferrule.translate.base.contour_settings import contour_config_of, contour_settings_of
from ferrule.translate.base.diagnostics import Diagnostics
from ferrule.translate.base.placement import Placement
from ferrule.translate.listeners.ingress_ports import IngressPorts
from ferrule.translate.routes.host_placement import Placed
from ferrule.translate.routes.httpproxy.authorization import external_auth
from ferrule.translate.routes.httpproxy.edits import default_edits
from ferrule.translate.routes.httpproxy.services import Context
from ferrule.translate.upstreams.tls.resolver import Consumer


@derived
def global_auth(world: World, gateway: Ref) -> tuple[ExternalAuth | Problem | None, frozenset[Ref]]:
    """The guard, and the objects that it refers to. The GatewayConfig needs any grant."""
    configured = contour_config_of(world, gateway)
    if configured is None or (spec := configured[1].global_ext_auth) is None:
        return None, frozenset()
    config, diagnostics = configured[0], Diagnostics()
    context = Context(world, Consumer(config, None, gateway), diagnostics)
    auth = diagnostics.attempt(lambda: external_auth(context, spec))
    if isinstance(auth, Problem):
        message = f"`contour.globalExtAuth` of {config} is broken: {auth.message}"
        auth = replace(auth, message=message, field="")
    return auth, frozenset(diagnostics.referenced)


def with_contour_defaults(world: World, ports: IngressPorts, placed: Placed) -> Placed:
    """Applies Contour's global settings to an Ingress's routes.

    Contour asks its global auth server about them only on plaintext.
    """
    gateway = ports.gateway
    settings = contour_settings_of(world, gateway)
    spec = settings.global_ext_auth
    auth = global_auth(world, gateway)[0] if spec and not spec.auth_policy.disabled else None
    if not (auth or settings.apply_headers_to_ingress):
        return placed
    diagnostics = Diagnostics()

    def edited(route: Route) -> Route:
        if not (settings.apply_headers_to_ingress and isinstance(route.action, Forward)):
            return route
        backends = []
        for backend in route.action.backends:
            if isinstance(backend.hop, Hop):
                server = backend.hop.server
                service = ProxyService(server.service.name, server.port)
                edits = default_edits(settings, service, route.origin.namespace)
                backend = replace(backend, edits=edits.then(backend.edits))
            backends.append(backend)
        return replace(route, action=replace(route.action, backends=tuple(backends)))

    def adapted(placement: Placement) -> Iterator[Route]:
        assert isinstance(placement.routes, tuple)
        for route in placement.routes:
            made = diagnostics.attempt(partial(edited, route))
            route = route.closed_by(made) if isinstance(made, Problem) else made
            is_exempt = route.is_acme_challenge or isinstance(route.action, Redirect | Respond)
            if auth is None or is_exempt or placement.listener.gateway_port != ports.http:
                yield route
            elif isinstance(auth, Problem):
                diagnostics.problems.append(auth)
                yield route.closed_by(auth)
            else:
                yield replace(route, guards=(*route.guards, auth))

    placements = [each._replace(routes=tuple(adapted(each))) for each in placed.placements]
    found = (
        replace(each, condition="ResolvedRefs") for each in dict.fromkeys(diagnostics.problems)
    )
    return Placed(placements, [*placed.problems, *found])
