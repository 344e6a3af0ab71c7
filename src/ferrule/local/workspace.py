"""The source of objects for files and folders, with the file and line of each problem."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ferrule.core.ref import Ref
from ferrule.incremental import Changes
from ferrule.local.folder import Folder
from ferrule.local.manifest import Finding
from ferrule.runtime.process import long_lived
from ferrule.runtime.store import Commit, ObjectStore
from ferrule.translate.status.problem_counts import problem_counts


class Workspace:
    def __init__(
        self, paths: Sequence[Path], store: ObjectStore, like: Folder | None = None
    ) -> None:
        self.store, self.world = store, store.world
        with long_lived():
            self.folder = Folder(paths, like)

    def build(self) -> Changes:
        return self.store.build(self.folder.catalogue.take_batch())

    def begin(self) -> None:
        self.store.put(self.folder.catalogue.take_batch())

    async def between_turns(self) -> None:
        """Does nothing, since all files have been read already."""

    def finish(self) -> Commit:
        return self.store.commit()

    def refs(self) -> list[Ref]:
        return sorted(self.folder.catalogue)

    def file_of(self, ref: Ref) -> str:
        return self.folder.catalogue.file_of(ref)

    def findings_of(self, ref: Ref, most: int | None = None) -> list[Finding]:
        """With `most`, translation's problems after that many are left out."""
        catalogue = self.folder.catalogue
        report = self.store.report_of(ref) if ref in catalogue else None
        problems = report.problems[:most] if report else ()
        translated = (catalogue.locate(ref, problem) for problem in problems)
        return list(dict.fromkeys([*catalogue.findings(ref), *translated]))

    def findings(self) -> list[Finding]:
        return _in_order(self.each_finding())

    def each_finding(self) -> Iterator[Finding]:
        """Yields every finding, in no order. The files may change while the caller iterates."""
        yield from [*self.folder.bad_files.values()]
        catalogue = self.folder.catalogue
        refs = catalogue.suspects | problem_counts.counts(self.world).keys()
        # File by file, since finding a line in a list of objects parses the whole list.
        for ref in sorted((ref for ref in refs if ref in catalogue), key=self.file_of):
            yield from self.findings_of(ref)

    def syntax_findings(self) -> list[Finding]:
        return self._with_bad_files(self.folder.catalogue.invalid_objects())

    def _with_bad_files(self, findings: Iterable[Finding]) -> list[Finding]:
        return _in_order([*self.folder.bad_files.values(), *findings])

    def blockers(self) -> list[Finding]:
        """The problems that may hide a guard. `run` refuses to start with any of them."""
        catalogue = self.folder.catalogue
        return self._with_bad_files(
            finding for ref in sorted(catalogue.ambiguous) for finding in catalogue.findings(ref)
        )


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda it: (it.file, it.line, it.ref or ()))
