"""The objects that a source has delivered, and the world that is computed from them."""

import ssl
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import Changes, Pipeline, World
from ferrule.resources.base import Resource
from ferrule.resources.kinds import Batch, Decoded
from ferrule.resources.status import Report
from ferrule.runtime.last_accepted import LastAccepted
from ferrule.runtime.process import long_lived
from ferrule.runtime.quarantine import commit_or_quarantine
from ferrule.translate.base import inputs
from ferrule.translate.base.clock import Clock
from ferrule.translate.base.placement import reports
from ferrule.translate.base.refused_edits import refused_edits
from ferrule.translate.pipeline import TRANSLATION
from ferrule.translate.status.patches import patch_findings


class Commit(NamedTuple):
    changes: Changes
    refs: set[Ref]  # the objects that changed, or whose status did


class ObjectStore:
    def __init__(self, settings: inputs.Settings, pipeline: Pipeline = TRANSLATION) -> None:
        self._uncommitted: dict[Ref, Decoded | None] = {}
        self.world = World(pipeline)
        self.world.put(inputs.settings, None, settings)
        self.clock = Clock(self.world, datetime.now(UTC))
        self.last_accepted = LastAccepted(settings)
        self.on_accepted: Callable[[Mapping[Ref, Sequence[Resource]]], None] = lambda _: None
        self.read_system_cas()

    def read_system_cas(self) -> None:
        bundle = ssl.get_default_verify_paths().cafile
        self.world.put(inputs.system_roots, None, Path(bundle).read_bytes() if bundle else None)

    def put(self, batch: Batch) -> None:
        self._uncommitted.update(self._put(batch))

    def _put(self, batch: Batch) -> Batch:
        """Returns what translation gets: an earlier version stands in for a refused edit."""
        verdicts = self.last_accepted.judge(batch)
        served = {**batch, **{ref: verdict.served for ref, verdict in verdicts.items()}}
        inputs.put_batch(self.world, served)
        for ref, verdict in verdicts.items():
            self.world.put(refused_edits, ref, verdict.refused)
        self.on_accepted({ref: verdict.record for ref, verdict in verdicts.items()})
        return served

    def commit(self) -> Commit:
        """Finishes translating. An object whose translation raises is closed."""
        return self._settle(lambda batch: commit_or_quarantine(self.world, batch))

    def _settle(self, commit: Callable[[Batch], Changes]) -> Commit:
        """Commits until no more EnvoyPatches are refused, so that no proxy gets a refused one."""
        patches, refs = self.last_accepted.patches, set[Ref]()
        changes = Changes()
        while True:
            if patches.pending:
                self.put({})
            batch, self._uncommitted = self._uncommitted, {}
            news = commit(batch)
            changes = changes.then(news)
            refs.update(batch, news[reports])
            for ref in {*news[patch_findings], *(r for r in batch if r.kind == "EnvoyPatch")}:
                for findings in patch_findings.get(self.world, ref):
                    patches.review(ref, findings.problems)
            if not patches.pending:
                return Commit(changes, refs)

    def build(self, batch: Batch) -> Changes:
        """Translates for a one-off command. Errors are raised: a partial answer would mislead."""
        with long_lived():
            self.put(batch)
            return self._settle(lambda _: self.world.commit()).changes

    def report_of(self, ref: Ref) -> Report | None:
        return next(iter(reports.get(self.world, ref)), None)
