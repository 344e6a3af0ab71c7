"""The order in which a world evaluates its functions, and the check that the order is sound."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType

from ferrule.incremental.nodes import Derived, Node, Rule, Step, Table, TallyRule


class PipelineError(BaseException):
    """A programming error in a pipeline.

    It is not an `Exception`, so that code which survives a bad object cannot swallow it.
    """


def steps_in(module: ModuleType) -> Iterator[Step]:
    """The steps that a module defines, from top to bottom."""
    for value in vars(module).values():
        if isinstance(value, Step) and value.function.__module__ == module.__name__:
            yield value


class Pipeline:
    """Steps in the order given. A module stands for its steps, and a pipeline for its own."""

    def __init__(self, *parts: Step | ModuleType | Pipeline) -> None:
        self.steps: list[Step] = []
        for part in parts:
            if isinstance(part, ModuleType):
                self.steps += steps_in(part)
            else:
                self.steps += part.steps if isinstance(part, Pipeline) else [part]

        self.position: dict[Node, int] = {step: at for at, step in enumerate(self.steps)}
        self.rules_over: defaultdict[Node, list[Rule]] = defaultdict(list)
        self.tallies_over: defaultdict[Node, list[TallyRule]] = defaultdict(list)
        # By derived value or index: the last step that changes it.
        self._last_writer: dict[Node, Step] = {}
        for step in self.steps:
            self._add(step)
        for source, rules in self.rules_over.items():
            self.check_read(rules[0], source)

    def _add(self, step: Step) -> None:
        if isinstance(step, Rule):
            self._last_writer.update(dict.fromkeys(step.writes, step))
            for source in step.sources:
                self.rules_over[source].append(step)
        elif isinstance(step, TallyRule):
            self.tallies_over[step.source].append(step)
        elif isinstance(step, Derived):
            self._last_writer[step] = step

    def is_final_at(self, reader: Node, source: Node) -> bool:
        """Whether every step that changes `source` comes before `reader`."""
        return self.position[self._last_writer[source]] < self.position[reader]

    def check_read(self, reader: Node, source: Node) -> None:
        """Raises unless `source` has its final value by the time that `reader` runs."""
        if isinstance(source, Table):
            return
        writer = self._last_writer.get(source)
        if reader not in self.position:
            raise PipelineError(f"{reader} is not in the pipeline.")
        if writer is None:
            raise PipelineError(f"{reader} reads {source}, which no step of the pipeline writes.")
        if self.position[writer] >= self.position[reader]:
            raise PipelineError(f"{reader} reads {source}, so it must come after {writer}.")
