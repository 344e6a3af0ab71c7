"""Keeps the last accepted class, Gateway, ListenerSet and GatewayConfig through a bad edit.

Many tenants' traffic depends on one such object, so a slip in it must not stop them. This runs
before translation, which then sees the version in force as if it had been written. What that
version refers to, such as a Secret or a grant, is still looked up, and closes if it is gone.

`verdicts` decides which version is in force, `repair` finds what can be read of an invalid edit,
and `protection` adds what that edit tightens. `sections` adds that of its listeners' policies.
`patches` decides for EnvoyPatches.
"""

from collections.abc import Sequence

from ferrule.core.ref import Ref
from ferrule.incremental import Pipeline, World
from ferrule.resources.base import Resource
from ferrule.resources.envoy_patch import EnvoyPatch
from ferrule.resources.kept import KEPT_KINDS
from ferrule.resources.kinds import Batch
from ferrule.runtime.last_accepted import sections
from ferrule.runtime.last_accepted import verdicts as rules
from ferrule.runtime.last_accepted.patches import PatchVersions
from ferrule.runtime.last_accepted.sections import final_verdicts, put_policies
from ferrule.runtime.last_accepted.verdicts import Verdict
from ferrule.translate.base import inputs

VERDICTS = Pipeline(rules, sections)


class LastAccepted:
    def __init__(self, settings: inputs.Settings) -> None:
        self._world = World(VERDICTS)
        self._world.put(inputs.settings, None, settings)
        self.patches = PatchVersions()

    def restore(self, ref: Ref, accepted: Sequence[Resource]) -> None:
        """Offers the next `judge` the versions that another process accepted, the newest first."""
        if ref.kind == "EnvoyPatch":
            self.patches.restore(ref, [each for each in accepted if isinstance(each, EnvoyPatch)])
        else:
            self._world.put(rules.accepted_elsewhere, ref, next(iter(accepted), None))

    def judge(self, batch: Batch) -> dict[Ref, Verdict]:
        """The verdicts on the batch's objects of these kinds, and on others that they affect."""
        refs = {ref for ref in batch if ref.kind in KEPT_KINDS}
        for ref in refs:
            self._world.put(rules.written, ref, batch[ref])
        put_policies(self._world, batch)
        # Accepting a Gateway can change which GatewayConfigs are in use, and so their verdicts.
        while news := self._world.commit()[final_verdicts]:
            refs.update(news)
            for ref, verdict in news.items():
                self._world.put(rules.accepted_here, ref, verdict.accepted if verdict else None)
        found = {ref: next(iter(final_verdicts.get(self._world, ref)), Verdict()) for ref in refs}
        return found | self.patches.judge(batch)
