"""The routes that an Ingress's paths become."""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Action, Backend, Closed, Forward, Redirect, ReplacePath
from ferrule.model.edits import UNEDITED, Edits, HeaderEdits
from ferrule.model.guards import BasicAuth, ForwardAuth, IpFilter
from ferrule.model.hops import Hop
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import StreamRoute
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Match, Route
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import Problem
from ferrule.translate.base.acme import only_for_challenges
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.defaults import nginx_settings
from ferrule.translate.base.annotations.ineffective import ineffective_guards
from ferrule.translate.base.annotations.reader import annotations_of, is_for_nginx
from ferrule.translate.base.annotations.snippets.blocks import EMPTY, Block, Rewrite
from ferrule.translate.base.annotations.table import UNSUPPORTED
from ferrule.translate.base.diagnostics import Diagnostics, forward_or_closed
from ferrule.translate.base.host_claims import is_among_challenges
from ferrule.translate.base.inputs import table
from ferrule.translate.base.matches import EVERYTHING, specificity
from ferrule.translate.listeners.ingress_hosts import is_solver
from ferrule.translate.listeners.ingress_paths import (
    Path,
    match_of,
    on_host,
    solver_precedence,
    uses_regexes,
)
from ferrule.translate.routes.ingress import errors, rewrites
from ferrule.translate.routes.ingress.backends import Backends, mirror_of
from ferrule.translate.routes.ingress.canaries import canary_for
from ferrule.translate.routes.ingress.certificates import certificate_routes
from ferrule.translate.routes.ingress.forwarding import (
    affinity_of,
    by_method,
    cors_of,
    forwarding_of,
    pool_of,
)
from ferrule.translate.routes.ingress.guards import guards_by_host
from ferrule.translate.routes.ingress.headers import Headers
from ferrule.translate.routes.ingress.neighbours import has_regexes, owner_of, server_snippets
from ferrule.translate.routes.ingress.snippets import (
    BEFORE_ALL,
    SnippetRoutes,
    may_refuse,
    size_problems,
)
from ferrule.translate.routes.ingress.steps import within
from ferrule.translate.upstreams.tls.resolver import Consumer

_PLAIN_PATH = re.compile("[-A-Za-z0-9._~/]+")


class RouteBuilder:
    """Builds an Ingress's routes.

    It resolves the annotations for all hosts when it is created, since one failure closes all.
    """

    def __init__(
        self,
        world: World,
        ingress: Ingress,
        gateway: Ref,
        hostnames: Collection[str],
        diagnostics: Diagnostics,
    ) -> None:
        self._world = world
        self._ingress = ingress
        self._problems = problems = diagnostics.problems
        self._annotations = annotations = annotations_of(world, ingress)
        if nginx_settings(world, None):
            problems += ineffective_guards(table(Ingress).require(world, ingress.ref))
        consumer = Consumer(ingress.ref, None, gateway, is_acme_solver=is_solver(ingress))
        self._consumer = consumer
        namespace, inherits = ingress.metadata.namespace, not consumer.is_acme_solver
        self._servers = {
            hostname: server_snippets(world, hostname, namespace) if inherits else []
            for hostname in hostnames
        }
        self._guards = guards_by_host(world, consumer, annotations, self._servers, problems)
        self._redirects = {
            hostname: rewrites.redirect_of(annotations, hostname, problems)
            for hostname in hostnames
        }
        guards = next(iter(self._guards.values()))
        has_guards = any(self._guards.values()) or may_refuse(annotations)
        if annotations.get(nginx.SSL_PASSTHROUGH) and has_guards and not is_solver(ingress):
            complaint = "hides the requests from their guards"
            problems.append(nginx.SSL_PASSTHROUGH.problem(complaint, UNSUPPORTED))
        has_password = any(isinstance(guard, BasicAuth) for guard in guards)
        self._headers = Headers(world, ingress.ref, annotations, has_password, problems)
        self._default_hop = errors.default_hop(world, consumer, annotations, diagnostics)
        self._error_hop = self._default_hop or errors.gateway_error_hop(
            world, consumer, annotations, diagnostics
        )
        self._oversized = list(size_problems(ingress, annotations))
        problems += self._oversized
        self._cors = cors_of(annotations)
        self._forwarding = forwarding_of(annotations)
        if mirror := mirror_of(world, consumer, annotations, problems):
            self._forwarding = replace(self._forwarding, mirrors=(mirror,))
        self._affinity = affinity_of(annotations)
        pool = pool_of(annotations, self._affinity)
        self._backends = Backends(world, consumer, annotations, pool, diagnostics)

    def routes(self, hostname: str, paths: Sequence[Path]) -> Iterator[Route]:
        world, ingress = self._world, self._ingress
        namespace, for_nginx = ingress.metadata.namespace, is_for_nginx(ingress)
        as_regexes = self._as_regexes(hostname)
        snippets = SnippetRoutes(
            *(world, ingress.ref, hostname, self._annotations, self._servers[hostname]),
            *(as_regexes, self._headers, self._variants, self._problems),
        )
        for number, path in enumerate(paths):
            match, precedence, error = match_of(path, for_nginx, as_regexes)
            if is_solver(ingress):
                precedence = solver_precedence(path)
            oldest = owner_of(world, namespace, path)
            if oldest not in (None, ingress.ref) and path.type != "Default":
                message = "An older Ingress has this host and path, and takes its requests."
                self._problems.append(Problem("Accepted", "PathConflict", message, path.field))
            if error:
                problem = Problem("Accepted", "UnsupportedValue", error, f"{path.field}.path")
                self._problems.append(problem)
                variants = [self._route(hostname, path.rule, match, Closed.by(problem))]
            else:
                variants = self._path_routes(path, match, snippets)
                if for_nginx and not as_regexes:
                    variants[:0] = self._to_final_slash(path)
            for variant, route in enumerate(variants):
                yield self._ranked(route, precedence, number, variant)
        app_root = rewrites.app_root_of(self._annotations)
        if app_root and paths and not is_solver(ingress):
            root = on_host(hostname, Pattern(Compare.EXACT, "/"))
            route = self._route(hostname, "app-root", root, app_root)
            yield self._ranked(route, specificity(Match(root.path)), -1, 0)
        if not is_solver(ingress):
            yield from self._host_routes(hostname, snippets)

    def _host_routes(self, hostname: str, snippets: SnippetRoutes) -> Iterator[Route]:
        """Host-wide routes. As in nginx, they also take other Ingresses' requests."""
        checks = certificate_routes(self._ingress, self._annotations, hostname)
        for number, route in enumerate(checks):
            yield self._ranked(route, route.precedence, -1, number)
        if not self._oversized:
            for number, (route, precedence) in enumerate(snippets.of_host()):
                yield self._ranked(route, precedence, -2, number)
        elif self._annotations.get(nginx.SERVER_SNIPPET):
            everything, closed = on_host(hostname, EVERYTHING.path), Closed.by(*self._oversized)
            yield self._ranked(self._route(hostname, "host", everything, closed), BEFORE_ALL, -2, 0)

    def _path_routes(self, path: Path, match: Match, snippets: SnippetRoutes) -> list[Route]:
        try:
            if path.is_challenge or self._oversized:
                return list(self._variants(path, match))
            added = list(snippets.of_path(path, match, self._guards[path.host]))
            takes_all = any(route.match == match for route in added)
            return added if takes_all else [*added, *self._variants(path, match)]
        except ValueError as error:  # a value that was valid until the path's names were put in
            message = f"The annotations cannot be used on this path: {error}."
            problem = Problem("Accepted", UNSUPPORTED, message, path.field)
            self._problems.append(problem)
            return [self._route(path.host, path.rule, match, Closed.by(problem))]

    def _to_final_slash(self, path: Path) -> Iterator[Route]:
        """nginx redirects /app to the path /app/, unless another path is exactly /app."""
        bare = path.text.removesuffix("/")
        if bare in ("", path.text) or not _PLAIN_PATH.fullmatch(bare) or path.is_challenge:
            return
        types = {"Exact", "Prefix", "ImplementationSpecific"} - ({"Prefix"} & {path.type})
        rivals = (path._replace(text=bare, type=type) for type in sorted(types))
        if not any(owner_of(self._world, self._ingress.ref.namespace, rival) for rival in rivals):
            match = on_host(path.host, Pattern(Compare.EXACT, bare))
            redirect = Redirect(301, path=ReplacePath(path.text, False), infers_port=False)
            yield self._route(path.host, path.rule, match, redirect)

    def stream(self, paths: Sequence[Path]) -> StreamRoute:
        """The passthrough route. No path is visible inside TLS, so the backend of / gets all."""
        chosen = sorted(paths, key=lambda path: path.text != "/")[:1]
        hops = (self._backends.hop(path.backend, path.field, passthrough=True) for path in chosen)
        backends = tuple(Backend(hop) for hop in hops if isinstance(hop, Hop))
        return StreamRoute(self._ingress.ref, self._ingress.age, backends)

    def _ranked(self, route: Route, base: Precedence, number: int, variant: int) -> Route:
        # `match` breaks the tie with an HTTPRoute that has the same age and name.
        precedence = replace(base, age=self._ingress.age, rule=number, match=-1, variant=variant)
        is_challenge = is_among_challenges(route.match.path)
        if self._consumer.is_acme_solver:
            route = only_for_challenges(self._world, self._consumer.gateway, route)
        return replace(route, precedence=precedence, is_acme_challenge=is_challenge)

    def _route(
        self, hostname: str, rule: str, match: Match, action: Action, edits: Edits = UNEDITED
    ) -> Route:
        match = EVERYTHING if match == EVERYTHING else match  # shares the commonest one in memory
        ref, guards = self._ingress.ref, self._guards[hostname]
        return Route(ref, rule, Precedence(), match, guards, action, edits, self._cors)

    def _variants(
        self, path: Path, match: Match, inner: Block | None = None, rewrite: Rewrite | None = None
    ) -> Iterator[Route]:
        """The path's route, preceded by one for each request that it treats differently."""
        servers = self._servers[path.host]
        edits = self._headers.of_path(path, servers[0] if servers else EMPTY, inner)
        if (redirect := self._redirects[path.host]) and not path.is_challenge:
            yield self._route(path.host, path.rule, match, redirect, edits)
            return
        for tested, backends, is_sticky in self._splits(path, match):
            action = forward_or_closed(Forward(tuple(backends), None, self._forwarding))
            route = self._route(path.host, path.rule, tested, action, edits)
            if isinstance(action, Forward):
                route = self._forward(path, route, action, is_sticky, rewrite)
            for each in (*self._without_auth(route), route):
                yield from by_method(each, self._annotations)

    def _splits(self, path: Path, match: Match) -> Iterator[tuple[Match, list[Backend], bool]]:
        """One for each header or cookie that a canary tests, and one for all other requests."""
        field = path.field if path.type == "Default" else f"{path.field}.backend"
        main = self._backends.hop(path.backend, field)
        if self._default_hop and errors.is_empty(self._world, main):
            main = self._default_hop
        canary = canary_for(self._world, self._ingress, path)
        if canary is None:
            yield match, [Backend(main)], False
            return
        other, split = self._backends.hop(canary.backend, field, canary=canary.ref), canary.split
        for test, to_canary in split.tests:
            tested = replace(match, headers=(*match.headers, test))
            yield tested, [Backend(other if to_canary else main)], False
        shares = [Backend(main, split.total - split.weight), Backend(other, split.weight)]
        weighted = [backend for backend in shares if backend.weight]
        yield match, weighted, split.is_sticky and len(weighted) > 1

    def _without_auth(self, route: Route) -> Iterator[Route]:
        """Copies of the route with no auth call, for requests that an `auth-snippet` lets in."""
        steps = (self._annotations.get(nginx.AUTH_SNIPPET) or EMPTY).steps
        calls = [guard for guard in route.guards if isinstance(guard, ForwardAuth)]
        for step in steps if calls and not self._oversized else ():
            others = tuple(guard for guard in route.guards if guard not in calls)
            unforged = Edits(HeaderEdits(remove=calls[0].headers_to_backend)).then(route.edits)
            match = within(route.match, step.match, forwards=True)
            yield replace(route, match=match, guards=others, edits=unforged)

    def _forward(
        self, path: Path, route: Route, action: Forward, is_sticky: bool, rewrite: Rewrite | None
    ) -> Route:
        if path.is_challenge:  # the certificate authority has no credentials
            kept = tuple(guard for guard in route.guards if isinstance(guard, IpFilter))
            return replace(route, guards=kept)
        edits = route.edits
        if self._affinity:
            is_plain = _PLAIN_PATH.fullmatch(path.text) and not self._as_regexes(path.host)
            own = path.text.rstrip("/") if path.type == "Prefix" else path.text
            default_path = (own or "/") if is_plain else "/"
            forwarding, cookies = self._affinity.apply_to(self._forwarding, default_path, is_sticky)
            action = replace(action, forwarding=forwarding)
            edits = edits.then(Edits(cookies=cookies))
        target = self._annotations.get(nginx.REWRITE_TARGET)
        if rewrite:
            new_path = rewrites.path_rewrite(rewrite.regex, rewrite.target.partition("?")[0])
            action = replace(action, path=new_path)
            edits = edits.then(Edits(query=rewrites.query_edit(rewrite.target)))
        elif target and target != path.text and path.type != "Default":
            rewritten = rewrites.rewrite_of(path.text, target)
            if isinstance(rewritten, Redirect):
                return replace(route, action=rewritten)
            action = replace(action, path=rewritten)
            edits = edits.then(Edits(query=rewrites.query_edit(target)))
        service = errors.error_service(self._error_hop, self._annotations, route.origin, path)
        route = replace(route, action=action, edits=edits, error_service=service)
        return rewrites.with_sent_uri(route) if action.path else route

    def _as_regexes(self, hostname: str) -> bool:
        namespace = self._ingress.metadata.namespace
        return uses_regexes(self._annotations) or (
            is_for_nginx(self._ingress) and has_regexes(self._world, hostname, namespace)
        )
