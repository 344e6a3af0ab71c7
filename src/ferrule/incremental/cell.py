"""One key of one node: its value, what it read, and what reads it.

A route takes about 25 cells, so their layout sets much of the controller's memory. Most have
one reader, and most index keys have one member. Those are stored bare, with no container.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from ferrule.incremental.nodes import Node

_FEW_READERS = 8  # these go in a tuple. More go in a dict, which takes a third of a set's memory


class Cell(Struct, eq=False, gc=False):
    """The value is `None` where a table or an index lacks the key.

    For an index, the value maps each member to the number of rules that yield it, or is the only
    member. The collector does not see cells, so a `World` breaks their cycles itself.
    """

    node: Node
    key: Hashable
    value: Any = None
    read_by: Computed | tuple[Computed, ...] | dict[Computed, None] = ()

    def __repr__(self) -> str:
        return f"{self.node} at {self.key}"

    @property
    def readers(self) -> Collection[Computed]:
        return (self.read_by,) if isinstance(self.read_by, Computed) else self.read_by

    def remove_reader(self, reader: Computed) -> None:
        if isinstance(self.read_by, dict):
            del self.read_by[reader]
        else:
            others = tuple(other for other in self.readers if other is not reader)
            self.read_by = others[0] if len(others) == 1 else others

    def count(self, member: Hashable, step: int) -> bool:
        """Adds `step` to a member's count. Returns whether the member came or went."""
        counts = self.value
        if counts is None:
            self.value = {None: 1} if member is None else member
            return True
        if type(counts) is not dict:
            counts = {counts: 1}
        before = counts.get(member, 0)
        if after := before + step:
            counts[member] = after
        else:
            del counts[member]
        is_alone = after == len(counts) == 1 and member is not None
        self.value = member if is_alone else counts or None
        return not (before and after)


class Computed(Cell):
    """A cell of a derived value or of a rule.

    For a rule, the value is one flat tuple of its entries: cell, member, cell, member, and so on.
    """

    reads: tuple[Cell, ...] = ()

    def start_reading(self, sources: Iterable[Cell]) -> None:
        for source in sources:
            readers = source.read_by
            if isinstance(readers, dict):
                readers[self] = None
            elif not readers:
                source.read_by = self
            elif isinstance(readers, Computed):
                source.read_by = readers, self
            elif len(readers) < _FEW_READERS:
                source.read_by = (*readers, self)
            else:
                source.read_by = dict.fromkeys((*readers, self))


def members(value: Any) -> Collection[Any]:
    """The members in the value of an index's cell."""
    if value is None:
        return ()
    return value.keys() if type(value) is dict else (value,)
