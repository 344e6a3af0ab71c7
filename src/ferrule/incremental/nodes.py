"""The declarations that a pipeline is made of. They hold no values: a `World` does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ferrule.incremental.budget import Claim
from ferrule.incremental.cell import members

if TYPE_CHECKING:
    from ferrule.incremental.world import World

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# An index, a key and a member.
Entry = tuple["Index[Any, Any]", Hashable, Hashable]


class Node:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self.name}"


class Table(Node, Generic[K, V]):
    """Inputs, written with `World.put`."""

    def get(self, world: World, key: K) -> V | None:
        value: V | None = world.read(self, key)
        return value

    def require(self, world: World, key: K) -> V:
        value = self.get(world, key)
        if value is None:
            raise KeyError(key)
        return value

    def items(self, world: World) -> Iterator[tuple[K, V]]:
        """Everything in the table. The read is not tracked, so call it only between commits."""
        return world.items(self)


class Index(Node, Generic[K, V]):
    """Sets of members by key. A member stays while any rule yields it.

    Tracking a read of a missing key costs memory. For an index that is nearly always empty,
    `sparse_by` maps each key to a group, and readers of an empty group share one tracked read.
    """

    def __init__(self, name: str, sparse_by: Callable[[K], Hashable] | None = None) -> None:
        super().__init__(name)
        self._sparse_by = sparse_by
        self.groups: Index[Hashable, bool] | None = Index(f"{name} groups") if sparse_by else None

    def entry(self, key: K, member: V) -> Entry:
        return self, key, member

    def group_of(self, key: K) -> Hashable:
        return self._sparse_by(key) if self._sparse_by else None

    def has_group(self, world: World, group: Hashable) -> bool:
        """Whether any key of this group may have members."""
        return self.groups is None or bool(world.read(self.groups, group))

    def get(self, world: World, key: K) -> Collection[V]:
        """A live view in no particular order: sort it, and do not keep it."""
        if self.groups and not world.read(self.groups, self.group_of(key)):
            return ()
        return members(world.read(self, key))

    def items(self, world: World) -> Iterator[tuple[K, Collection[V]]]:
        """Everything in the index. The read is not tracked, so call it only between commits."""
        return ((key, members(value)) for key, value in world.items(self))


class Output(Index[K, V]):
    """An index with one member for each key, whose changes `World.commit` reports."""


class Budget(Index[tuple[K, int], Claim], Generic[K, V]):
    """Claims by key and limit. Those of lowest rank are granted, until one passes the limit.

    It can be read only by a claim's name. So a change reaches only the claims whose fate it alters.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.denials: Index[V, Claim] = Index(f"{name} denials")

    def denied(self, world: World, name: V) -> Collection[Claim]:
        return self.denials.get(world, name)


class Step(Node):
    """A function that has a place in a pipeline."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(f"{function.__module__}.{function.__name__}")
        self.function = function


class Derived(Step, Generic[K, V]):
    """A cached function. It must accept a key whose inputs have just been deleted."""

    is_evicted_when_stale = False

    def __call__(self, world: World, key: K) -> V:
        value: V = world.read(self, key)
        return value


class Rule(Step):
    def __init__(
        self,
        function: Callable[[World, Any], Iterable[Entry]],
        sources: Sequence[Node],
        writes: Sequence[Index[Any, Any]],
    ) -> None:
        super().__init__(function)
        self.sources = sources
        groups = (index.groups for index in writes if index.groups)
        denials = (index.denials for index in writes if isinstance(index, Budget))
        self.writes = frozenset((*writes, *groups, *denials))
        self._writes_sparsely = any(index.groups for index in writes)

    def entries(self, world: World, key: Hashable) -> list[Entry]:
        entries: list[Entry] = [*self.function(world, key)]
        if not self._writes_sparsely:
            return entries
        return entries + [
            (index.groups, index.group_of(at), True) for index, at, _ in entries if index.groups
        ]


def derived(function: Callable[[World, K], V]) -> Derived[K, V]:
    return Derived(function)


def evict_when_stale(node: Derived[K, V]) -> Derived[K, V]:
    """Drops a stale value instead of recomputing it. Its readers run again, and may ask for it.

    Use this where a change that makes the value stale may also leave its key unused.
    """
    node.is_evicted_when_stale = True
    return node


def for_each(
    *sources: Table[K, Any] | Index[K, Any], writes: Sequence[Index[Any, Any]]
) -> Callable[[Callable[[World, K], Iterable[Entry]]], Rule]:
    return lambda function: Rule(function, sources, writes)


class Tally(Node, Generic[K, V]):
    """Counts by key, updated as the entries of indexes come and go. It stores no entry."""

    def over(
        self, index: Index[Any, Any]
    ) -> Callable[[Callable[[Any, Any], Iterable[tuple[K, V]]]], TallyRule]:
        """The function says which keys and members one entry counts for. It must not raise."""
        return lambda function: TallyRule(function, index, self)

    def counts(self, world: World) -> Mapping[K, Counter[V]]:
        """A live view. The read is not tracked, so call it only between commits."""
        return world.tallies[self]


class TallyRule(Step):
    def __init__(
        self, function: Callable[..., Any], source: Index[Any, Any], tally: Tally[Any, Any]
    ) -> None:
        super().__init__(function)
        self.source = source
        self.tally = tally

    def count(self, world: World, key: Hashable, member: Hashable, step: int) -> None:
        by_key = world.tallies[self.tally]
        for tally_key, counted in self.function(key, member):
            counts = by_key.get(tally_key) or by_key.setdefault(tally_key, Counter())
            counts[counted] += step
            if not counts[counted]:
                del counts[counted]
            if not counts:
                del by_key[tally_key]
