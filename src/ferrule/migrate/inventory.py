"""The objects that a migration reads, from files or from a cluster."""

from collections import defaultdict
from typing import TypeVar, cast

from ferrule.core.ref import Ref
from ferrule.resources.base import Resource
from ferrule.resources.kinds import Batch, in_force

R = TypeVar("R", bound=Resource)

GRANT_PREFIX = "migrated-"


class MigrationError(Exception):
    """The input allows no safe migration. The message says what to do."""


class Inventory:
    def __init__(self, batch: Batch) -> None:
        # The ReferenceGrants of an earlier migration are left out. This run's grants replace them,
        # so they must not rely on them.
        self.batch = batch = {
            ref: found
            for ref, found in batch.items()
            if not (ref.kind == "ReferenceGrant" and ref.name.startswith(GRANT_PREFIX))
        }
        self._by_kind: dict[str, dict[Ref, Resource]] = defaultdict(dict)
        for ref in sorted(batch):
            if found := in_force(batch[ref]):
                self._by_kind[ref.kind][ref] = found

    def all(self, kind: type[R]) -> list[R]:
        """The objects of one kind, in order of namespace and name."""
        return cast("list[R]", [*self._by_kind[kind.__name__].values()])

    def find(self, kind: type[R], ref: Ref | None) -> R | None:
        return cast("R | None", self._by_kind[kind.__name__].get(ref) if ref else None)
