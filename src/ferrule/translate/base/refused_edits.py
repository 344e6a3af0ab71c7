"""The objects that are not served as they are written. `runtime.last_accepted` decides which."""

from msgspec import Struct

from ferrule.core.ref import Ref
from ferrule.incremental import Table, World
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.status import Problem


class RefusedEdit(Struct, frozen=True):
    """Why an edit was refused. Translation sees the last accepted version as the object."""

    problems: tuple[Problem, ...]
    # For a class or a Gateway whose edit names another GatewayConfig: its earlier GatewayConfig,
    # plus the protection that the new one adds.
    config: GatewayConfig | None = None
    # For a Gateway or a ListenerSet: each renamed listener, as (name in force, name in the edit).
    # Policies already use the new name, since their edits are never refused.
    renamed: tuple[tuple[str, str], ...] = ()


refused_edits: Table[Ref, RefusedEdit] = Table("refused_edits")


def edit_problems(world: World, ref: Ref) -> tuple[Problem, ...]:
    refused = refused_edits.get(world, ref)
    return refused.problems if refused else ()


def renamed_in_edit(world: World, ref: Ref) -> dict[str, str]:
    refused = refused_edits.get(world, ref)
    return dict(refused.renamed) if refused else {}
