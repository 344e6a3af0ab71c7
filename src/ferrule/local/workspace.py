"""Manifests and their translation together: what `run`, `check` and `render` all start from."""

import gc
import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from ferrule.incremental import Changes, World
from ferrule.local.folder import Folder
from ferrule.local.manifest import Finding
from ferrule.ref import Ref
from ferrule.resources.status import Report
from ferrule.translate import inputs
from ferrule.translate.inputs import Settings
from ferrule.translate.reports import reports


@contextmanager
def _long_lived() -> Iterator[None]:
    """Spares the collector from walking, now or later, objects that will stay."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Workspace:
    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self.world = World()
        self.world.put(inputs.settings, None, settings)
        self.read_system()
        with _long_lived():
            self.folder = Folder(paths)

    def build(self) -> Changes:
        """The first translation, whose changes are all the outputs."""
        with _long_lived():
            return self.commit()[0]

    def read_system(self) -> None:
        """Takes in the time, by which CAs expire, and the system's own CAs."""
        self.world.put(inputs.clock, None, datetime.now(UTC))
        bundle = ssl.get_default_verify_paths().cafile
        self.world.put(inputs.system_roots, None, Path(bundle).read_bytes() if bundle else None)

    def commit(self) -> tuple[Changes, set[Ref]]:
        """Translates what changed. Also names the objects of which there may be news."""
        batch = self.folder.catalogue.take_batch()
        inputs.put_batch(self.world, batch)
        changes = self.world.commit()
        return changes, {*batch, *changes[reports]}

    def report_of(self, ref: Ref) -> Report | None:
        return next(iter(reports.get(self.world, ref)), None)

    def findings_of(self, ref: Ref) -> list[Finding]:
        catalogue = self.folder.catalogue
        report = self.report_of(ref) if ref in catalogue else None
        translated = [catalogue.locate(ref, each) for each in report.problems] if report else []
        return list(dict.fromkeys([*catalogue.findings(ref), *translated]))

    def findings(self) -> list[Finding]:
        of_objects = [each for ref in self.folder.catalogue for each in self.findings_of(ref)]
        return self._with_bad_files(of_objects)

    def syntax_findings(self) -> list[Finding]:
        return self._with_bad_files(self.folder.catalogue.invalid_objects())

    def _with_bad_files(self, findings: Iterable[Finding]) -> list[Finding]:
        return sorted([*self.folder.bad_files.values(), *findings], key=lambda each: each[:2])

    def blockers(self) -> list[Finding]:
        """The findings that may hide a guard. Nothing should start on them."""
        catalogue = self.folder.catalogue
        ambiguous = (ref for ref in catalogue if catalogue.is_ambiguous_guard(ref))
        return self._with_bad_files(each for ref in ambiguous for each in catalogue.findings(ref))
