"""Follows a root's includes, with limits: a few HTTPProxies can expand to millions of routes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed
from ferrule.model.routes import Match
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.common import MatchCondition
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import Diagnostics, FieldCheck, ProblemError
from ferrule.translate.listeners.httpproxy_hosts import our_proxy
from ferrule.translate.routes.httpproxy.conditions import EVERYTHING, joined_conditions, narrowed
from ferrule.translate.routes.httpproxy.hosts import demand_of

MAX_DEPTH = 10
MAX_ENTRIES = 5000  # of the routes and includes under one root, counted each time they are reached
_ENTRY_BYTES = 2048  # a proxy with larger entries counts by its size

DiagnosticsByProxy = defaultdict[Ref, Diagnostics]


class Visit(NamedTuple):
    """An HTTPProxy at one position in a root's tree of includes."""

    chain: tuple[Ref, ...]  # from this proxy up to the root
    match: Match = EVERYTHING
    position: tuple[int, ...] = ()  # the numbers of the includes that lead here
    conditions: tuple[MatchCondition, ...] = ()  # as written, from the root down
    closed: Closed | None = None  # set if the visit takes the place of a broken include
    refusal: Problem | None = None  # set if the proxy is past a quota

    @property
    def ref(self) -> Ref:
        return self.chain[0]

    @property
    def root(self) -> Ref:
        return self.chain[-1]


def included(
    world: World, chain: tuple[Ref, ...], namespace: str, name: str, kind: str, field: str
) -> HTTPProxy:
    def require(condition: bool, reason: str, message: str) -> None:
        FieldCheck(kind, reason, field).require(condition, message)

    ref = HTTPProxy.named(namespace or chain[0].namespace, name)
    proxy = our_proxy(world, ref)
    if proxy is None:
        message = f"{ref} does not exist, or has another ingress class."
        raise ProblemError(Problem(kind, "IncludeNotFound", message, field))
    is_root = bool(proxy.spec.virtualhost)
    require(not is_root, "RootIncludesRoot", f"{ref} is a root, so it cannot be included.")
    path = " -> ".join(link.path for link in reversed((ref, *chain)))
    require(ref not in chain, "IncludeCreatesCycle", f"This is a cycle: {path}.")
    require(len(chain) <= MAX_DEPTH, "IncludeTooDeep", f"Includes may be {MAX_DEPTH} deep at most.")
    return proxy


def _size(proxy: HTTPProxy) -> int:
    entries = proxy.spec.routes + proxy.spec.includes
    return max(len(entries), len(msgspec.json.encode(entries)) // _ENTRY_BYTES)


def _children(
    world: World, visit: Visit, proxy: HTTPProxy, diagnostics: Diagnostics
) -> Iterator[tuple[Visit, HTTPProxy | None]]:
    seen = set()
    for number, include in enumerate(proxy.spec.includes):
        field = f"spec.includes[{number}]"
        match, problem = narrowed(
            visit.match, include.conditions, f"{field}.conditions", diagnostics, True
        )
        # Invalid conditions might mean any request, so they count as narrowing and get closed.
        narrows = match != visit.match or problem is not None
        conditions = (match.path, frozenset(match.headers), frozenset(match.query))
        if narrows and not problem and conditions in seen:
            message = "An earlier include has the same conditions."
            duplicate = Problem("IncludeError", "DuplicateMatchConditions", message, field)
            diagnostics.problems.append(duplicate)
            continue
        seen.add(conditions)
        position = (*visit.position, number)
        written = joined_conditions(visit.conditions, include.conditions, problem)
        try:
            child = included(
                world, visit.chain, include.namespace, include.name, "IncludeError", field
            )
        except ProblemError as error:
            diagnostics.problems.append(problem := error.problem)
        if not problem:
            yield Visit((child.ref, *visit.chain), match, position, written), child
        elif narrows or problem.reason == "IncludeTooDeep":
            closed = Closed(problem.reason, problem.cause, 502)
            yield Visit(visit.chain, match, position, written, closed), None


def walk(world: World, root: HTTPProxy, diagnostics: DiagnosticsByProxy) -> Iterator[Visit]:
    """Goes breadth first and smallest first, so that only large branches exceed the limit."""
    budget = MAX_ENTRIES
    visits: Counter[Ref] = Counter()
    level = [(Visit((root.ref,)), root)]
    while level:
        below: list[tuple[Visit, HTTPProxy]] = []
        proxies = {visit.ref: proxy for visit, proxy in level}
        sizes = {ref: _size(proxy) for ref, proxy in proxies.items()}
        visits.update(visit.ref for visit, _ in level)
        for visit, proxy in sorted(level, key=lambda pair: (sizes[pair[0].ref], pair[0].position)):
            if sizes[visit.ref] > budget:
                message = f"{root.ref} would have more than {MAX_ENTRIES} routes and includes."
                problem = Problem("IncludeError", "TooManyRoutes", message)
                for ref in (visit.ref, root.ref):
                    diagnostics[ref].problems.append(problem)
                yield visit._replace(closed=Closed("TooManyRoutes", Cause.OTHER, 502))
                continue
            budget -= sizes[visit.ref]
            refusal = demand_of(world, visit.ref).refusal(visits[visit.ref])
            yield visit._replace(refusal=refusal)
            if refusal:
                continue
            for branch, child in _children(world, visit, proxy, diagnostics[visit.ref]):
                if child:
                    below.append((branch, child))
                else:
                    yield branch
        level = below
