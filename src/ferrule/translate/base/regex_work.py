"""Counts the work of preparing an object's regexes, and stops before it passes a limit.

A step takes under half a microsecond. The count depends only on the regexes, never on a cache or
a clock, so that every replica refuses the same objects.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ferrule.incremental import World, derived, pause_after
from ferrule.model.patterns import Compare
from ferrule.model.routes import Match
from ferrule.translate.base.matches import is_well_formed, program_size, regex_error
from ferrule.urls.char_classes import is_slow_to_probe
from ferrule.urls.percent_encoding import PATH, QUERY, Place
from ferrule.urls.regex_rewrite import tokens

# A regex, and the part of the URL that it matches, if any.
Regex = tuple[str, Place | None]
_Atom = tuple[str, bool]  # an atom's text, and whether it ignores case

_REGEXES_PER_PART = 64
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
    parts = tokens(regex) if place else ()
    atoms = {(part["atom"], folds) for part, folds in parts if part["atom"]} - probed
    atoms = {atom for atom in atoms if atom[0] not in PATH.normalised}
    probed |= atoms
    yield sum(_PER_SLOW_ATOM if is_slow_to_probe(*atom) else _PER_ATOM for atom in atoms)
    size = program_size(regex, place)
    yield _PER_INSTRUCTION * (size + max(0, size - _LARGE_PROGRAM))


class _Work(NamedTuple):
    total: int = 0
    probed: frozenset[_Atom] = frozenset()
    finished: int = 0  # how many regexes were prepared within the limit


def _prepared(regexes: Iterable[Regex], limit: int, before: _Work) -> _Work:
    """Adds the work of these regexes, and stops once it is past the limit."""
    total, probed, finished = before.total, set(before.probed), before.finished
    for regex in regexes:
        for charge in _charges(*regex, probed):
            if (total := total + charge) > limit:
                return _Work(total, frozenset(probed), finished)
        finished += 1
    return _Work(total, frozenset(probed), finished)


def regex_work(regexes: Iterable[Regex], limit: int) -> int:
    """The total, or else the first subtotal that is past the limit."""
    distinct = dict.fromkeys(regexes)
    return _prepared(distinct, limit, _Work()).total if distinct else 0


@pause_after
@derived
def _prepared_part(_: World, key: tuple[tuple[Regex, ...], int, _Work]) -> _Work:
    return _prepared(*key)


def regex_work_in_parts(world: World, regexes: Iterable[Regex], limit: int) -> int:
    """Like `regex_work`, but translation can pause while it counts many."""
    distinct = tuple(dict.fromkeys(regexes))
    if len(distinct) <= _REGEXES_PER_PART:
        return regex_work(distinct, limit)
    work = _Work()
    for first in range(0, len(distinct), _REGEXES_PER_PART):
        work = _prepared_part(world, (distinct[first : first + _REGEXES_PER_PART], limit, work))
        if work.total > limit:
            break
    return work.total


def cheapest(regexes: Iterable[Regex], limit: int) -> set[Regex]:
    """The usable regexes, shortest first, as far as they can be prepared within the limit."""
    in_order = sorted(dict.fromkeys(regexes), key=lambda regex: len(regex[0]))
    finished = in_order[: _prepared(in_order, limit, _Work()).finished]
    return {regex for regex in finished if not regex_error(*regex)}
