"""The routes that stand in for an object that is past a quota.

They answer with an error, so that its requests reach no less guarded route. A match that is wider
than the object's own takes requests from its neighbours, so each step here gives up as little as
it can: costly regexes, then long conditions, and only then the paths. Such a widened match is
served only if the object has guards, and only after the routes that share no request with it.
"""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from operator import attrgetter

from msgspec.structs import replace

from ferrule.model.actions import Closed
from ferrule.model.headers import never_arrives
from ferrule.model.patches import applying_to, ordered
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match, Route
from ferrule.resources.status import Problem
from ferrule.translate.base.matches import program_size
from ferrule.translate.base.quotas import Quotas
from ferrule.translate.base.regex_work import Regex
from ferrule.urls.percent_encoding import PATH, QUERY, Place
from ferrule.urls.regex_rewrite import tokens

_Test = tuple[str, Pattern]

_ALWAYS_KEPT = 2 << 20  # bytes of closed routes, even in a full namespace
_MOST_PREFIXES = 8
_MOST_HEADERS = 4
_LONGEST_TEXT = 256
_LARGEST_PROGRAM = 256
_PRESENT = Pattern(Compare.PRESENT)

_IGNORES_CASE = "(?i)"
_PLAIN_START = re.compile(r"[A-Za-z0-9_/.~-]*")
_TEXT_START = re.compile(rf"[^%;]{{0,{_LONGEST_TEXT}}}")
# A quantifier may make the last character optional.
_LITERAL_START = re.compile(r"\^?((?:(?:[A-Za-z0-9_/~-]|\\[-./~])(?![*?{])){0,200})")


def room_for_closed(quotas: Quotas, is_namespace_full: bool = False) -> int:
    """The size up to which a refused object keeps all its paths."""
    return max(0 if is_namespace_full else quotas.object_size // 2, _ALWAYS_KEPT)


def _ignores_case(path: Pattern) -> bool:
    return path.compare is Compare.REGEX and path.value.startswith(_IGNORES_CASE)


def _may_start_otherwise(regex: Pattern) -> bool:
    """Whether a | stands outside every group. Reading a long regex for that would be slow."""
    if "|" not in regex.value or not _is_short(regex):
        return "|" in regex.value
    depth = 0
    try:
        for part, _ in tokens(regex.value):
            if part[0] == "|" and not depth:
                return True
            depth += part[0].startswith("(") - (part[0].endswith(")") and not part["atom"])
    except IndexError:  # the regex closes a group that it never opened
        return True
    return False


def _start(path: Pattern) -> str:
    """How every path that the pattern matches starts. It compiles no regex."""
    if path.compare is Compare.REGEX:
        found = _LITERAL_START.match(path.value.removeprefix(_IGNORES_CASE))
        return found[1].replace("\\", "") if found and not _may_start_otherwise(path) else ""
    text = path.value.rstrip("/") if path.compare is Compare.PREFIX else path.value
    found = _TEXT_START.match(text)
    return found[0] if found else ""


def _in_common(texts: Sequence[str]) -> str:
    first, last = min(texts), max(texts)
    return next((first[:at] for at, char in enumerate(first) if char != last[at]), first)


def _covering_path(paths: Sequence[Pattern]) -> Pattern:
    starts = [*map(_start, paths)]
    if not any(map(_ignores_case, paths)):
        start = _in_common(starts)
        return Pattern(Compare.STARTS, start if start.startswith("/") else "/")
    found = _PLAIN_START.match(_in_common([start.lower() for start in starts]))
    start = found[0].replace(".", r"\.") if found else ""
    return Pattern(Compare.REGEX, f"{_IGNORES_CASE}{start}.*")


def _is_literal(path: Pattern) -> bool:
    return path.compare is not Compare.REGEX and ";" not in path.value


def _by_name(name: str, test: Pattern) -> Iterator[_Test]:
    """Reduces a test to one of the header's presence. A negated test may pass with no header."""
    if not (test.negated or test.missing_is_empty):
        yield name, _PRESENT


def without_regexes(match: Match, usable: Container[Regex] = ()) -> Match:
    """A match for all requests that this one takes, with no regex but those known as `usable`."""

    def checked(tests: Iterable[_Test], place: Place | None) -> Iterator[_Test]:
        for name, test in tests:
            is_regex = test.compare is Compare.REGEX
            is_kept = (test.value, place) in usable if is_regex else _is_short(test)
            yield from [(name, test)] if is_kept else _by_name(name, test)

    path = match.path
    if not (_is_literal(path) or (path.compare is Compare.REGEX and (path.value, PATH) in usable)):
        path = _covering_path([path])
    headers = (test for test in match.headers if not never_arrives(test[0]))
    return Match(path, match.method, (*checked(headers, None),), (*checked(match.query, QUERY),))


def _is_short(test: Pattern) -> bool:
    return len(test.value) <= _LONGEST_TEXT


def _with_small_tests(match: Match) -> Match:
    """The match with a few short tests, and one parameter: each may bring two more routes."""

    def small(tests: Iterable[_Test], place: Place | None) -> Iterator[_Test]:
        for name, test in tests:
            is_regex = test.compare is Compare.REGEX
            is_large = is_regex and program_size(test.value, place) > _LARGEST_PROGRAM
            yield from [(name, test)] if _is_short(test) and not is_large else _by_name(name, test)

    # An Ingress's wildcard takes only one label, by a test of the Host header that comes last.
    headers = match.headers[:-1][: _MOST_HEADERS - 1] + match.headers[-1:]
    return Match(
        match.path, match.method, (*small(headers, None),), (*small(match.query[:1], QUERY),)
    )


def _own_starts(route: Route) -> Iterable[str]:
    """How the paths that the route was written for start, in any case and any encoding."""
    if isinstance(route.action, Closed) and route.action.widened_from:
        return route.action.widened_from
    found = _PLAIN_START.match(_start(route.match.path).partition("//")[0])
    return [found[0].lower() if found else ""]


def with_match(route: Route, match: Match, others: Sequence[Route] = ()) -> Route:
    """The closed route with a match that takes all its requests, and those of the others."""
    assert isinstance(route.action, Closed)
    if match == route.match and not is_widened(route):
        return route
    starts = frozenset(chain.from_iterable(map(_own_starts, (route, *others))))
    return replace(route, match=match, action=replace(route.action, widened_from=starts))


def is_widened(route: Route) -> bool:
    return isinstance(route.action, Closed) and bool(route.action.widened_from)


def with_widened_last(routes: list[Route]) -> list[Route]:
    """Moves each route ahead of the widened ones, unless it shares a path with their objects.

    Two routes that were written for the same request stay in their order.
    """
    if not any(map(is_widened, routes)):
        return routes
    first, last = [], []
    starts: set[str] = set()  # of the routes in `last`
    in_order: list[str] = []

    def overlaps(start: str) -> bool:
        at = bisect_left(in_order, start)
        has_longer = at < len(in_order) and in_order[at].startswith(start)
        return has_longer or any(start[:length] in starts for length in range(len(start)))

    for route in routes:
        own = _own_starts(route)
        if is_widened(route) or any(map(overlaps, own)):
            last.append(route)
            for start in sorted({*own} - starts):
                insort(in_order, start)
            starts.update(own)
        else:
            first.append(route)
    return first + last


def closed_by(routes: Iterable[Route], problem: Problem) -> list[Route]:
    """Closes the routes, and drops OIDC's, which other objects under the policy also bring.

    A patch of the virtual host stays, since it may guard the host's other routes.
    """
    return [
        replace(
            route.closed_by(problem),
            traffic=None,
            patches=applying_to("VirtualHost", route.patches),
        )
        for route in routes
        if not route.precedence.is_login
    ]


def _grouped(routes: Sequence[Route], keys: Iterable[Hashable]) -> list[list[Route]]:
    groups = defaultdict(list)
    for route, key in zip(routes, keys, strict=True):
        groups[route.precedence.tier, key].append(route)
    return [*groups.values()]


def simplified(routes: Sequence[Route]) -> list[Route]:
    """Closed routes for the same paths, with a few small conditions each."""
    small = [with_match(route, _with_small_tests(route.match)) for route in routes]
    groups = _grouped(small, (route.match for route in small))
    return [_merged(group, group[0].match) for group in groups]


def _longest_cut(starts: Iterable[str]) -> int:
    """The greatest length to which the starts can be cut, so that only a few different remain."""
    shared = sorted(len(_in_common(pair)) for pair in pairwise(sorted({*starts})))
    return shared[_MOST_PREFIXES - 1] if len(shared) >= _MOST_PREFIXES else _LONGEST_TEXT


def condensed(routes: Sequence[Route]) -> list[Route]:
    """A few closed routes that take every request of these, and rank no lower than they do."""
    groups = _grouped(routes, (route.match for route in routes))
    if len(groups) > _MOST_PREFIXES:
        groups = _grouped(routes, (route.match.path for route in routes))
    if len(groups) > _MOST_PREFIXES:
        starts = [_start(route.match.path).lower() for route in routes]
        cut = _longest_cut(starts)
        groups = _grouped(routes, (start[:cut] for start in starts))
    return [_merged(group, _covering([route.match for route in group])) for group in groups]


def _common_tests(lists: Sequence[tuple[_Test, ...]]) -> tuple[_Test, ...]:
    """The tests that every list has. One may be reduced to a test of its name alone."""
    implied = [{*tests, *(each for test in tests for each in _by_name(*test))} for tests in lists]
    common = set.intersection(*implied)
    forms = ([test] if test in common else _by_name(*test) for test in lists[0])
    return tuple(test for test in chain.from_iterable(forms) if test in common)


def _covering(matches: Sequence[Match]) -> Match:
    first, paths = matches[0], [*dict.fromkeys(match.path for match in matches)]
    is_kept = len(paths) == 1 and _is_literal(first.path) and _is_short(first.path)
    path = first.path if is_kept else _covering_path(paths)
    method = first.method if all(match.method == first.method for match in matches) else None
    if not (first.headers or first.query):
        return Match(path, method)
    headers = _common_tests([match.headers for match in matches])
    query = _common_tests([match.query for match in matches])
    return _with_small_tests(Match(path, method, headers, query))


def _merged(routes: Sequence[Route], match: Match) -> Route:
    """One closed route in the place of these, with the rank of the first and the guards of all."""
    first = min(routes, key=attrgetter("precedence"))
    return replace(
        with_match(first, match, routes),
        guards=tuple(dict.fromkeys(chain.from_iterable(route.guards for route in routes))),
        named_policies=tuple(sorted({ref for route in routes for ref in route.named_policies})),
        patches=ordered(patch for route in routes for patch in route.patches),
        is_acme_challenge=False,
    )
