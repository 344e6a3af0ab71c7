"""Finds the requests that move from one route to another when a list of routes changes.

Nothing is sampled. Two matches count as overlapping unless they provably do not, and one hides
another only if it provably does, so a regex may cause a false move but never a missed one.
"""

import contextlib
import functools
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import unquote

import re2

from ferrule.core.prefixes import common_prefix
from ferrule.inspect.matching import value_passes
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match, Route
from ferrule.urls.matching import path_covers, path_passes

EVERYTHING = Match(Pattern(Compare.PREFIX, "/"))
_LAST = b"\xff"

_T = TypeVar("_T")
Tests = tuple[tuple[str, Pattern], ...]


class Move(NamedTuple):
    """The requests that match both routes. `None` means no route, and matches everything."""

    old: Route | None
    new: Route | None

    @property
    def matches(self) -> list[Match]:
        """The narrower of the two matches, or both if neither covers the other."""
        old, new = (_match_of(route) for route in self)
        return [new] if covers(old, [new]) else [old] if covers(new, [old]) else [new, old]


def _match_of(route: Route | None) -> Match:
    return route.match if route else EVERYTHING


@functools.lru_cache(maxsize=4096)
def _bounds(path: Pattern) -> tuple[bytes, bytes]:
    """Lower and upper bounds, in lower case, of the paths that the pattern matches."""
    if path.compare is not Compare.REGEX:
        start = unquote(path.value).lower().encode()
        if path.compare is Compare.PREFIX:
            start = start.rstrip(b"/")
            return start, start + b"/" + _LAST
        return start, start + _LAST * (path.compare is Compare.STARTS)
    try:
        regex = re2.compile(path.value.removeprefix("(?i)"))
        low, high = regex.possiblematchrange(200)
    except re2.error:
        return b"", _LAST
    start = common_prefix(low, high)
    first, last = low[len(start) :][:1], high[len(start) :][:1]
    if (first, high) == (b"/", start + b"0") and not regex.fullmatch(high.decode()):
        last = first  # RE2 gives /a0 as the upper bound of /a/.*, because "0" follows "/"
    if b"%" in start or not (first == last or (first.isdigit() and last.isdigit())):
        start, first, last = start.partition(b"%")[0], b"", b""
    return start.lower() + first, start.lower() + last + _LAST


@functools.lru_cache(maxsize=4096)
def _prefix(path: Pattern) -> bytes:
    """What every matching path starts with, once it is in lower case and ends in a slash.

    It stops before anything that has two spellings.
    """
    low, high = _bounds(path)
    is_whole = path.compare in (Compare.EXACT, Compare.PREFIX)
    start = low + b"/" if is_whole else common_prefix(low, high)
    return re.split(rb"[%;\x80-\xff]|(?<=/)/", start)[0]


def paths_overlap(one: Pattern, other: Pattern) -> bool:
    if Compare.REGEX not in (one.compare, other.compare):
        return path_passes(one, other.value) or path_passes(other, one.value)
    for exact, regex in ((one, other), (other, one)):
        if exact.compare is Compare.EXACT:
            return path_passes(regex, exact.value)
    (low, high), (other_low, other_high) = _bounds(one), _bounds(other)
    return low <= other_high and other_low <= high


def _is_exact(pattern: Pattern) -> bool:
    return pattern == Pattern(Compare.EXACT, pattern.value)


def _implies(known: Pattern, asked: Pattern) -> bool:
    return known == asked or (_is_exact(known) and value_passes(asked, known.value))


@functools.lru_cache(maxsize=4096)
def _value_bounds(name: str, pattern: Pattern) -> tuple[bytes, bytes]:
    """Lower and upper bounds of the values that pass a test."""
    if _is_exact(pattern):
        # Ends the value, so that it is no prefix of a longer one.
        value = pattern.value.encode() + b"\0"
        return value, value
    # A parameter's regex is rewritten for percent-encoding, so its own bounds prove nothing.
    if pattern == Pattern(Compare.REGEX, pattern.value) and not name.startswith("?"):
        with contextlib.suppress(re2.error):
            low, high = re2.compile(pattern.value).possiblematchrange(200)
            return low, high + b"\0"
    return b"", _LAST


def _excludes(name: str, known: Pattern, asked: Pattern) -> bool:
    if _is_exact(known):
        return not value_passes(asked, known.value)
    if _value_bounds(name, known)[1] < _value_bounds(name, asked)[0]:
        return True
    test = attrgetter("compare", "value", "ignore_case")
    return known.negated != asked.negated and test(known) == test(asked)


def _tests(match: Match) -> Tests:
    method = ((":method", Pattern(Compare.EXACT, match.method)),) if match.method else ()
    return (*match.headers, *((f"?{name}", pattern) for name, pattern in match.query), *method)


@functools.lru_cache(maxsize=4096)  # a wildcard's routes meet again on every host under it
def _overlap(one: Match, other: Match) -> bool:
    return paths_overlap(one.path, other.path) and not any(
        name == other_name and (_excludes(name, a, b) or _excludes(name, b, a))
        for name, a in _tests(one)
        for other_name, b in _tests(other)
    )


def covers(wide: Match, together: Sequence[Match]) -> bool:
    """Whether `wide` matches every request that satisfies all the matches in `together`."""
    known = [test for match in together for test in _tests(match)]
    return (
        wide.share >= min(match.share for match in together)
        and any(path_covers(wide.path, match.path) for match in together)
        and all(
            any(name == known_name and _implies(pattern, asked) for known_name, pattern in known)
            for name, asked in _tests(wide)
        )
    )


class _ByStart(Generic[_T]):
    """Indexes entries by a prefix. Two can overlap only if one's prefix starts with the other's."""

    def __init__(self, entries: Mapping[bytes, _T]) -> None:
        self._entries = entries
        self._starts = sorted(entries)
        self._lengths = sorted({*map(len, entries)})

    def wider(self, start: bytes) -> list[_T]:
        """The entries whose prefix is `start`, or a prefix of it."""
        lengths = self._lengths[: bisect_right(self._lengths, len(start))]
        return [found for n in lengths if (found := self._entries.get(start[:n])) is not None]

    def overlapping(self, start: bytes) -> list[_T]:
        if not start:
            return [*self._entries.values()]
        first, end = bisect_right(self._starts, start), bisect_left(self._starts, start + _LAST)
        return self.wider(start) + [self._entries[each] for each in self._starts[first:end]]


class _MatchIndex:
    """Indexes matches by how their path and one value start, to avoid comparing all pairs."""

    def __init__(self, matches: Sequence[Match], positions: Sequence[int]) -> None:
        found: defaultdict[bytes, dict[str, dict[bytes, list[int]]]] = defaultdict(dict)
        for position in positions:
            name, start = next(iter(_value_starts(matches[position])), ("", b""))
            by_start = found[_prefix(matches[position].path)].setdefault(name, {})
            by_start.setdefault(start, []).append(position)
        self._by_prefix = _ByStart(
            {
                prefix: {name: _ByStart(by_start) for name, by_start in by_name.items()}
                for prefix, by_name in found.items()
            }
        )

    def candidates(self, *matches: Match) -> Iterator[int]:
        """The positions of the matches that may overlap these, and whose prefix is no longer."""
        prefix = max([_prefix(match.path) for match in matches], key=len)
        starts = dict(chain.from_iterable(map(_value_starts, matches)))
        for by_name in self._by_prefix.wider(prefix):
            for name, by_start in by_name.items():
                yield from chain.from_iterable(by_start.overlapping(starts.get(name, b"")))


@functools.lru_cache(maxsize=4096)
def _value_starts(match: Match) -> list[tuple[str, bytes]]:
    """What each tested value must start with, where that is known."""
    starts = ((name, common_prefix(*_value_bounds(name, test))) for name, test in _tests(match))
    return [(name, start) for name, start in starts if start]


class _Side:
    """The old or the new routes. No request moves between two matches that both sides keep."""

    def __init__(self, routes: Sequence[Route], kept: set[int]) -> None:
        self.routes: list[Route | None] = [*routes, None]
        self.matches = [_match_of(route) for route in self.routes]
        self.all = _MatchIndex(self.matches, range(len(self.matches)))
        self.changed = _MatchIndex(self.matches, [n for n in range(len(routes)) if n not in kept])
        self.kept = kept | {len(routes)}

    def pairs_with(self, other: "_Side") -> Iterator[tuple[int, int]]:
        for position, match in enumerate(self.matches):
            index = other.changed if position in self.kept else other.all
            yield from ((position, found) for found in index.candidates(match))

    def hides(self, position: int, together: Sequence[Match]) -> bool:
        ahead = (other for other in self.all.candidates(*together) if other < position)
        return any(covers(self.matches[other], together) for other in ahead)


def _common_matches(old: Sequence[Route], new: Sequence[Route]) -> list[tuple[int, int]]:
    """The positions of the matches that both lists have in the same order."""
    positions = {
        (route.origin, route.rule, route.match): position for position, route in enumerate(old)
    }
    common = [(-1, -1)]
    for position, route in enumerate(new):
        if (found := positions.get((route.origin, route.rule, route.match), -1)) > common[-1][0]:
            common.append((found, position))
    return common[1:]


def moves(old: Sequence[Route], new: Sequence[Route]) -> Iterator[Move]:
    """The pairs of an old and a new route between which requests may move.

    Both lists are in order of precedence. Requests that stay on an unchanged route are left out.
    """
    common = _common_matches(old, new)
    before, after = _Side(old, {a for a, _ in common}), _Side(new, {b for _, b in common})
    pairs = {(a, b) for a, b in common if old[a] != new[b]}
    pairs.update(before.pairs_with(after), ((a, b) for b, a in after.pairs_with(before)))
    for a, b in sorted(pairs):
        both = before.matches[a], after.matches[b]
        if _overlap(*both) and not (before.hides(a, both) or after.hides(b, both)):
            yield Move(before.routes[a], after.routes[b])
