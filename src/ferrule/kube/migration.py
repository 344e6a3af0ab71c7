"""Finds the configuration of ingress-nginx and Contour in a cluster, and logs its guards."""

import asyncio
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from ferrule.core.ref import Ref
from ferrule.kube.api import Api, ApiError, Collection, Json
from ferrule.kube.file_limit import fit_file_limit
from ferrule.kube.logs import log
from ferrule.kube.reading import read_object
from ferrule.kube.watch import MetadataWatch, ObjectHandler, Watch
from ferrule.kube.work import together
from ferrule.resources.core import ConfigMap, Secret
from ferrule.resources.kinds import KINDS, KUADRANT_KINDS, Batch, Decoded
from ferrule.resources.old_controllers import OLD_CONTROLLER_KINDS, may_be_config
from ferrule.resources.status import MigrationStatus, Report


class OldControllers:
    """Watches for the workloads and ConfigMaps that may belong to an old controller."""

    def __init__(self, api: Api, namespaces: Sequence[str], on_object: ObjectHandler) -> None:
        """For a ConfigMap, `on_object` gets only the metadata."""
        self._namespaces = namespaces
        self._serves_hosts = asyncio.Event()
        self.watches: list[Watch] = []
        for namespace in namespaces or [""]:
            self.watches += [
                MetadataWatch(api, Collection.of(ConfigMap), namespace, on_object, _may_be_config),
                *(
                    Watch(api, Collection.of(kind), namespace, on_object, kind.is_relevant)
                    for kind in OLD_CONTROLLER_KINDS
                ),
            ]

    async def list(self) -> None:
        for watch in self.watches:
            try:
                await watch.list()
            except ApiError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                log.warning(f"Guards of ingress-nginx or Contour may go unreported: {error}")

    async def run(self) -> None:
        """The watches start only once Ferrule serves an Ingress or an HTTPProxy."""
        await self._serves_hosts.wait()
        fit_file_limit(self.watches, self._namespaces)
        await together(*(watch.run() for watch in self.watches))

    def take(self, reports: Mapping[Ref, Report | None]) -> None:
        for ref, report in reports.items():
            if ref.kind in ("Ingress", "HTTPProxy"):
                self._serves_hosts.set()
            elif report and isinstance(report.status, MigrationStatus):
                for problem in report.problems:
                    log.warning(problem.message, extra={"object": ref, "reason": problem.reason})


async def list_objects(api: Api, namespaces: Sequence[str]) -> Batch:
    """Every object that a migration may need. It skips Helm's release records, which are large."""
    batch: dict[Ref, Decoded | None] = {}

    def take(ref: Ref, raw: Json | None) -> None:
        batch[ref] = read_object(ref, raw) if raw else None

    for kind in (kind for kind in KINDS.values() if kind not in KUADRANT_KINDS):
        selectors = {"fieldSelector": "type!=helm.sh/release.v1"} if kind is Secret else {}
        for namespace in (kind.namespaced and namespaces) or [""]:
            await Watch(
                api, Collection.of(kind), namespace, take, kind.is_relevant, **selectors
            ).list()
    return batch


def _may_be_config(raw: Json) -> bool:
    metadata = raw["metadata"]
    ref = ConfigMap.named(metadata["namespace"], metadata["name"])
    return may_be_config(ref, metadata.get("labels"))
