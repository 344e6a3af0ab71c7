"""Writes each object's status, when it differs from what the API server holds."""

import asyncio
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.kube.ack_states import RECONNECT_SECONDS
from ferrule.kube.api import Api, ApiError, Collection, Json, timestamp
from ferrule.kube.status_merge import (
    address_withdrawal,
    readiness_patch,
    status_patch,
    withdraws_programmed,
)
from ferrule.kube.status_pacing import Pacer
from ferrule.kube.work import WorkQueue
from ferrule.resources.base import FERRULE_GROUP
from ferrule.resources.kinds import KINDS
from ferrule.resources.status import IngressStatus, LoadBalancer, ProxyStatus, Report

_WORKERS = 4
_BATCH_SECONDS = 0.05  # lets a change reach the proxies first, and batches those after it
_GROUPS_WITHOUT_REPORTS = ("", "discovery.k8s.io", "certificates.k8s.io")
_COLLECTIONS = {
    (collection.kind, collection.api_version): collection
    for kind in KINDS.values()
    if kind.group not in _GROUPS_WITHOUT_REPORTS
    for collection in Collection.of(kind)
}


class _Stored(NamedTuple):
    collection: Collection
    version: str
    generation: int
    status: bytes  # as JSON, which takes a tenth of the memory
    written: Report | None = None  # the report whose write made this version


def _stored(collection: Collection, raw: Json, written: Report | None = None) -> _Stored:
    metadata, status = raw["metadata"], msgspec.json.encode(raw.get("status") or {})
    version, generation = metadata["resourceVersion"], metadata.get("generation", 1)
    return _Stored(collection, version, generation, one_copy(status), written)


class StatusWriter:
    """Writes the statuses. Every replica tracks the statuses, and only the leader calls `run`."""

    def __init__(self, api: Api, controller_name: str) -> None:
        self._api = api
        self._controller_name = controller_name
        self._stored: dict[Ref, _Stored] = {}
        self._reports: dict[Ref, Report] = {}
        # Addresses to withdraw from objects whose class has changed.
        self._abandoned: dict[Ref, LoadBalancer] = {}
        self._touched: set[Ref] | None = None  # None unless this replica leads
        self._pacer = Pacer()

    def see(self, ref: Ref, raw: Json | None) -> None:
        if raw is None:
            self._stored.pop(ref, None)
            self._abandoned.pop(ref, None)
            self._pacer.forget(ref)
        elif collection := _COLLECTIONS.get((ref.kind, raw["apiVersion"])):
            before, stored = self._stored.get(ref), _stored(collection, raw)
            if before and before._replace(written=None) == stored:
                return
            self._stored[ref] = stored
            if before and before.generation != stored.generation:
                self._pacer.forget(ref)  # an edited object's status is written without a pause
            self._touch(ref)

    def take(self, reports: Mapping[Ref, Report | None]) -> None:
        for ref, report in reports.items():
            if report:
                self._reports[ref] = report
                self._abandoned.pop(ref, None)
            elif (last := self._reports.pop(ref, None)) and ref in self._stored:
                self._abandon(ref, last)
            self._pacer.note_change(ref)
            self._touch(ref)

    async def run(self) -> None:
        self._queue = WorkQueue("write a status", self._write)
        self._queue.extend(self._stored)
        self._settled_at = time.monotonic() + RECONNECT_SECONDS
        self._touched = set()
        try:
            await self._queue.run(_WORKERS)
        finally:
            self._touched = None

    def _abandon(self, ref: Ref, last: Report) -> None:
        if isinstance(last.status, IngressStatus | ProxyStatus):
            self._abandoned[ref] = last.status.load_balancer

    def _touch(self, ref: Ref) -> None:
        if self._touched is None:
            return
        if self._pacer.delay(ref) is not None:  # the pacer batches its changes
            self._queue.add(ref)
        else:
            if not self._touched:
                asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._take_touched)
            self._touched.add(ref)

    def _take_touched(self) -> None:
        if self._touched:
            self._queue.extend(self._touched)
            self._touched.clear()

    async def _write(self, ref: Ref) -> None:
        stored, report = self._stored.get(ref), self._reports.get(ref)
        if stored is None or (report and report.generation != stored.generation):
            return  # translation has yet to catch up
        if report and report == stored.written:
            # Already written. The API server has dropped any field that an older CRD lacks.
            return
        if delay := self._pacer.delay(ref):
            self._queue.add_later(ref, delay)
            return
        current = msgspec.json.decode(stored.status)
        patch = status_patch(current, report, self._controller_name, timestamp())
        if KINDS[ref.kind].group == FERRULE_GROUP:
            patch |= readiness_patch(current, patch, timestamp())
        if ref in self._abandoned:
            patch = address_withdrawal(current, self._abandoned[ref])
            if not patch:  # done: from now on, even an equal address is another controller's
                del self._abandoned[ref]
        if not patch:
            return
        unsettled = self._settled_at - time.monotonic()
        if unsettled > 0 and withdraws_programmed(current, patch):
            self._queue.add_later(ref, unsettled)  # a new leader has no ACKs from proxies yet
        else:
            await self._patch(ref, stored, report, patch)

    async def _patch(self, ref: Ref, stored: _Stored, report: Report | None, patch: Json) -> None:
        # With the resourceVersion, since a patch replaces lists that other controllers also write.
        body = {"metadata": {"resourceVersion": stored.version}, "status": patch}
        path = f"{stored.collection.path(ref.namespace, ref.name)}/status"
        self._pacer.note_write(ref)
        try:
            result = _stored(stored.collection, await self._api.merge(path, body), report)
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            return  # the watch delivers the current state
        latest = self._stored.get(ref)
        if latest and latest.version in (stored.version, result.version):
            self._stored[ref] = result  # so the watch's event for this write causes no work
            if ref in self._abandoned:
                self._touch(ref)
