"""How long a file must lie still before an edit applies. A half-written file can still parse."""

from collections.abc import Hashable

from ferrule.local.manifest import Definition, Edit
from ferrule.resources.base import Resource

WEAKENING_REST = 1.0
# Long enough for an editor to finish a save that starts by emptying or renaming the file.
REMOVAL_REST = 0.2


def _resources(definitions: list[Definition]) -> list[Resource]:
    return [each.decoded for each in definitions if isinstance(each.decoded, Resource)]


def _protections(resources: list[Resource]) -> set[Hashable]:
    return {(each.ref, protection) for each in resources for protection in each.protections()}


def _waivers(resources: list[Resource]) -> set[Hashable]:
    return {(each.ref, waiver) for each in resources for waiver in each.waivers()}


def rest_needed(edit: Edit) -> float:
    before, after = _resources(edit.removed), _resources(edit.added)
    if _protections(before) - _protections(after) or _waivers(after) - _waivers(before):
        return WEAKENING_REST
    return REMOVAL_REST if {each.ref for each in before} - {each.ref for each in after} else 0
