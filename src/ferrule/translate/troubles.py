"""The objects that have problems, known without a look at those that have none."""

from collections.abc import Iterable, Iterator

from ferrule.incremental import Entry, Index, Tally, World, for_each
from ferrule.ref import Ref
from ferrule.resources.status import Problem, Report
from ferrule.translate.inputs import flaws
from ferrule.translate.reports import reports

troubles: Tally[Ref, Problem] = Tally()

# An invalid object may have no report.
_flaws: Index[Ref, Problem] = Index()


@for_each(flaws)
def _note_flaw(world: World, ref: Ref) -> Iterator[Entry]:
    yield _flaws.entry(ref, flaws.require(world, ref))


@troubles.over(_flaws)
def _flaw(ref: Ref, flaw: Problem) -> Iterable[tuple[Ref, Problem]]:
    return [(ref, flaw)]


@troubles.over(reports)
def _reported(ref: Ref, report: Report) -> Iterable[tuple[Ref, Problem]]:
    return [(ref, each) for each in report.problems]
