"""A world that follows a source of objects: what every command starts from."""

import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from ferrule.heap import long_lived
from ferrule.incremental import Changes, World
from ferrule.ref import Ref
from ferrule.resources.kinds import Batch
from ferrule.resources.status import Report
from ferrule.translate import inputs
from ferrule.translate.inputs import Settings
from ferrule.translate.reports import reports


class Translator:
    def __init__(self, settings: Settings, take_batch: Callable[[], Batch]) -> None:
        self._take_batch = take_batch
        self.world = World()
        self.world.put(inputs.settings, None, settings)
        self.read_system()

    def build(self) -> Changes:
        """The first translation, whose changes are all the outputs."""
        with long_lived():
            return self.commit()[0]

    def read_system(self) -> None:
        """Takes in the time, by which CAs expire, and the system's own CAs."""
        self.world.put(inputs.clock, None, datetime.now(UTC))
        bundle = ssl.get_default_verify_paths().cafile
        self.world.put(inputs.system_roots, None, Path(bundle).read_bytes() if bundle else None)

    def commit(self) -> tuple[Changes, set[Ref]]:
        """Translates what changed. Also names the objects of which there may be news."""
        batch = self._take_batch()
        changes = self._translate(batch)
        return changes, {*batch, *changes[reports]}

    def _translate(self, batch: Batch) -> Changes:
        inputs.put_batch(self.world, batch)
        return self.world.commit()

    def report_of(self, ref: Ref) -> Report | None:
        return next(iter(reports.get(self.world, ref)), None)
