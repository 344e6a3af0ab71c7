"""Keeps a headless Service for each XBackend in use that selects Pods by their labels.

Kubernetes then writes the EndpointSlices, and copies the Service's label to them. The Service
belongs to its XBackend, and so is deleted with it.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ferrule.core.ref import Ref
from ferrule.kube.api import Api, Collection, Json
from ferrule.kube.work import WorkQueue
from ferrule.resources.core import BACKEND_NAME_LABEL, Service
from ferrule.resources.status import BackendStatus, Report
from ferrule.resources.x_backend import XBackend

(_SERVICES,) = Collection.of(Service)


class SelectorServices:
    """Writes the Services. Every replica tracks the objects, and only the leader calls `run`."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._backends: dict[Ref, Json] = {}
        self._in_use: set[Ref] = set()
        self._services: defaultdict[Ref, dict[str, Json]] = defaultdict(dict)  # specs, by name
        self._owners: dict[Ref, Ref] = {}
        self._queue: WorkQueue | None = None

    def see(self, ref: Ref, raw: Json | None) -> None:
        if ref.kind == "XBackend":
            self._backends.pop(ref, None)
            if raw:
                self._backends[ref] = raw
            self._review(ref)
        elif ref.kind == "Service":
            if owner := self._owners.pop(ref, None):
                del self._services[owner][ref.name]
                self._review(owner)
            if raw and (owner := _owner_of(raw)):
                self._owners[ref], self._services[owner][ref.name] = owner, raw["spec"]
                self._review(owner)

    def take(self, reports: Mapping[Ref, Report | None]) -> None:
        for ref, report in reports.items():
            if ref.kind == "XBackend":
                is_used = (
                    report and isinstance(report.status, BackendStatus) and report.status.parents
                )
                (self._in_use.add if is_used else self._in_use.discard)(ref)
                self._review(ref)

    async def run(self) -> None:
        self._queue = WorkQueue("keep an XBackend's Service", self._reconcile)
        self._queue.extend(self._in_use)
        try:
            await self._queue.run(1)
        finally:
            self._queue = None

    def _review(self, backend: Ref) -> None:
        if self._queue:
            self._queue.add(backend)

    async def _reconcile(self, ref: Ref) -> None:
        existing, backend = self._services.pop(ref, {}), self._backends.get(ref)
        if existing:
            self._services[ref] = existing
        if backend is None or ref not in self._in_use:
            return
        names = sorted(existing)
        if "endpointSelector" in backend["spec"]:
            await self._keep(ref, _service_of(backend), names.pop(0) if names else None)
        for name in names:  # two leaders may each have created one
            await self._api.delete(_SERVICES.path(ref.namespace, name), {})

    async def _keep(self, backend: Ref, wanted: Json, name: str | None) -> None:
        if name is None:
            created = await self._api.send("POST", _SERVICES.path(backend.namespace), wanted)
            # Record it now, or a slow watch would lead to a second Service.
            self.see(Service.named(backend.namespace, created["metadata"]["name"]), created)
        elif not wanted["spec"].items() <= self._services[backend][name].items():
            spec = wanted["spec"].items()
            patch: Any = [{"op": "add", "path": f"/spec/{key}", "value": new} for key, new in spec]
            path = _SERVICES.path(backend.namespace, name)
            await self._api.send("PATCH", path, patch, "application/json-patch+json")


def _service_of(backend: Json) -> Json:
    """The headless Service for an XBackend.

    Its name is generated, as Gateway API asks, so that nobody relies on its DNS name.
    """
    metadata, spec = backend["metadata"], backend["spec"]
    owner = {key: backend[key] for key in ("apiVersion", "kind")}
    number = spec["port"]["number"]
    return {
        "metadata": {
            "generateName": "x-backend-",
            "labels": {BACKEND_NAME_LABEL: metadata["name"]},
            "ownerReferences": [owner | {"name": metadata["name"], "uid": metadata["uid"]}],
        },
        "spec": {
            "clusterIP": "None",
            "selector": spec["endpointSelector"]["matchLabels"],
            "ports": [{"port": number, "targetPort": number, "protocol": "TCP"}],
        },
    }


def _owner_of(service: Json) -> Ref | None:
    metadata = service["metadata"]
    name = metadata.get("labels", {}).get(BACKEND_NAME_LABEL)
    is_owned = name and any(o["kind"] == "XBackend" for o in metadata.get("ownerReferences", ()))
    return XBackend.named(metadata["namespace"], name) if is_owned else None
