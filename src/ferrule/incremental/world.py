"""The values of a pipeline's nodes, and the recomputation of those that a write makes stale."""

from __future__ import annotations

import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, cast

from ferrule.incremental.budget import Claim, Queue
from ferrule.incremental.cell import Cell, Computed, members
from ferrule.incremental.nodes import Budget, Derived, K, Node, Output, Rule, Table, Tally, V
from ferrule.incremental.pipeline import Pipeline, PipelineError

_EVICTED = object()


def _never() -> bool:
    return False


class Changes:
    """What one commit did to the outputs. `None` stands for a removed key."""

    def __init__(self) -> None:
        self._by_output: defaultdict[Node, dict[Any, Any]] = defaultdict(dict)

    def __getitem__(self, output: Output[K, V]) -> dict[K, V | None]:
        return self._by_output[output]

    def then(self, later: Changes) -> Changes:
        """Adds the changes of a later commit to these."""
        for output, changed in later._by_output.items():
            self._by_output[output].update(changed)
        return self


class World:
    """The values of all nodes. Reads between `put` and `commit` may be stale."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # By reader: the nodes that the pipeline has confirmed it may read.
        self._checked: defaultdict[Node, set[Node]] = defaultdict(set)
        # By table or index: the functions that look their own key up in it. That is so common that
        # no cell records it. A change of any key makes those functions stale at that key.
        self._own_key_readers: defaultdict[Node, set[Node]] = defaultdict(set)
        self._running: Computed | None = None
        self._cells: defaultdict[Node, dict[Hashable, Any]] = defaultdict(dict)  # of `Cell`s
        # Dicts and not sets: insertion order follows the objects' order in memory, which is faster.
        self._dirty: defaultdict[Node, dict[Hashable, None]] = defaultdict(dict)
        self.tallies: defaultdict[Tally[Any, Any], dict[Any, Counter[Any]]] = defaultdict(dict)
        self._maybe_unused: set[Cell] = set()
        self._outputs_before: dict[Cell, Any] = {}
        # Changes of denials, summed over one rule's entries. So a claim that is only replaced does
        # not briefly grant or deny the others.
        self._denial_steps: dict[tuple[Node, Claim], int] = {}
        self._reading = self._maybe_unused  # outside a computation, a read keeps nothing alive
        self.revision = 0  # counts commits
        self._demand: dict[Node, set[Hashable]] = {}  # keys that may have gained or lost use
        self._sharing_thread: int | None = None  # the one that is within `shared`
        self._deferred_puts: dict[tuple[Any, Hashable], Any] = {}  # by table and key

    def __del__(self) -> None:
        """Breaks the cycles between cells, which the collector cannot see."""
        for cells in self._cells.values():
            for cell in cells.values():
                cell.read_by = ()

    def __len__(self) -> int:
        return sum(map(len, self._cells.values()))

    def put(self, table: Table[K, V], key: K, value: V | None) -> None:
        if self._sharing_thread:
            self._deferred_puts[table, key] = value
            return
        if value is None and key not in self._cells[table]:
            return
        cell = self._cell(table, key)
        if value is None:
            self._maybe_unused.add(cell)
        if value != cell.value:
            appeared_or_left = value is None or cell.value is None
            cell.value = value
            self._invalidate(cell, appeared_or_left)

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Within this, another thread may compute, while this one puts and reads tables by key.

        This thread sees its own writes at once. The other does not, so no function sees an input
        change while it runs. It must have finished by the end.
        """
        self._sharing_thread = get_ident()
        try:
            yield
        finally:
            self._sharing_thread, puts, self._deferred_puts = None, self._deferred_puts, {}
            for (table, key), value in puts.items():
                self.put(table, key, value)

    def track_demand(self, table: Table[Any, Any]) -> None:
        """Records which keys of a table are read, for `take_demand`. Call it before any commit."""
        self._demand[table] = set()

    def take_demand(self, table: Table[K, Any]) -> dict[K, bool]:
        """Whether each key is read now, for the keys where that may have changed."""
        keys, self._demand[table] = self._demand[table], set()
        return {cast("K", key): self.is_read(table, cast("K", key)) for key in keys}

    def is_read(self, table: Table[K, Any], key: K) -> bool:
        cell = self._cells[table].get(key)
        return bool(cell and cell.read_by)

    def advance(self, most: int = sys.maxsize, is_late: Callable[[], bool] = _never) -> bool:
        """Does the next commit's work for at most `most` keys. Returns whether it has finished.

        Once `is_late` says so, it starts no key. Until it has finished, indexes and derived values
        may be stale, so read only tables.
        """
        while self._dirty:
            node = min(self._dirty, key=self._pipeline.position.__getitem__)
            keys = self._dirty[node]
            while keys and most:
                self._settle(node, keys)
                most = 0 if is_late() else most - 1
            if keys:
                return False
            del self._dirty[node]
        return True

    def is_settled(self, index: Node) -> bool:
        """Whether `advance` has got past the rules that write this index, so that it is current."""
        return all(self._pipeline.is_final_at(step, index) for step in self._dirty)

    def commit(self) -> Changes:
        """Recomputes all that is stale. If a function raises, the next commit does the rest."""
        self.advance()
        self.revision += 1
        changes = self._take_changes()
        self._drop_unused()
        return changes

    def _settle(self, node: Node, keys: dict[Hashable, None]) -> None:
        """Computes one of the keys, which stays dirty if that raises."""
        key, _ = keys.popitem()
        try:
            if isinstance(node, Rule):
                self._run_rule(node, key)
            elif cast("Derived[Any, Any]", node).is_evicted_when_stale:
                self._evict(self._cells[node].pop(key))
            else:
                self._recompute(self._cells[node][key])
        except Exception:
            keys[key] = None
            raise

    def items(self, node: Node) -> Iterator[tuple[Any, Any]]:
        cells = [*self._cells[node].values()]
        return ((cell.key, cell.value) for cell in cells if cell.value is not None)

    def _cell(self, node: Node, key: Hashable) -> Cell:
        return self._cells[node].get(key) or self._new_cell(node, key)

    def _new_cell(self, node: Node, key: Hashable) -> Cell:
        cell: Cell
        if type(node) is Derived:
            cell = Computed(node, key)
            cell.value = self._track(cell, node.function)
        else:
            cell = Cell(node, key)
            if node in self._demand:
                self._demand[node].add(key)
        self._cells[node][key] = cell
        return cell

    def read(self, node: Node, key: Hashable) -> Any:
        if self._sharing_thread and self._sharing_thread == get_ident():
            return self._peek(node, key)
        if type(node) is not Derived:
            if (running := self._running) is None:
                return self._stored(node, key)
            if key == running.key and node not in self._demand:
                self._note_own_key_reader(node, running.node)
                return self._stored(node, key)
        cell = self._cells[node].get(key) or self._new_cell(node, key)
        self._reading.add(cell)
        return cell.value

    def _stored(self, node: Node, key: Hashable) -> Any:
        cell = self._cells[node].get(key)
        return cell and cell.value

    def _note_own_key_reader(self, node: Node, reader: Node) -> None:
        if reader not in self._own_key_readers[node]:
            self._pipeline.check_read(reader, node)
            self._own_key_readers[node].add(reader)

    def _peek(self, node: Node, key: Hashable) -> Any:
        """A read that changes nothing, since another thread is computing."""
        if isinstance(node, Derived):
            return node.function(self, key)
        return self._deferred_puts.get((node, key), self._stored(node, key))

    def _track(self, cell: Computed, function: Callable[[World, Any], V]) -> V:
        outer = self._running, self._reading
        self._running, self._reading = cell, set()
        try:
            value = function(self, cell.key)
            if self._reading or cell.reads:
                self._replace_reads(cell, self._reading)
            return value
        except Exception:
            self._maybe_unused.update(self._reading)
            raise
        finally:
            self._running, self._reading = outer

    def _replace_reads(self, cell: Computed, reads: set[Cell]) -> None:
        for source in cell.reads:
            if source not in reads:
                source.remove_reader(cell)
                self._maybe_unused.add(source)
        added = reads.difference(cell.reads) if cell.reads else reads
        checked = self._checked[cell.node]
        for source in added:
            if source.node not in checked:
                self._pipeline.check_read(cell.node, source.node)
                checked.add(source.node)
        cell.start_reading(added)
        cell.reads = tuple(reads)

    def _invalidate(self, cell: Cell, appeared_or_left: bool) -> None:
        if cell.read_by:
            for reader in cell.readers:
                self._dirty[reader.node][reader.key] = None
        for node in self._own_key_readers.get(cell.node, ()):
            # A rule that yields nothing and records no read has no cell.
            if type(node) is Rule or cell.key in self._cells[node]:
                self._dirty[node][cell.key] = None
        if appeared_or_left:
            for rule in self._pipeline.rules_over.get(cell.node, ()):
                self._dirty[rule][cell.key] = None

    def _recompute(self, cell: Computed) -> None:
        value = self._track(cell, cast("Derived[Any, Any]", cell.node).function)
        if value != cell.value:
            cell.value = value
            self._invalidate(cell, appeared_or_left=False)

    def _evict(self, cell: Computed) -> None:
        self._replace_reads(cell, set())
        self._invalidate(cell, appeared_or_left=False)
        cell.key = _EVICTED  # its readers drop it later, when a new cell may have its key

    def _run_rule(self, rule: Rule, key: Hashable) -> None:
        cells = self._cells[rule]
        cell = cells.get(key) or cells.setdefault(key, Computed(rule, key))
        entries: set[tuple[Cell, Hashable]] = set()
        if self._is_due(rule, key):
            for index, at, member in self._track(cell, rule.entries):
                if index not in rule.writes:
                    raise PipelineError(f"{rule} yields to {index}, which is not in its `writes`.")
                entries.add((self._cells[index].get(at) or self._new_cell(index, at), member))
        else:
            self._replace_reads(cell, set())
        if not (entries or cell.reads):  # only its sources can make it run again
            del cells[key]
        flat, cell.value = cell.value, tuple(itertools.chain.from_iterable(entries))
        if flat:
            before = set(zip(flat[::2], flat[1::2], strict=True))
            self._count(entries - before, +1)
            self._count(before - entries, -1)
        elif entries:
            self._count(entries, +1)
        while self._denial_steps:
            (denials, claim), step = self._denial_steps.popitem()
            if step:
                self._count({(self._cell(denials, claim.name), claim)}, step)

    def _is_due(self, rule: Rule, key: Hashable) -> bool:
        for source in rule.sources:
            cell = self._cells[source].get(key)
            if cell and cell.value is not None:
                return True
        return False

    def _count(self, entries: Iterable[tuple[Cell, Hashable]], step: int) -> None:
        for cell, member in entries:
            if type(cell.node) is Budget:
                self._queue(cell, cell.node.denials, cast("Claim", member), step)
                continue
            before = cell.value
            if type(cell.node) is Output and cell not in self._outputs_before:
                self._outputs_before[cell] = next(iter(members(before)), None)
            for tally_rule in self._pipeline.tallies_over.get(cell.node, ()):
                tally_rule.count(self, cell.key, member, step)
            if cell.count(member, step):
                self._invalidate(cell, appeared_or_left=before is None or cell.value is None)
            if cell.value is None:
                self._maybe_unused.add(cell)

    def _queue(self, cell: Cell, denials: Node, claim: Claim, step: int) -> None:
        queue = cell.value or Queue(limit=cast("tuple[Hashable, int]", cell.key)[1])
        for moved, by in queue.change(claim, step):
            self._denial_steps[denials, moved] = self._denial_steps.get((denials, moved), 0) + by
        cell.value = queue if queue.claims else None
        if cell.value is None:
            self._maybe_unused.add(cell)

    def _take_changes(self) -> Changes:
        changes = Changes()
        for cell, before in self._outputs_before.items():
            (after,) = members(cell.value) or (None,)
            if after != before:
                changes._by_output[cell.node][cell.key] = after
        self._outputs_before.clear()
        return changes

    def _drop_unused(self) -> None:
        while self._maybe_unused:
            cell = self._maybe_unused.pop()
            if cell.node in self._demand:
                self._demand[cell.node].add(cell.key)
            if not cell.read_by and (cell.value is None or isinstance(cell, Computed)):
                self._cells[cell.node].pop(cell.key, None)
                if isinstance(cell, Computed):
                    self._replace_reads(cell, set())
        self._maybe_unused.clear()  # or it would keep its largest size, all of which `pop` searches
