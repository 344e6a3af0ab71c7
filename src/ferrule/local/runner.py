"""`ferrule run`: from a workspace, over xDS, to a fleet of Envoys, until told to stop."""

import asyncio
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from ferrule.admin import Live, admin_server
from ferrule.controller import Controller, on_stop_signal
from ferrule.incremental import Changes
from ferrule.local.fleet import Fleet
from ferrule.local.watch import follow
from ferrule.local.workspace import Workspace
from ferrule.ref import Ref
from ferrule.translate import listeners
from ferrule.xds.ledger import Verdict
from ferrule.xds.server import PrivateSocket


class Observer(Protocol):
    def started(self) -> None: ...

    def news_of(self, refs: Iterable[Ref]) -> None: ...

    def notice(self, message: str, about: Ref | None = None) -> None: ...


class Runner(Controller):
    def __init__(self, workspace: Workspace, envoy: Path, observer: Observer) -> None:
        super().__init__(workspace)
        workspace.quarantines = True
        self._workspace = workspace
        self._envoy = envoy
        self._observer = observer
        self._fleet: Fleet | None = None

    async def run(self, admin_host: str, admin_port: int) -> None:
        stopping = asyncio.Event()
        on_stop_signal(stopping.set)
        workspace = self._workspace
        live = Live(workspace.world, self._xds.proxies, workspace.findings, self._proxy_metrics)
        with tempfile.TemporaryDirectory(prefix="ferrule-") as private:
            xds_socket = Path(private, "xds")
            async with (
                admin_server(admin_host, admin_port, self._is_ready, self._metrics, live) as url,
                self._xds.serving(PrivateSocket(str(xds_socket))),
                asyncio.TaskGroup() as tasks,
            ):
                self._observer.notice(f"The page, health and metrics are at {url}.")
                sources = [tasks.create_task(self._follow_surroundings())]
                gateways = await self._build()
                self._fleet = fleet = Fleet(tasks, self._envoy, xds_socket, self._observer.notice)
                fleet.update(gateways)
                self._observer.started()
                sources.append(tasks.create_task(follow(workspace.folder, self.step)))
                await stopping.wait()
                self._observer.notice("Draining. Press Ctrl-C again to stop at once.")
                for source in sources:
                    source.cancel()
                self._fleet = None
                fleet.stop()
                on_stop_signal(fleet.kill)

    async def _build(self) -> dict[Ref, bool | None]:
        """No Envoy starts before OIDC discovery has answered, or its routes would be closed."""
        built = self._workspace.build()
        self._publish(built)
        await self._discovery.settled()
        return built[listeners.gateways]

    def _publish(self, changes: Changes) -> None:
        super()._publish(changes)
        if self._fleet:
            self._fleet.update(changes[listeners.gateways])

    def _tell(self, refs: set[Ref]) -> None:
        self._observer.news_of(refs)

    def _take_verdict(self, gateway: Ref, verdict: Verdict) -> None:
        if self._fleet:
            super()._take_verdict(gateway, verdict)

    async def _proxy_metrics(self, gateway: Ref) -> str:
        proxy = self._fleet.proxies.get(gateway) if self._fleet else None
        return await proxy.metrics() if proxy else ""

    def _is_ready(self) -> bool:
        """Every Envoy has taken the whole configuration once since it started."""
        return self._fleet is not None and all(
            proxy.live.is_set() and self._xds.has_served(gateway)
            for gateway, proxy in self._fleet.proxies.items()
        )
