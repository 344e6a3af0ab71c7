"""Records each host's owner in ConfigMaps, for `translate.listeners.host_owners` to read."""

from collections import defaultdict
from collections.abc import Mapping

from ferrule.core.ref import Ref
from ferrule.kube.api import Api, Collection
from ferrule.kube.work import WorkQueue
from ferrule.resources.core import ConfigMap
from ferrule.translate.listeners.host_owners import record_of

_CONFIG_MAPS = Collection.of(ConfigMap)[0]
_APPLY = "application/apply-patch+yaml"
_LABELS = {"ferrule.dev/host-owners": "true"}


class HostOwnerWriter:
    """Writes the ConfigMaps. Every replica tracks the owners, and only the leader calls `run`."""

    def __init__(self, api: Api, gateway: Ref | None) -> None:
        self._api = api
        self._gateway = gateway
        self._records: defaultdict[Ref, dict[str, str]] = defaultdict(dict)
        self._queue: WorkQueue | None = None  # while it runs

    def take(self, owners: Mapping[str, str | None]) -> None:
        if self._gateway is None:
            return
        for hostname, namespace in owners.items():
            ref, key = record_of(self._gateway, hostname)
            if namespace:
                self._records[ref][key] = namespace
            else:
                self._records[ref].pop(key, None)
            if self._queue:
                self._queue.add(ref)

    async def run(self) -> None:
        self._queue = WorkQueue("record the owners of hosts", self._write)
        self._queue.extend(self._records)
        try:
            await self._queue.run(workers=1)
        finally:
            self._queue = None

    async def _write(self, ref: Ref) -> None:
        path = _CONFIG_MAPS.path(ref.namespace, ref.name)
        if not self._records[ref]:
            await self._api.delete(path, {})
            return
        record = {
            "apiVersion": _CONFIG_MAPS.api_version,
            "kind": _CONFIG_MAPS.kind,
            "metadata": {"name": ref.name, "labels": _LABELS},
            "data": self._records[ref],
        }
        # Server-side apply creates it if needed, and removes the keys that are left out.
        await self._api.send("PATCH", f"{path}?fieldManager=ferrule&force=true", record, _APPLY)
