"""`ferrule run`: serves a workspace over xDS to local Envoy processes, until a stop signal."""

import asyncio
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Protocol

from ferrule.admin import Metrics, admin_server
from ferrule.core.ref import Ref
from ferrule.local.proxy import Fleet
from ferrule.local.state import StateFolder
from ferrule.local.watch import follow
from ferrule.local.workspace import Workspace
from ferrule.runtime.process import manage_heap, on_stop_signal
from ferrule.runtime.reconciler import Reconciler
from ferrule.runtime.store import Commit
from ferrule.runtime.worker import in_worker
from ferrule.runtime.xds_sink import XdsSink
from ferrule.translate.listeners.index import gateways
from ferrule.xds.server import PrivateSocket


class Observer(Protocol):
    def started(self) -> None: ...

    def news_of(self, refs: Iterable[Ref]) -> None: ...

    def notice(self, message: str, about: Ref | None = None) -> None: ...


class Runner:
    def __init__(
        self, workspace: Workspace, envoy: Path, observer: Observer, state_dir: Path | None = None
    ) -> None:
        self._workspace = workspace
        self._envoy = envoy
        self._observer = observer
        self._fleet: Fleet | None = None
        self._unreported: set[Ref] = set()
        self._has_news = asyncio.Event()
        self._metrics = Metrics()
        self._xds = XdsSink(workspace.world, self._metrics)
        self._reconciler = Reconciler(workspace, [self._xds, self], self._metrics)
        self._state = state_dir and StateFolder(
            state_dir, workspace.store, self._xds.discovery, observer.notice
        )

    async def run(self, admin_host: str, admin_port: int) -> None:
        stopping = asyncio.Event()
        on_stop_signal(stopping.set)
        workspace, reconciler = self._workspace, self._reconciler
        live = self._xds.live(reconciler)._replace(
            findings=workspace.each_finding,
            proxy_metrics=self._proxy_metrics,
            proxy_sockets=self._proxy_sockets,
        )
        with tempfile.TemporaryDirectory(prefix="ferrule-") as private:
            xds_socket = Path(private, "xds")
            async with (
                admin_server(admin_host, admin_port, self._is_ready, self._metrics, live) as url,
                self._xds.serving(PrivateSocket(str(xds_socket))),
                asyncio.TaskGroup() as tasks,
            ):
                self._observer.notice(f"Page: {url}")
                work = manage_heap(), reconciler.run(), self._xds.run(reconciler)
                running = [*map(tasks.create_task, work)]
                await self._xds.first_build(reconciler)
                async with reconciler.commit_lock:
                    fleet = Fleet(tasks, self._envoy, xds_socket, self._observer.notice)
                    fleet.update({ref: True for ref, _ in gateways.items(workspace.world)})
                    self._fleet = fleet
                    await in_worker(self._observer.started, workspace.world.shared())
                following = follow(workspace.folder, reconciler.wake, reconciler.commit_lock)
                running += map(tasks.create_task, (following, self._report()))
                if self._state:
                    running.append(tasks.create_task(self._state.run()))
                await stopping.wait()
                self._observer.notice("Draining. Press Ctrl-C again to stop at once.")
                async with reconciler.commit_lock:
                    for task in running:
                        task.cancel()
                self._fleet = None
                fleet.stop()
                on_stop_signal(fleet.kill)

    def publish(self, commit: Commit) -> None:
        if self._fleet:
            self._fleet.update(commit.changes[gateways])
            self._unreported |= commit.refs
            self._has_news.set()

    async def _report(self) -> None:
        """Finding the lines of a large object's problems takes as long as parsing it."""
        while await self._has_news.wait():
            async with self._reconciler.commit_lock:
                refs, self._unreported = self._unreported, set()
                self._has_news.clear()
                await in_worker(
                    partial(self._observer.news_of, refs), self._workspace.world.shared()
                )

    async def _proxy_metrics(self, gateway: Ref) -> str:
        proxy = self._fleet.proxies.get(gateway) if self._fleet else None
        return await proxy.metrics() if proxy else ""

    def _proxy_sockets(self) -> dict[str, str]:
        proxies = self._fleet.proxies if self._fleet else {}
        return {gateway.path: proxy.operator_socket for gateway, proxy in proxies.items()}

    def _is_ready(self) -> bool:
        """Whether every Envoy has received its full configuration since it started."""
        return self._fleet is not None and all(
            proxy.live.is_set() and self._xds.server.has_served(gateway)
            for gateway, proxy in self._fleet.proxies.items()
        )
