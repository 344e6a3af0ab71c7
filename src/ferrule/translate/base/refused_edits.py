"""The objects that are not served as they are written. `runtime.last_accepted` decides which."""

from msgspec import Struct

from ferrule.core.ref import Ref
from ferrule.incremental import Table, World
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.status import Problem


class RefusedEdit(Struct, frozen=True):
    """Why an edit was refused. Translation sees the last accepted version as the object."""

    problems: tuple[Problem, ...]
    # For a class or a Gateway whose edit names another GatewayConfig: the one that it had, with
    # the protection that the other adds.
    config: GatewayConfig | None = None
    # For a Gateway or a ListenerSet: the name in force and the edit's, of each renamed listener.
    # Policies are renamed along with a listener, and their edits are not refused.
    renamed: tuple[tuple[str, str], ...] = ()


refused_edits: Table[Ref, RefusedEdit] = Table("refused_edits")


def edit_problems(world: World, ref: Ref) -> tuple[Problem, ...]:
    refused = refused_edits.get(world, ref)
    return refused.problems if refused else ()


def renamed_in_edit(world: World, ref: Ref) -> dict[str, str]:
    refused = refused_edits.get(world, ref)
    return dict(refused.renamed) if refused else {}
