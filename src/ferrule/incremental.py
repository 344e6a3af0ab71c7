"""Keyed tables and pure functions over them, recomputed only where their inputs changed.

A `Table` holds inputs. A `@derived` function is remembered for as long as something reads it.
A `@for_each` rule runs for every key of its sources and yields entries of an `Index` or an
`Output`. These are declarations; the values live in a `World`, which tracks every read, of
missing keys too.

One law makes a single pass enough: a function reads only what was defined before it, and an
index only once all its writers are defined. Dirty work then runs in order of definition, each
piece at most once, and stops wherever a value comes out equal.
"""

from __future__ import annotations

import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar, cast

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
F = TypeVar("F", bound=Callable[[Any, Any], Iterable[tuple[Any, Any]]])

Entry = tuple["Index[Any, Any]", Hashable, Hashable]

_FEW_READERS = 8

_definition_order = itertools.count()


class _Node:
    def __init__(self) -> None:
        self.rank = next(_definition_order)
        self.rules: list[Rule[Any]] = []  # those that run for each of this node's keys
        self.tallies: list[tuple[Tally[Any, Any], Callable[[Any, Any], Any]]] = []


class Table(_Node, Generic[K, V]):
    """Inputs, written with `World.put`."""

    def get(self, world: World, key: K) -> V | None:
        value: V | None = world._read(self, key)
        return value

    def require(self, world: World, key: K) -> V:
        value = self.get(world, key)
        if value is None:
            raise KeyError(key)
        return value

    def items(self, world: World) -> Iterator[tuple[K, V]]:
        """Everything in it, untracked: for questions between commits."""
        return world._items(self)


class Index(_Node, Generic[K, V]):
    """Sets of members by key. A member stays while any rule yields it."""

    def entry(self, key: K, member: V) -> Entry:
        return self, key, member

    def get(self, world: World, key: K) -> Collection[V]:
        """A live view in no particular order: sort it, and do not keep it."""
        return _members(value) if (value := world._read(self, key)) else ()

    def items(self, world: World) -> Iterator[tuple[K, Collection[V]]]:
        """Everything in it, untracked: for questions between commits."""
        return ((key, _members(value)) for key, value in world._items(self))


def _members(value: dict[V, int] | tuple[V]) -> Collection[V]:
    return value.keys() if isinstance(value, dict) else value


class Output(Index[K, V]):
    """An index of one member a key, whose changes `World.commit` reports."""


class Tally(Generic[K, V]):
    """Counts by key, kept up as the entries of indexes come and go. It stores no entry."""

    def over(self, index: Index[Any, Any]) -> Callable[[F], F]:
        """The function gives the keys and members for which one entry counts. It must not fail."""

        def register(function: F) -> F:
            index.tallies.append((self, function))
            return function

        return register

    def counts(self, world: World) -> Mapping[K, Counter[V]]:
        """A live view, untracked: for questions between commits."""
        return world._tallies[self]

    def _add(self, world: World, pairs: Iterable[tuple[K, V]], step: int) -> None:
        by_key = world._tallies[self]
        for key, member in pairs:
            counts = by_key.get(key) or by_key.setdefault(key, Counter())
            counts[member] += step
            if not counts[member]:
                del counts[member]
            if not counts:
                del by_key[key]


class Derived(_Node, Generic[K, V]):
    """A remembered function. It must accept a key whose inputs have just been deleted."""

    def __init__(self, function: Callable[[World, K], V]) -> None:
        super().__init__()
        self.function = function

    def __call__(self, world: World, key: K) -> V:
        value: V = world._read(self, key)
        return value


class Rule(_Node, Generic[K]):
    def __init__(
        self, function: Callable[[World, K], Iterable[Entry]], sources: tuple[_Node, ...]
    ) -> None:
        super().__init__()
        self.function = function
        self.sources = sources
        for source in sources:
            source.rules.append(self)

    def entries(self, world: World, key: K) -> list[Entry]:
        return [*self.function(world, key)]


def derived(function: Callable[[World, K], V]) -> Derived[K, V]:
    return Derived(function)


def for_each(
    *sources: Table[K, Any] | Index[K, Any],
) -> Callable[[Callable[[World, K], Iterable[Entry]]], Rule[K]]:
    return lambda function: Rule(function, sources)


class Changes:
    """What one commit did to the outputs. `None` stands for a removed key."""

    def __init__(self) -> None:
        self._by_output: defaultdict[_Node, dict[Any, Any]] = defaultdict(dict)

    def __getitem__(self, output: Output[K, V]) -> dict[K, V | None]:
        return self._by_output[output]

    def then(self, later: Changes) -> Changes:
        """Adds the changes of a later commit to these."""
        for output, changed in later._by_output.items():
            self._by_output[output].update(changed)
        return self


class _Cell:
    """One key of one node. The value is `None` where a table or an index lacks the key.

    An index's value maps each member to the number of rules that yield it. A rule's is the cell and
    the member of each of its entries, all in one tuple.

    Most cells have few readers and most index keys one member. A tuple holds those, in a quarter of
    the memory of a dict. Thousands of readers take a third as much in a dict as in a set.
    """

    __slots__ = ("key", "node", "readers", "reads", "value")

    def __init__(self, node: _Node, key: Hashable) -> None:
        self.node = node
        self.key = key
        self.value: Any = None
        self.reads: tuple[_Cell, ...] = ()
        self.readers: dict[_Cell, None] | tuple[_Cell, ...] = ()

    def start_reading(self, sources: Iterable[_Cell]) -> None:
        alone = (self,)
        for source in sources:
            readers = source.readers
            if type(readers) is dict:
                readers[self] = None
            elif len(readers) < _FEW_READERS:
                source.readers = (*readers, self) if readers else alone
            else:
                source.readers = dict.fromkeys((*readers, self))

    def remove_reader(self, reader: _Cell) -> None:
        if isinstance(self.readers, dict):
            del self.readers[reader]
        else:
            self.readers = tuple(each for each in self.readers if each is not reader)

    def count(self, member: Hashable, step: int) -> bool:
        """Returns whether the member came or went."""
        counts = self.value
        if counts is None:
            self.value = (member,)
            return True
        if type(counts) is tuple:
            counts = {counts[0]: 1}
        before = counts.get(member, 0)
        if after := before + step:
            counts[member] = after
        else:
            del counts[member]
        self.value = (member,) if after == len(counts) == 1 else counts or None
        return not (before and after)


class World:
    """The values of all nodes. Reads between `put` and `commit` may be stale."""

    def __init__(self) -> None:
        self._cells: defaultdict[_Node, dict[Hashable, _Cell]] = defaultdict(dict)
        self._dirty: defaultdict[_Node, set[Hashable]] = defaultdict(set)
        self._tallies: defaultdict[Tally[Any, Any], dict[Any, Counter[Any]]] = defaultdict(dict)
        self._maybe_unused: set[_Cell] = set()
        self._outputs_before: dict[_Cell, Any] = {}
        self._reading = self._maybe_unused  # outside a computation, a read keeps nothing alive
        self.revision = 0  # counts commits
        self._demand: dict[_Node, set[Hashable]] = {}  # keys that may have gained or lost use

    def __len__(self) -> int:
        return sum(map(len, self._cells.values()))

    def put(self, table: Table[K, V], key: K, value: V | None) -> None:
        if value is None and key not in self._cells[table]:
            return
        cell = self._cell(table, key)
        if value is None:
            self._maybe_unused.add(cell)
        if value != cell.value:
            appeared_or_left = value is None or cell.value is None
            cell.value = value
            self._invalidate(cell, appeared_or_left)

    def track_demand(self, table: Table[Any, Any]) -> None:
        """For a table that is filled only with what is read. Call it before the first commit."""
        self._demand[table] = set()

    def take_demand(self, table: Table[K, Any]) -> dict[K, bool]:
        """The keys that may have come into use or gone out of it since the last call."""
        keys, self._demand[table] = self._demand[table], set()
        return {cast("K", key): self.is_read(table, cast("K", key)) for key in keys}

    def is_read(self, table: Table[K, Any], key: K) -> bool:
        cell = self._cells[table].get(key)
        return bool(cell and cell.readers)

    def advance(self, most: int = sys.maxsize) -> bool:
        """Does the next commit's work, for at most so many keys. Returns whether that was all.

        Until it was, only tables are fit to be read.
        """
        settled_rank = -1
        while self._dirty:
            node = min(self._dirty, key=lambda node: node.rank)
            if node.rank <= settled_rank:
                raise RuntimeError(f"{vars(node)['function']} reads what is defined after it")
            settled_rank = node.rank
            keys = self._dirty[node]
            if len(keys) > most:
                self._settle(node, {keys.pop() for _ in range(most)})
                return False
            most -= len(keys)
            self._settle(node, self._dirty.pop(node))
        return True

    def commit(self) -> Changes:
        """If a function raises, no work and no change is lost: the next commit takes them up."""
        self.advance()
        self.revision += 1
        changes = self._take_changes()
        self._drop_unused()
        return changes

    def _settle(self, node: _Node, keys: set[Hashable]) -> None:
        try:
            for key in keys:
                if isinstance(node, Rule):
                    self._run_rule(node, key)
                else:
                    self._recompute(self._cells[node][key])
        except Exception:
            self._dirty[node] |= keys
            raise

    def _items(self, node: _Node) -> Iterator[tuple[Any, Any]]:
        cells = [*self._cells[node].values()]
        return ((cell.key, cell.value) for cell in cells if cell.value is not None)

    def _cell(self, node: _Node, key: Hashable) -> _Cell:
        return self._cells[node].get(key) or self._new_cell(node, key)

    def _new_cell(self, node: _Node, key: Hashable) -> _Cell:
        cell = _Cell(node, key)
        if type(node) is Derived:
            cell.value = self._track(cell, node.function)
        elif node in self._demand:
            self._demand[node].add(key)
        self._cells[node][key] = cell
        return cell

    def _read(self, node: _Node, key: Hashable) -> Any:
        cell = self._cells[node].get(key) or self._new_cell(node, key)
        self._reading.add(cell)
        return cell.value

    def _track(self, cell: _Cell, function: Callable[[World, Any], V]) -> V:
        outer, self._reading = self._reading, set()
        try:
            value = function(self, cell.key)
            if self._reading or cell.reads:
                self._replace_reads(cell, self._reading)
            return value
        except Exception:
            self._maybe_unused.update(self._reading)
            raise
        finally:
            self._reading = outer

    def _replace_reads(self, cell: _Cell, reads: set[_Cell]) -> None:
        for source in cell.reads:
            if source not in reads:
                source.remove_reader(cell)
                self._maybe_unused.add(source)
        cell.start_reading(reads.difference(cell.reads) if cell.reads else reads)
        cell.reads = tuple(reads)

    def _invalidate(self, cell: _Cell, appeared_or_left: bool) -> None:
        for reader in cell.readers:
            self._dirty[reader.node].add(reader.key)
        if appeared_or_left:
            for rule in cell.node.rules:
                self._dirty[rule].add(cell.key)

    def _recompute(self, cell: _Cell) -> None:
        value = self._track(cell, cast("Derived[Any, Any]", cell.node).function)
        if value != cell.value:
            cell.value = value
            self._invalidate(cell, appeared_or_left=False)

    def _run_rule(self, rule: Rule[Any], key: Hashable) -> None:
        cell = self._cell(rule, key)
        entries: set[tuple[_Cell, Hashable]] = set()
        if self._is_due(rule, key):
            for index, at, member in self._track(cell, rule.entries):
                entries.add((self._cells[index].get(at) or self._new_cell(index, at), member))
        else:
            self._replace_reads(cell, set())
            del self._cells[rule][key]
        before = set(zip(cell.value[::2], cell.value[1::2], strict=True)) if cell.value else set()
        cell.value = tuple(itertools.chain.from_iterable(entries))
        self._count(entries - before, +1)
        self._count(before - entries, -1)

    def _is_due(self, rule: Rule[Any], key: Hashable) -> bool:
        for source in rule.sources:
            cell = self._cells[source].get(key)
            if cell and cell.value is not None:
                return True
        return False

    def _count(self, entries: set[tuple[_Cell, Hashable]], step: int) -> None:
        for cell, member in entries:
            before = cell.value
            if type(cell.node) is Output and cell not in self._outputs_before:
                self._outputs_before[cell] = before and next(iter(before))
            for tally, function in cell.node.tallies:
                tally._add(self, function(cell.key, member), step)
            if cell.count(member, step):
                self._invalidate(cell, appeared_or_left=before is None or cell.value is None)
            if cell.value is None:
                self._maybe_unused.add(cell)

    def _take_changes(self) -> Changes:
        changes = Changes()
        for cell, before in self._outputs_before.items():
            (after,) = cell.value or (None,)
            if after != before:
                changes._by_output[cell.node][cell.key] = after
        self._outputs_before.clear()
        return changes

    def _drop_unused(self) -> None:
        while self._maybe_unused:
            cell = self._maybe_unused.pop()
            if cell.node in self._demand:
                self._demand[cell.node].add(cell.key)
            if not cell.readers and (cell.value is None or isinstance(cell.node, Derived)):
                self._cells[cell.node].pop(cell.key, None)
                self._replace_reads(cell, set())
