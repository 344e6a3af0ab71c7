"""Counts the work of preparing an object's regexes, and stops before it passes a limit.

A step takes under half a microsecond. The count depends only on the regexes, never on a cache or
a clock, so that every replica refuses the same objects.
"""

from collections.abc import Iterable, Iterator, Sequence

from ferrule.model.patterns import Compare
from ferrule.model.routes import Match
from ferrule.translate.base.matches import is_well_formed, program_size, regex_error
from ferrule.urls.char_classes import is_slow_to_probe
from ferrule.urls.percent_encoding import PATH, QUERY, Place
from ferrule.urls.regex_rewrite import all_tokens

# A regex, and the part of the URL that it matches, if any.
Regex = tuple[str, Place | None]
_Atom = tuple[str, bool]  # an atom's text, and whether it ignores case

_PER_REGEX = 500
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


def _charges(regex: str, place: Place | None, probed: set[_Atom]) -> Iterator[int]:
    """Yields the charge for each slow step before it takes that step."""
    yield _PER_REGEX + _PER_CHARACTER * len(regex)
    if not is_well_formed(regex):
        yield _PER_MALFORMED
        return
    parts = all_tokens(regex) if place else ()
    atoms = {(part["atom"], folds) for part, folds in parts if part["atom"]} - probed
    atoms = {atom for atom in atoms if atom[0] not in PATH.normalised}
    probed |= atoms
    yield sum(_PER_SLOW_ATOM if is_slow_to_probe(*atom) else _PER_ATOM for atom in atoms)
    size = program_size(regex, place)
    yield _PER_INSTRUCTION * (size + max(0, size - _LARGE_PROGRAM))


def _prepared(regexes: Sequence[Regex], limit: int) -> tuple[int, int]:
    """The work, which stops once it is past the limit, and how many regexes were finished."""
    total, probed = 0, set[_Atom]()
    for finished, regex in enumerate(regexes):
        for charge in _charges(*regex, probed):
            if (total := total + charge) > limit:
                return total, finished
    return total, len(regexes)


def regex_work(regexes: Iterable[Regex], limit: int) -> int:
    """The total, or else the first subtotal that is past the limit."""
    total, _ = _prepared([*dict.fromkeys(regexes)], limit)
    return total


def cheapest(regexes: Iterable[Regex], limit: int) -> set[Regex]:
    """The usable regexes, shortest first, as far as they can be prepared within the limit."""
    in_order = sorted(dict.fromkeys(regexes), key=lambda regex: len(regex[0]))
    _, finished = _prepared(in_order, limit)
    return {regex for regex in in_order[:finished] if not regex_error(*regex)}
