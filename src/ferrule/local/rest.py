"""How long a file must lie still before an edit applies. A half-written file can still parse."""

from collections.abc import Hashable, Iterable

from ferrule.local.manifest import Edit
from ferrule.resources.base import Resource
from ferrule.resources.kinds import Decoded, Invalid

WEAKENING_REST = 1.0
# Long enough for an editor to finish a save that starts by emptying or renaming the file.
REMOVAL_REST = 0.2
# On top of those, for a file that its writer has not closed.
UNCLOSED_REST = 10.0


def _protections(objects: Iterable[Decoded]) -> set[Hashable]:
    stated: set[Hashable] = set()
    for each in objects:
        if isinstance(each, Invalid):
            # What it was meant to protect is unknown, so any change to it may weaken.
            stated.add((each.ref, each.problem))
        else:
            stated.update((each.ref, protection) for protection in each.protections())
    return stated


def _waivers(objects: Iterable[Decoded]) -> set[Hashable]:
    valid = (each for each in objects if isinstance(each, Resource))
    return {(each.ref, waiver) for each in valid for waiver in each.waivers()}


def _loses_section(before: Decoded, after: Decoded | None) -> bool:
    if isinstance(before, Resource) and isinstance(after, Resource):
        return bool(before.sections() - after.sections())
    return False


def rest_needed(edit: Edit) -> float:
    before = [each.decoded for each in edit.removed]
    # Of two definitions with one name, only the first will be in force.
    after = {each.decoded.ref: each.decoded for each in reversed(edit.added)}
    lost = _protections(before) - _protections(after.values())
    waived = _waivers(after.values()) - _waivers(before)
    if lost or waived or any(_loses_section(each, after.get(each.ref)) for each in before):
        return WEAKENING_REST
    return REMOVAL_REST if any(each.ref not in after for each in before) else 0
