"""`ferrule kuadrant sync`: reconciles Ferrule's filters, and never writes any other."""

import asyncio
import logging
from collections.abc import Sequence

from ferrule.admin import Metrics, admin_server
from ferrule.core.ref import Ref
from ferrule.kuadrant.filters import KINDS, KUADRANT, SETTINGS, Plan, is_ours, plans
from ferrule.kuadrant.patches import FILTER_KINDS
from ferrule.kuadrant.status import policy_reports
from ferrule.kube.api import Api, Collection, Json
from ferrule.kube.logs import log
from ferrule.kube.source import ClusterSource
from ferrule.kube.status import StatusWriter
from ferrule.kube.work import WorkQueue, first_of, together
from ferrule.resources.tls_policies import BackendTLSOverride, BackendTLSPolicy
from ferrule.runtime.process import manage_heap, on_stop_signal
from ferrule.runtime.reconciler import Reconciler
from ferrule.runtime.store import Commit, ObjectStore

_FILTERS = {kind.__name__: Collection.of(kind)[0] for kind in FILTER_KINDS}
_POLICIES = (BackendTLSPolicy.__name__, BackendTLSOverride.__name__)


class Sync:
    def __init__(self, api: Api, namespaces: Sequence[str]) -> None:
        self._api = api
        self._namespaces = namespaces
        store = ObjectStore(SETTINGS, KUADRANT)
        self._metrics = Metrics()
        self._source = ClusterSource(api, store, namespaces, self._on_object, KINDS)
        self._reconciler = Reconciler(self._source, [self], self._metrics)
        self._plans: dict[Ref, Plan] = {}
        self._present: dict[Ref, Json] = {}
        self._queue = WorkQueue("write a filter", self._reconcile)
        self._status = StatusWriter(api, SETTINGS.controller_name)
        self._is_ready = False

    async def run(self, admin_host: str, admin_port: int) -> None:
        stopping = asyncio.Event()
        on_stop_signal(stopping.set)
        async with admin_server(admin_host, admin_port, lambda: self._is_ready, self._metrics):
            watching = self._source.watch(self._reconciler.wake, self._reconciler.commit_lock)
            work = watching, self._reconciler.run(), self._follow()
            await first_of(stopping.wait(), manage_heap(), *work)

    async def _follow(self) -> None:
        # Wait for a full sync: a TLS policy not yet listed would look deleted, leaving plaintext.
        await self._reconciler.catch_up()
        self._is_ready = True
        log.info("Following Kuadrant's filters.", extra={"gateways": len(self._plans)})
        await together(self._queue.run(workers=1), self._status.run())

    def _on_object(self, ref: Ref, raw: Json | None) -> None:
        if ref.kind in _POLICIES:
            self._status.see(ref, raw)
        if ref.kind not in _FILTERS:
            return
        if raw:
            self._present[ref] = raw
        else:
            self._present.pop(ref, None)
        self._queue.add(ref)

    def publish(self, commit: Commit) -> None:
        self._status.take(commit.changes[policy_reports])
        for ref, plan in commit.changes[plans].items():
            before = self._plans.pop(ref, None)
            if plan:
                self._plans[ref] = plan
                if not self._unwatched(plan):
                    _log_new_notes(plan, before)
            self._queue.add(ref)

    def _unwatched(self, plan: Plan) -> list[str]:
        return sorted(plan.namespaces.difference(self._namespaces)) if self._namespaces else []

    async def _reconcile(self, ref: Ref) -> None:
        plan, actual = self._plans.get(ref), self._present.get(ref)
        if actual and not is_ours(ref, actual["metadata"].get("labels")):
            if plan and plan.manifest:
                message = "A filter that is not Ferrule's has this name. Delete or rename it."
                log.error(message, extra={"object": ref})
        elif plan and (unwatched := self._unwatched(plan)):
            message = f"Its servers' settings are out of sight. Watch {', '.join(unwatched)} too."
            log.error(message, extra={"object": plan.gateway})
        elif done := await self._write(ref, plan.manifest if plan else None, actual):
            log.info(f"{done} a filter.", extra={"object": ref})

    async def _write(self, ref: Ref, wanted: Json | None, actual: Json | None) -> str | None:
        """Returns a verb for the log. The write fails if the filter changed since it was read."""
        collection = _FILTERS[ref.kind]
        path = collection.path(ref.namespace, ref.name)
        if wanted and not actual:
            await self._api.send("POST", collection.path(ref.namespace), wanted)
            return "Created"
        if wanted and actual and actual.get("spec") != wanted["spec"]:
            await self._api.send("PUT", path, actual | {"spec": wanted["spec"]})
            return "Updated"
        if actual and not wanted:
            seen = {"resourceVersion": actual["metadata"]["resourceVersion"]}
            await self._api.send("DELETE", path, {"preconditions": seen})
            return "Deleted"
        return None


def _log_new_notes(plan: Plan, before: Plan | None) -> None:
    for note in plan.notes:
        if before is None or note not in before.notes:
            level = logging.getLevelNamesMapping()[note.level.name]
            log.log(level, note.message, extra={"object": plan.gateway, "cluster": note.cluster})
