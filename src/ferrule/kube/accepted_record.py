"""Records the last accepted version of each object in a ConfigMap, for other and later replicas.

The ConfigMaps are in the controller's own namespace. Anywhere else, a tenant could forge one.
"""

from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus

import msgspec

from ferrule.core.ref import Ref
from ferrule.kube.api import Api, ApiError, Collection, Json
from ferrule.kube.logs import log
from ferrule.kube.watch import Watch
from ferrule.kube.work import WorkQueue
from ferrule.resources.base import Resource
from ferrule.resources.core import ConfigMap
from ferrule.runtime.last_accepted.records import as_text, from_texts, record_name

_CONFIG_MAPS = Collection.of(ConfigMap)[0]
_APPLY = "application/apply-patch+yaml"
_LABEL = "ferrule.dev/last-accepted"
_MAX_BYTES = 1_000_000  # a ConfigMap holds 1 MiB


class AcceptedRecord:
    """Reads and writes the ConfigMaps.

    Every replica runs `watch`, and only the leader calls `run`.
    """

    def __init__(
        self,
        api: Api,
        namespace: str,
        installation: str,
        on_versions: Callable[[Ref, Sequence[Resource]], None],
    ) -> None:
        self._api = api
        self._namespace, self._installation = namespace, installation
        self._on_versions = on_versions
        self._stored: dict[Ref, list[Resource]] = {}  # by ConfigMap; empty if it is unreadable
        self._wanted: dict[Ref, list[Resource]] = {}
        self._queue: WorkQueue | None = None  # while it runs
        selector = f"{_LABEL}={installation}"
        self.watch = Watch(api, [_CONFIG_MAPS], namespace, self._see, labelSelector=selector)

    async def read_if_allowed(self) -> None:
        """Reads the records once, unless the user has no rights in the controller's namespace."""
        try:
            await self.watch.list()
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise

    def take(self, accepted: Mapping[Ref, Sequence[Resource]]) -> None:
        """Queues each object's versions, the newest first. Only an EnvoyPatch has several."""
        for ref, versions in accepted.items():
            record = self._record_of(ref)
            if versions:
                self._wanted[record] = _newest_that_fit(versions)
            else:
                self._wanted.pop(record, None)
            if self._queue:
                self._queue.add(record)

    async def run(self) -> None:
        self._queue = WorkQueue("record an accepted version", self._write)
        self._queue.extend(self._wanted.keys() | self._stored.keys())
        try:
            await self._queue.run(workers=1)
        finally:
            self._queue = None

    def _record_of(self, ref: Ref) -> Ref:
        return ConfigMap.named(self._namespace, f"{self._installation}-{record_name(ref)}")

    def _see(self, record: Ref, raw: Json | None) -> None:
        before = self._stored.pop(record, None)
        if raw:
            self._stored[record] = self._read(record, raw)
        if known := self._stored.get(record) or before:
            self._on_versions(known[0].ref, self._stored.get(record, ()))
        if self._queue:
            self._queue.add(record)

    def _read(self, record: Ref, raw: Json) -> list[Resource]:
        try:
            data = raw["data"]
            texts = [data["object"], *data.get("earlier", "").split("\n")]
            versions = from_texts(data["kind"], texts)
        except (LookupError, msgspec.DecodeError) as error:
            about = {"object": record, "error": repr(error)}
            log.warning("The record of an accepted version cannot be read.", extra=about)
            return []
        return [version for version in versions if self._record_of(version.ref) == record]

    async def _write(self, record: Ref) -> None:
        path, versions = _CONFIG_MAPS.path(record.namespace, record.name), self._wanted.get(record)
        if versions is None and record in self._stored:
            await self._api.delete(path, {})
        elif versions and versions != self._stored.get(record):
            newest, *earlier = map(as_text, versions)
            data = {"kind": versions[0].ref.kind, "object": newest, "earlier": "\n".join(earlier)}
            manifest = {
                "apiVersion": _CONFIG_MAPS.api_version,
                "kind": _CONFIG_MAPS.kind,
                "metadata": {"name": record.name, "labels": {_LABEL: self._installation}},
                "data": data,
            }
            url = f"{path}?fieldManager=ferrule&force=true"
            await self._api.send("PATCH", url, manifest, _APPLY)


def _newest_that_fit(versions: Sequence[Resource]) -> list[Resource]:
    kept = [*versions]
    while len(kept) > 1 and sum(len(as_text(each).encode()) for each in kept) > _MAX_BYTES:
        kept.pop()
    return kept
