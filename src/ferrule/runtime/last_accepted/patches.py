"""Decides which version of an EnvoyPatch is in force.

Whether a patch applies is known only after translation, and whether Envoy takes it only later. So
unlike the other kinds, a version is served first, and is then accepted or refused.

The leader may record a version before any proxy has seen it. So the record also holds the versions
before it, or a replica that starts just then would have nothing to fall back on.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.resources.envoy_patch import EnvoyPatch
from ferrule.resources.kept import KEPT_KINDS
from ferrule.resources.kinds import Batch, Decoded, Invalid, in_force
from ferrule.resources.status import Problem
from ferrule.runtime.last_accepted.verdicts import KEPT, Verdict
from ferrule.translate.base.refused_edits import RefusedEdit
from ferrule.translate.status.patches import DOES_NOT_APPLY

_MOST_EARLIER = 4  # several, since Envoy may refuse a version that translation had accepted


@dataclass(eq=False)
class Version:
    decoded: Decoded
    arrival: int  # equal for the versions that came together
    is_accepted: bool = False  # by translation. Only the patches of Gateways are judged so
    is_proven: bool = False  # a proxy has accepted it as well
    refusal: Problem | None = None
    # Set if Envoy refused it: the other EnvoyPatches that were in the refused resource.
    refused_among: Collection[Ref] | None = None

    @property
    def patch(self) -> EnvoyPatch | None:
        found = in_force(self.decoded)
        return found if isinstance(found, EnvoyPatch) else None

    @property
    def is_on_gateway(self) -> bool:
        return self.patch is None or self.patch.is_on_gateway

    @property
    def problem(self) -> Problem | None:
        return self.decoded.problem if isinstance(self.decoded, Invalid) else self.refusal


@dataclass
class _History:
    written: Version
    earlier: list[Version] = field(default_factory=list)  # the accepted ones, the newest first

    @property
    def served(self) -> Version:
        """The version to serve. After a refusal, only a Gateway's patch has an earlier one to use.

        A route or a Service closes instead.
        """
        if not (self.written.problem and self.written.is_on_gateway):
            return self.written
        return next((each for each in self.earlier if not each.problem), self.written)

    @property
    def verdict(self) -> Verdict:
        written, served, problem = self.written, self.served, self.written.problem
        usable = (v for v in (written, *self.earlier) if v.is_accepted and not v.problem)
        patches = tuple(version.patch for version in usable if version.patch)
        accepted, earlier = next(iter(patches), None), patches[1:]
        if problem is None:
            return Verdict(written.decoded, accepted, earlier=earlier)
        if served is written or served.patch is None:
            is_invalid = isinstance(written.decoded, Invalid)
            withdrawn = Invalid(written.decoded.ref, problem, written.patch)
            return Verdict(written.decoded if is_invalid else withdrawn)
        kept = replace(served.patch, metadata=(written.patch or served.patch).metadata)
        refused = RefusedEdit((problem, replace(problem, message=KEPT)))
        return Verdict(kept, accepted, refused, is_kept=True, earlier=earlier)


def _is_same(old: Decoded | None, new: Decoded) -> bool:
    """Whether the specs are equal. New labels are no reason to retry a refused version."""
    return isinstance(old, EnvoyPatch) and isinstance(new, EnvoyPatch) and old.spec == new.spec


class PatchVersions:
    def __init__(self) -> None:
        self._histories: dict[Ref, _History] = {}
        self._recorded: dict[Ref, Sequence[EnvoyPatch]] = {}  # by an earlier or another process
        self._arrivals = itertools.count(1)
        self.pending: set[Ref] = set()  # those whose verdicts translation has not yet been given
        self._unproven: set[Ref] = set()

    def restore(self, ref: Ref, accepted: Sequence[EnvoyPatch]) -> None:
        self._recorded.pop(ref, None)
        if accepted:
            self._recorded[ref] = accepted
            self.pending.add(ref)

    def judge(self, batch: Batch) -> dict[Ref, Verdict]:
        arrival = next(self._arrivals)
        for ref in batch:
            if ref.kind == "EnvoyPatch":
                self._write(ref, batch[ref], arrival)
        if self._histories and any(ref.kind in (*KEPT_KINDS, "EnvoyPatch") for ref in batch):
            # What translation refused may apply to the changed Gateway, or after another patch.
            self.retry([each for each in self._refused() if each.refused_among is None])
        refs, self.pending = self.pending, set()
        self._unproven |= refs
        return {ref: self._verdict(ref) for ref in refs}

    def served(self, ref: Ref) -> Version | None:
        return self._histories[ref].served if ref in self._histories else None

    def unproven(self) -> list[Version]:
        """The accepted versions in force that no proxy is known to have taken."""
        served = filter(None, map(self.served, self._unproven))
        found = [version for version in served if version.is_accepted and not version.is_proven]
        self._unproven = {version.decoded.ref for version in found}
        return found

    def review(self, ref: Ref, problems: Collection[Problem]) -> None:
        """Takes what translation found in the version that it was given."""
        history = self._histories.get(ref)
        if history is None:
            return
        version = history.written
        if version.is_accepted or version.problem or not version.is_on_gateway:
            return
        failures = [problem for problem in problems if problem.reason == DOES_NOT_APPLY]
        if not problems:
            version.is_accepted = True
            self.pending.add(ref)
        elif failures or history.earlier:  # or else it stays, and waits for its targets
            self.refuse(version, [*failures, *problems][0])

    def refuse(self, version: Version, why: Problem, among: Collection[Ref] | None = None) -> None:
        version.refusal, version.refused_among = why, among
        self.pending.add(version.decoded.ref)
        if version.is_on_gateway:
            self._retry_beside(version.decoded.ref)

    def retry(self, versions: Iterable[Version]) -> None:
        for version in versions:
            version.refusal = version.refused_among = None
            self.pending.add(version.decoded.ref)

    def _refused(self) -> list[Version]:
        return [each.written for each in self._histories.values() if each.written.refusal]

    def _retry_beside(self, ref: Ref) -> None:
        """Retries the patches refused together with this one, which may be the real cause."""
        beside = (each for each in self._refused() if ref in (each.refused_among or ()))
        self.retry([each for each in beside if not each.is_on_gateway])

    def _write(self, ref: Ref, decoded: Decoded | None, arrival: int) -> None:
        self.pending.add(ref)
        history = self._histories.pop(ref, None)
        before = history.written.decoded if history else None
        if history and decoded and _is_same(before, decoded):
            history.written.decoded = decoded
            self._histories[ref] = history
            return
        if history:
            self._retry_beside(ref)
        if decoded is None:
            self._recorded.pop(ref, None)
            return
        known = (history.written, *history.earlier) if history else ()
        earlier = [each for each in known if each.is_accepted and not each.problem]
        self._histories[ref] = _History(Version(decoded, arrival), earlier[:_MOST_EARLIER])

    def _verdict(self, ref: Ref) -> Verdict:
        history = self._histories.get(ref)
        if history is None:
            return Verdict()
        written, recorded = history.written.patch, self._recorded.pop(ref, ())
        if recorded and (written is None or written.age == recorded[0].age):
            if _is_same(written, recorded[0]):
                history.written.is_accepted = True
            if not history.earlier:
                others = [each for each in recorded if not _is_same(written, each)][:_MOST_EARLIER]
                history.earlier = [Version(each, arrival=0, is_accepted=True) for each in others]
        return history.verdict
