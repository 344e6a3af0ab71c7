"""Counts the work of preparing an object's regexes, and stops before it passes a limit.

A step takes under half a microsecond. The count depends only on the regexes, never on a cache or
a clock, so that every replica refuses the same objects.
"""

from collections.abc import Iterable, Iterator

from ferrule.model.patterns import Compare
from ferrule.model.routes import Match
from ferrule.translate.base.matches import is_well_formed, program_size, regex_error
from ferrule.urls.char_classes import is_slow_to_probe
from ferrule.urls.percent_encoding import PATH, QUERY, Place
from ferrule.urls.regex_rewrite import tokens

# A regex, and the part of the URL that it matches, if any.
Regex = tuple[str, Place | None]

_PER_REGEX = 100
_PER_CHARACTER = 8
_PER_INSTRUCTION = 2
_LARGE_PROGRAM = 512  # further instructions count twice
_PER_MALFORMED = 2000  # RE2 may compile thousands of instructions before it gives up
# RE2 is asked which characters each different atom matches.
_PER_ATOM = 800
_PER_SLOW_ATOM = 5000


def regexes_in(match: Match) -> Iterator[Regex]:
    tests = [(match.path, PATH), *((test, QUERY) for _, test in match.query)]
    for test, place in (*tests, *((test, None) for _, test in match.headers)):
        if test.compare is Compare.REGEX:
            yield test.value, place


def _charges(regex: str, place: Place | None, probed: set[tuple[str, bool]]) -> Iterator[int]:
    """Yields the charge for each slow step before it takes that step."""
    yield _PER_REGEX + _PER_CHARACTER * len(regex)
    if not is_well_formed(regex):
        yield _PER_MALFORMED
        return
    parts = tokens(regex) if place else ()
    atoms = {(part["atom"], folds) for part, folds in parts if part["atom"]} - probed
    atoms = {atom for atom in atoms if atom[0] not in PATH.normalised}
    probed |= atoms
    yield sum(_PER_SLOW_ATOM if is_slow_to_probe(*atom) else _PER_ATOM for atom in atoms)
    size = program_size(regex, place)
    yield _PER_INSTRUCTION * (size + max(0, size - _LARGE_PROGRAM))


def _prepared(regexes: Iterable[Regex], limit: int) -> tuple[int, list[Regex]]:
    """The work, and the regexes that were finished before it passed the limit."""
    total = 0
    finished: list[Regex] = []
    probed: set[tuple[str, bool]] = set()
    for regex in dict.fromkeys(regexes):
        for charge in _charges(*regex, probed):
            if (total := total + charge) > limit:
                return total, finished
        finished.append(regex)
    return total, finished


def regex_work(regexes: Iterable[Regex], limit: int) -> int:
    """The total, or else the first subtotal that is past the limit."""
    return _prepared(regexes, limit)[0]


def cheapest(regexes: Iterable[Regex], limit: int) -> set[Regex]:
    """The usable ones among the shortest, as many as can be prepared within the limit."""
    _, finished = _prepared(sorted(regexes, key=lambda regex: len(regex[0])), limit)
    return {regex for regex in finished if not regex_error(*regex)}
