"""The routes that an Ingress's snippets add on one host.

A `return` and a redirect have none of the Ingress's guards, since nginx answers before it checks
any. What cannot be expressed closes the requests that it applies to, and no others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed, Respond
from ferrule.model.edits import Edits, HeaderEdits
from ferrule.model.guards import Guard, IpFilter
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.patterns import Compare
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Match, Route
from ferrule.resources.base import require
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.snippets.addresses import ip_filter
from ferrule.translate.base.annotations.snippets.blocks import EMPTY, Block, Location, Rewrite, Step
from ferrule.translate.base.annotations.table import UNSUPPORTED, Annotation, Annotations
from ferrule.translate.base.matches import EVERYTHING, PATH_ORDER, specificity
from ferrule.translate.listeners.ingress_paths import (
    AFTER_ALL,
    Path,
    match_of,
    on_host,
    unchecked_match,
)
from ferrule.translate.routes.ingress.guards import inherited_rules
from ferrule.translate.routes.ingress.headers import Headers, constants_of
from ferrule.translate.routes.ingress.neighbours import paths_on
from ferrule.translate.routes.ingress.refused import ingress_refusal
from ferrule.translate.routes.ingress.steps import Target, answer_of, in_order, within
from ferrule.translate.routes.refusals import without_regexes

# Makes the routes to a path's backend, given their match, the block of an `if` and a rewrite.
Forwarder = Callable[[Path, Match, Block | None, Rewrite | None], Iterator[Route]]

BEFORE_ALL = Precedence(path_type=-1)
_AMONG_REGEXES = Precedence(path_type=PATH_ORDER.index(Compare.REGEX))
_NOT_FOUND = Respond(404)  # a location with no `proxy_pass` looks for a file
_SNIPPETS = (nginx.SERVER_SNIPPET, nginx.CONFIGURATION_SNIPPET, nginx.AUTH_SNIPPET)
_MAX_SNIPPET_ROUTES = 2048
_MAX_SNIPPET_BYTES = 4 << 20


def size_problems(ingress: Ingress, annotations: Annotations) -> Iterator[Problem]:
    """Refuses a snippet that expands too far.

    Each path repeats a snippet's headers, once for each of its conditions.
    """
    for row in _SNIPPETS:
        if block := annotations.get(row):
            places = ingress.spec.rules if row is nginx.SERVER_SNIPPET else [*ingress.paths()]
            routes = max(len(places), 1) * block.routes
            if routes > _MAX_SNIPPET_ROUTES or routes * block.size > _MAX_SNIPPET_BYTES:
                yield row.problem("is too large for so many paths", UNSUPPORTED)


def may_refuse(annotations: Annotations) -> bool:
    return any((annotations.get(row) or EMPTY).may_refuse for row in _SNIPPETS)


@dataclass(frozen=True)
class _Scope:
    """Where a block's directives apply."""

    annotation: Annotation[Block]
    rule: str
    match: Match
    blocks: tuple[Block, ...]  # from the server's inward
    guards: tuple[Guard, ...] = ()
    path: Path | None = None  # set within an Ingress's own location


@dataclass
class SnippetRoutes:
    _world: World
    _ingress: Ref
    _hostname: str
    _annotations: Annotations
    _servers: Sequence[Block]
    _as_regexes: bool
    _headers: Headers
    _forward: Forwarder
    _problems: list[Problem]

    @cached_property
    def _own(self) -> Block:
        return self._annotations.get(nginx.CONFIGURATION_SNIPPET) or EMPTY

    def of_path(self, path: Path, match: Match, guards: tuple[Guard, ...]) -> Iterator[Route]:
        """The snippets' routes that go before the path's own route."""
        blocks = (*self._servers[:1], self._own)
        scope = _Scope(nginx.CONFIGURATION_SNIPPET, path.rule, match, blocks, guards, path)
        for location in sorted(self._own.locations, key=self._rank):
            yield from self._location(scope, location)
        yield from self._steps(scope)

    def of_host(self) -> Iterator[tuple[Route, Precedence]]:
        server = self._annotations.get(nginx.SERVER_SNIPPET)
        if server is None:
            return
        guards = tuple(filter(None, map(ip_filter, inherited_rules(self._servers))))
        everything = on_host(self._hostname, EVERYTHING.path)
        scope = _Scope(nginx.SERVER_SNIPPET, "server-snippet", everything, (server,), guards)
        yield from ((route, BEFORE_ALL) for route in self._steps(scope))
        for location in server.locations:
            yield from ((route, self._rank(location)) for route in self._location(scope, location))
        # The host's other paths must not fall through to a wildcard's rules, which would bypass the
        # address filter.
        if guards and self._hostname != ANY_HOST:
            last = replace(AFTER_ALL, path_type=len(PATH_ORDER))
            yield Route(self._ingress, scope.rule, last, everything, guards, _NOT_FOUND), last

    def _rank(self, location: Location) -> Precedence:
        """Regexes are tried as they are listed, and before any of the Ingresses' own."""
        is_regex = location.match.path.compare is Compare.REGEX
        if is_regex or (location.beats_regexes and self._as_regexes):
            return _AMONG_REGEXES
        path = location.match.path
        is_exact = path.compare is Compare.EXACT
        return specificity(Match(path if is_exact else replace(path, compare=Compare.PREFIX)))

    def _location(self, outer: _Scope, location: Location) -> Iterator[Route]:
        block, guards = location.block, outer.guards
        if block.addresses:
            others = (guard for guard in guards if not isinstance(guard, IpFilter))
            others = (replace(guard, is_alternative=False) for guard in others)
            guards = (*filter(None, [ip_filter(tuple(block.addresses))]), *others)
        match = within(outer.match, location.match, forwards=False)
        scope = _Scope(outer.annotation, outer.rule, match, (*outer.blocks, block), guards)
        yield from self._steps(scope)
        if not any(step.outcome and step.match == EVERYTHING for step in block.steps):
            yield Route(self._ingress, scope.rule, Precedence(), match, guards, _NOT_FOUND)

    def _steps(self, scope: _Scope) -> Iterator[Route]:
        for step in in_order(scope.blocks[-1].steps):
            try:
                yield from list(self._step(scope, step))
            except ValueError as error:
                row = scope.annotation
                message = (
                    f"{row.key} cannot be used in full: {error}. "
                    "The requests that this applies to are closed."
                )
                problem = Problem("Accepted", UNSUPPORTED, message, row.field)
                self._problems.append(problem)
                match = within(scope.match, step.match, forwards=False)
                yield Route(self._ingress, scope.rule, Precedence(), match, (), Closed.by(problem))

    def _step(self, scope: _Scope, step: Step) -> Iterator[Route]:
        outcome = step.outcome
        if outcome is None:
            require(scope.path or len(scope.blocks) > 1, "an `if` here must end in a `return`")
            if scope.path:
                match = within(scope.match, step.match, forwards=True)
                yield from self._forward(scope.path, match, step.block, None)
        elif isinstance(outcome, Rewrite) and not outcome.redirects:
            stays = scope.path if outcome.flag == "break" else None
            path = stays or self._landing(scope, step, outcome)
            match = within(scope.match, step.match, forwards=True)
            yield from self._forward(path, match, step.block, outcome)
        else:
            blocks = (*scope.blocks, step.block or EMPTY)
            constants = constants_of(self._ingress, self._hostname, scope.path)
            is_relative = bool(self._annotations.get(nginx.RELATIVE_REDIRECTS))
            action, headers = answer_of(outcome, constants, is_relative)
            if types := [block.content_type for block in blocks if block.content_type]:
                headers = headers.then(HeaderEdits(set=(("content-type", types[-1]),)))
            edits = _with_one_content_type(
                Edits(response=headers).then(self._headers.of_response(blocks, constants))
            )
            match = within(scope.match, step.match, forwards=False)
            yield Route(self._ingress, scope.rule, Precedence(), match, (), action, edits)

    @cached_property
    def _paths(self) -> list[tuple[Ref, Path, Match, Precedence]]:
        """All the paths of the host, in the order in which they are tried."""
        found = [*paths_on(self._world, self._hostname)]
        refused = {ref for ref in dict(found) if ingress_refusal(self._world, ref)}
        matched = [(ref, path, *self._match(path, ref in refused)) for ref, path in found]
        return sorted(matched, key=lambda each: each[3])

    def _match(self, path: Path, is_refused: bool) -> tuple[Match, Precedence]:
        """The path's match and rank. If its Ingress is past a quota, no regex is compiled."""
        if not is_refused:
            return match_of(path, True, self._as_regexes)[:2]
        pattern, precedence = unchecked_match(path, True, self._as_regexes)
        return without_regexes(Match(pattern)), precedence

    def _landing(self, scope: _Scope, step: Step, rewrite: Rewrite) -> Path:
        """The Ingress path that serves a request after this `rewrite`.

        nginx routes a rewritten path again and Envoy cannot, so this raises unless it is certain.
        """
        is_in_location = scope.path is None and len(scope.blocks) > 1
        require(not (is_in_location and rewrite.flag == "break"), "its location has no backend")
        target, steps = Target.of(rewrite), scope.blocks[-1].steps
        later = steps[steps.index(step) + 1 :] if not rewrite.flag else []
        rivals = [each.match for each in (*later, *self._own.steps) if each is not step]
        rivals += (each.match for block in (*self._servers, self._own) for each in block.locations)
        for ref, path, match, _ in self._paths if target.avoids(rivals) else ():
            if target.may_match(match.path):
                is_plain = ref == self._ingress and not self._annotations.get(nginx.REWRITE_TARGET)
                if is_plain and target.must_match(match.path):
                    return path
                break
        raise ValueError(
            f"the rewrite to {rewrite.target[:80]} may lead to another rule, with other guards"
        )


def _with_one_content_type(edits: Edits) -> Edits:
    """Makes a snippet's Content-Type replace the backend's, as in nginx. Envoy would send both."""
    added = dict(edits.response.add + edits.on_success.add)
    if "content-type" not in added:
        return edits
    as_set = HeaderEdits(set=(("content-type", added["content-type"]),))
    on_success = edits.on_success.without(["content-type"])
    return replace(edits, response=edits.response.then(as_set), on_success=on_success)
