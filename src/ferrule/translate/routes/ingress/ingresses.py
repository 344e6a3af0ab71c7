"""An Ingress: its routes placed on each of its hosts, and its status."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed, Redirect
from ferrule.model.hostnames import ANY_HOST, is_wildcard
from ferrule.model.routes import Route
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import IngressStatus, Problem, Report, condition
from ferrule.translate.base.annotations import contour, nginx
from ferrule.translate.base.annotations.reader import annotations_of, closing_problem, is_for_nginx
from ferrule.translate.base.diagnostics import ANNOTATIONS_HONOURED, Diagnostics
from ferrule.translate.base.host_claims import HostClaim
from ferrule.translate.base.inputs import IMPLICIT_GATEWAY, decode_errors, nack_problems
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.base.placement import Placement, Translation
from ferrule.translate.listeners.host_owners import (
    is_in_gateway_namespace,
    may_serve,
    winning_tls_claim,
)
from ferrule.translate.listeners.ingress_hosts import (
    PASSTHROUGH,
    claim_on,
    is_solver,
    our_ingress,
    tls_plan_of,
)
from ferrule.translate.listeners.ingress_paths import AFTER_ALL, Path, on_host, paths_of
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.listeners.load_balancer import load_balancer
from ferrule.translate.routes.host_placement import (
    Placed,
    host_conflict,
    missing_consent,
    place_routes,
    place_stream,
    trusted_peers,
)
from ferrule.translate.routes.httpproxy.defaults import with_contour_defaults
from ferrule.translate.routes.ingress.canaries import canary_problems
from ferrule.translate.routes.ingress.forwarding import with_forwarded_headers
from ferrule.translate.routes.ingress.hsts import with_hsts
from ferrule.translate.routes.ingress.neighbours import alias_conflict, guarded_hosts, unmet_guard
from ferrule.translate.routes.ingress.routes import RouteBuilder
from ferrule.translate.routes.unmatched_patches import closed_by_unmatched_patches

_NGINX_REDIRECT = 308


def translate_ingress(world: World, ref: Ref) -> Translation:
    ingress = our_ingress(world, ref)
    if ingress is None:
        return Translation([], set(), None)
    ports, diagnostics = ingress_ports_of(world), Diagnostics()
    placements: list[Placement] = []
    services: set[tuple[Ref, Ref]] = set()
    if annotations_of(world, ingress).get(nginx.CANARY):
        problems = list(canary_problems(world, ingress))
    elif isinstance(ports, IngressPorts):
        placements = _HostPlacer(world, ingress, ports, diagnostics).place()
        placements = closed_by_unmatched_patches(world, ref, placements, {ref: diagnostics})
        services = {(ports.gateway, service) for service in diagnostics.referenced}
        decode_error = decode_errors.get(world, ref)
        problems = [decode_error] if decode_error else diagnostics.problems
    else:  # `check` reports on the annotations even before Ferrule is installed
        _resolve_annotations(world, ingress, IMPLICIT_GATEWAY.ref, diagnostics)
        problems = [ports, *(p for p in diagnostics.problems if p.condition != "ResolvedRefs")]
    problems += nack_problems(world, ref)

    types = ["Accepted", "ResolvedRefs"]
    if any(problem.condition == ANNOTATIONS_HONOURED for problem in problems):
        types.append(ANNOTATIONS_HONOURED)
    status = IngressStatus(load_balancer(world), tuple(condition(type, problems) for type in types))
    report = Report(ingress.metadata.generation, status, tuple(dict.fromkeys(problems)))
    return Translation(placements, services, report)


def _resolve_annotations(
    world: World, ingress: Ingress, gateway: Ref, diagnostics: Diagnostics
) -> tuple[RouteBuilder, dict[str, list[Path]]]:
    """Records every problem of the annotations. Also returns the Ingress's paths, by host."""
    annotations = annotations_of(world, ingress)
    diagnostics.problems += (*annotations.problems.values(), *tls_plan_of(world, ingress).problems)
    paths: dict[str, list[Path]] = {}
    for path in paths_of(ingress):
        paths.setdefault(path.host, []).append(path)
    for hostname in guarded_hosts(ingress, annotations):
        paths.setdefault(hostname, [])  # a rule with no paths still covers its host
    return RouteBuilder(world, ingress, gateway, paths or [ANY_HOST], diagnostics), paths


class _HostPlacer:
    def __init__(
        self, world: World, ingress: Ingress, ports: IngressPorts, diagnostics: Diagnostics
    ) -> None:
        self._world = world
        self._ingress = ingress
        self._ports = ports
        self._annotations = annotations_of(world, ingress)
        self._tls = tls_plan_of(world, ingress)
        self._builder, self._paths = _resolve_annotations(
            world, ingress, ports.gateway, diagnostics
        )
        self._problems = diagnostics.problems
        self._closed_by = decode_errors.get(world, ingress.ref) or closing_problem(self._problems)
        self._placements: list[Placement] = []

    def place(self) -> list[Placement]:
        for hostname in dict.fromkeys([*self._paths, *self._tls.by_host]):
            self._place_host(self._claim(hostname), self._paths.get(hostname, ()))
        if self._annotations.get(nginx.FROM_TO_WWW_REDIRECT) and not is_solver(self._ingress):
            for hostname in self._paths:
                self._place_www_redirect(hostname)
        return self._placements

    def _claim(self, hostname: str) -> HostClaim:
        return claim_on(self._ingress, hostname, self._tls.by_host)

    def _conflict(self, claim: HostClaim, field: str) -> Problem | None:
        """Why the claim does not get its host, if so.

        A solver may join a root HTTPProxy's host, and from the Gateway's namespace any host.
        """
        if not is_solver(self._ingress):
            return host_conflict(self._world, claim, field)
        if is_in_gateway_namespace(self._world, claim.owner):
            return None
        return missing_consent(self._world, claim, field)

    def _place_host(self, claim: HostClaim, paths: Sequence[Path]) -> None:
        world, hostname = self._world, claim.hostname
        field = paths[0].field.partition(".http")[0] if paths else "spec.tls"
        if conflict := alias_conflict(world, claim.owner, hostname) or self._conflict(claim, field):
            self._problems.append(conflict)
        elif hostname in self._paths and claim.tls == PASSTHROUGH and not is_solver(self._ingress):
            stream = self._builder.stream(paths)
            stream = replace(stream, backends=()) if self._closed_by else stream
            self._add(place_stream(world, claim, stream))
            closed = Closed("Passthrough", Cause.PASSTHROUGH)
            plain = self._catch_all(hostname, "passthrough", closed)
            self._add(place_routes(world, self._ports, claim, [plain], lambda _: _NGINX_REDIRECT))
        else:
            routes = list(self._builder.routes(hostname, paths)) if hostname in self._paths else []
            self._place_routes(claim, self._under_host_guard(hostname, routes, field))

    def _under_host_guard(self, hostname: str, routes: list[Route], field: str) -> list[Route]:
        """Closes the routes if any Ingress has a host-wide guard that cannot be honoured."""
        ref = self._ingress.ref
        guard = unmet_guard(self._world, hostname, ref.namespace)
        if guard is None or is_solver(self._ingress):
            return routes
        closed = Closed("HostClosed", guard.cause)
        if guard.ingress == ref:
            if guard.annotation == nginx.SSL_CIPHERS.key and not self._closed_by:
                self._problems.append(guard.problem(hostname, ref, field))
                routes = [replace(route, action=closed) for route in routes]
            # Its own paths are closed. The host's other paths must not fall through to a
            # wildcard's rules, or to those with no host.
            if hostname == ANY_HOST:
                return routes
            return [*routes, self._catch_all(hostname, "host", closed)]
        if routes:
            self._problems.append(guard.problem(hostname, ref, field))
        return [replace(route, action=closed) for route in routes]

    def _place_routes(self, claim: HostClaim, routes: list[Route]) -> None:
        world, ports, hostname = self._world, self._ports, claim.hostname
        if self._closed_by:
            routes = [route.closed_by(self._closed_by) for route in routes]
        status = self._plaintext_status(hostname)
        trusted = trusted_peers(world, ports.gateway) if status == _NGINX_REDIRECT else None
        placed = place_routes(world, ports, claim, routes, lambda _: status, trusted)
        placements, problems = with_contour_defaults(world, ports, placed)
        if is_for_nginx(self._ingress):
            placements = [with_forwarded_headers(world, placement) for placement in placements]
        placements = [
            with_hsts(world, placement)
            if placement.listener.gateway_port == ports.https
            else placement
            for placement in placements
        ]
        self._add(Placed(placements, problems))
        has_https = any(placement.listener.gateway_port == ports.https for placement in placements)
        if hostname in self._tls.hosts_without_secret and not has_https:
            message = (
                f"Nothing has a certificate for {hostname}. Give its `tls` entry a secretName, or "
                "the Gateway's GatewayConfig a `defaultCertificateRef`."
            )
            problem = Problem("ResolvedRefs", "InvalidCertificateRef", message, "spec.tls")
            self._problems.append(problem)

    def _place_www_redirect(self, hostname: str) -> None:
        """Redirects www.HOST to HOST, or the reverse, wherever nothing else serves it."""
        other = hostname.removeprefix("www.") if hostname.startswith("www.") else f"www.{hostname}"
        claim = self._claim(other)
        if is_wildcard(hostname) or not may_serve(self._world, hostname, claim.owner):
            return
        if other not in self._paths and not host_conflict(self._world, claim, ""):
            self._place_routes(claim, [self._catch_all(other, "www", Redirect(308, host=hostname))])

    def _catch_all(self, hostname: str, rule: str, action: Closed | Redirect) -> Route:
        precedence = replace(AFTER_ALL, age=self._ingress.age)
        match = on_host(hostname, EVERYTHING.path)
        return Route(self._ingress.ref, rule, precedence, match, (), action)

    def _plaintext_status(self, hostname: str) -> int | None:
        """`None` serves plaintext. nginx redirects a host with TLS by default; Contour does not."""
        annotations = self._annotations
        if annotations.get(nginx.FORCE_SSL_REDIRECT):
            return _NGINX_REDIRECT
        if annotations.get(contour.FORCE_SSL_REDIRECT):
            return 301
        otherwise = 404 if annotations.get(contour.ALLOW_HTTP) is False else None
        if not is_for_nginx(self._ingress) or annotations.get(nginx.SSL_REDIRECT) is False:
            return otherwise
        claim = winning_tls_claim(self._world, hostname)
        has_tls = hostname in self._tls.hosts_without_secret or (
            claim and (hostname in self._tls.by_host or not claim.is_default)
        )
        return _NGINX_REDIRECT if has_tls else otherwise

    def _add(self, placed: Placed) -> None:
        self._placements += placed.placements
        self._problems += placed.problems
