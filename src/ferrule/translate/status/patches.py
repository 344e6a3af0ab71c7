"""The status of EnvoyPatches: what each patch matched and changed, or why it did not."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Output, World, for_each
from ferrule.resources.envoy_patch import EnvoyPatch
from ferrule.resources.status import AncestorStatus, PolicyStatus, Problem
from ferrule.translate.base.inputs import decode_errors, table
from ferrule.translate.base.patches import (
    Outcome,
    failure_words,
    outcomes,
    places,
    prohibition,
)
from ferrule.translate.base.placement import reports
from ferrule.translate.base.policy_targets import attachments_of
from ferrule.translate.base.refused_edits import edit_problems
from ferrule.translate.routes.usage import gateways_using
from ferrule.translate.status.policies import missing_target, policy_report, target_problems

_MOST_NAMED = 3
DOES_NOT_APPLY = "PatchFailed"


class Findings(NamedTuple):
    problems: tuple[Problem, ...]


# The problems of the version of each EnvoyPatch that is in force.
patch_findings: Output[Ref, Findings] = Output("patch_findings")


def _place_words(world: World, outcome: Outcome) -> str:
    """Where a patch had this outcome, in words.

    Many places are only counted, so that a new route costs the same among any number.
    """
    found = places.get(world, outcome)
    return ", ".join(sorted(found)) if len(found) <= _MOST_NAMED else f"{len(found):,} places"


def _words(world: World, outcome: Outcome) -> str:
    patch = outcome.patch
    changed = ", ".join(patch.changed) or "nothing"
    where = _place_words(world, outcome)
    return f"patches[{patch.index}] changed {changed} in the {patch.apply_to} of {where}."


def _failures(world: World, found: Sequence[Outcome]) -> Iterator[Problem]:
    for outcome in found:
        if outcome.patch.error:
            message = f"On {_place_words(world, outcome)}, {failure_words(outcome.patch)}"
            field = f"spec.patches[{outcome.patch.index}]"
            yield Problem("Accepted", DOES_NOT_APPLY, message, field)


def _unmatched(patch: EnvoyPatch, found: Sequence[Outcome]) -> Iterator[Problem]:
    for index, item in enumerate(patch.spec.patches):
        if not any(outcome.patch.index == index for outcome in found):
            message = (
                f"patches[{index}] matches nothing: no target is served by such a {item.apply_to}."
            )
            yield Problem("Accepted", "NoMatch", message, f"spec.patches[{index}]")


def _targets(world: World, patch: EnvoyPatch) -> Iterator[tuple[list[Ref], list[Problem]]]:
    for index, each in enumerate(attachments_of(patch)):
        field = f"spec.targetRefs[{index}]"
        problems = target_problems(missing_target(world, each.target, each.section), None, field)
        gateways = gateways_using(world, each.target)
        for gateway in gateways:
            why = prohibition(world, (patch.ref, gateway))
            yield (
                [gateway],
                problems + ([Problem("Accepted", "NotAllowed", why, field)] if why else []),
            )
        if not gateways:
            yield [each.target], problems


def _with_changes(
    world: World, ancestor: AncestorStatus, found: Sequence[Outcome]
) -> AncestorStatus:
    accepted, *others = ancestor.conditions
    gateway = ancestor.ancestor_ref.seen_from("")
    if accepted.status == "True":
        message = " ".join(_words(world, each) for each in found if each.gateway == gateway)
        accepted = replace(accepted, message=message)
    return replace(ancestor, conditions=(accepted, *others))


@for_each(table(EnvoyPatch), writes=[patch_findings, reports])
def _report_patch(world: World, ref: Ref) -> Iterator[Entry]:
    patch = table(EnvoyPatch).require(world, ref)
    found = sorted(outcomes.get(world, ref), key=lambda it: (it.patch.index, repr(it)))
    targets = [*_targets(world, patch)]
    of_targets = [problem for _, problems in targets for problem in problems]
    if problem := decode_errors.get(world, ref):
        own = [problem]
    else:
        own = [*_failures(world, found)]
        own += () if own or of_targets else _unmatched(patch, found)
    yield patch_findings.entry(ref, Findings((*own, *of_targets)))
    report = policy_report(world, patch, [*edit_problems(world, ref), *own], targets)
    assert isinstance(report.status, PolicyStatus)
    ancestors = (_with_changes(world, each, found) for each in report.status.ancestors)
    yield reports.entry(ref, replace(report, status=PolicyStatus(tuple(ancestors))))
