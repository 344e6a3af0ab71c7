"""`ferrule run`: from a workspace, over xDS, to a fleet of Envoys, until told to stop."""

import asyncio
import signal
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from ferrule import compiler
from ferrule.admin import Metrics, admin_server
from ferrule.envoy.listeners import port_of
from ferrule.envoy.resource import Kind
from ferrule.incremental import Changes
from ferrule.local.fleet import Fleet
from ferrule.local.watch import follow
from ferrule.local.workspace import Workspace
from ferrule.ref import Ref
from ferrule.translate import proxies
from ferrule.translate.inputs import ProxyState, proxy_states
from ferrule.xds.ledger import Verdict
from ferrule.xds.server import XdsServer

_SYSTEM_POLL_SECONDS = 3600


class Observer(Protocol):
    def started(self) -> None: ...

    def news_of(self, refs: Iterable[Ref]) -> None: ...

    def notice(self, message: str, about: Ref | None = None) -> None: ...


class Runner:
    def __init__(self, workspace: Workspace, envoy: Path, observer: Observer) -> None:
        self._workspace = workspace
        self._envoy = envoy
        self._observer = observer
        self._metrics = Metrics()
        self._xds = XdsServer(self._take_verdict, self._metrics.count_nack)
        self._fleet: Fleet | None = None

    async def run(self, admin_host: str, admin_port: int) -> None:
        stopping = asyncio.Event()
        _on_stop_signal(stopping.set)
        with tempfile.TemporaryDirectory(prefix="ferrule-") as private:
            xds_socket = Path(private, "xds")
            async with (
                admin_server(admin_host, admin_port, self._is_ready, self._metrics) as admin_url,
                self._xds.serving(str(xds_socket)),
                asyncio.TaskGroup() as tasks,
            ):
                self._observer.notice(f"Health and metrics are at {admin_url}.")
                self._fleet = fleet = Fleet(tasks, self._envoy, xds_socket, self._observer.notice)
                self._publish(self._workspace.build())
                self._observer.started()
                sources = [
                    tasks.create_task(follow(self._workspace.folder, self._step)),
                    tasks.create_task(self._poll_system()),
                ]
                await stopping.wait()
                self._observer.notice("Draining. Press Ctrl-C again to stop at once.")
                for source in sources:
                    source.cancel()
                self._fleet = None
                fleet.stop()
                _on_stop_signal(fleet.kill)

    def _step(self) -> None:
        started = time.perf_counter()
        changes, refs = self._workspace.commit()
        self._publish(changes)
        if refs:
            self._metrics.translation_seconds.observe(time.perf_counter() - started)
        # After xDS has had its turn: printing must not delay a change.
        asyncio.get_running_loop().call_soon(self._observer.news_of, refs)

    def _publish(self, changes: Changes) -> None:
        self._xds.publish(changes[compiler.resources])
        if self._fleet:
            self._fleet.update(changes[proxies.gateways])

    async def _poll_system(self) -> None:
        while True:
            await asyncio.sleep(_SYSTEM_POLL_SECONDS)
            self._workspace.read_system()
            self._step()

    def _take_verdict(self, gateway: Ref, verdict: Verdict) -> None:
        if self._fleet:
            self._workspace.world.put(proxy_states, gateway, _state_of(verdict))
            self._step()

    def _is_ready(self) -> bool:
        """Every Envoy has taken the whole configuration once since it started."""
        return self._fleet is not None and all(
            proxy.live.is_set() and self._xds.has_served(gateway)
            for gateway, proxy in self._fleet.proxies.items()
        )


def _state_of(verdict: Verdict) -> ProxyState:
    ports, others = [], []
    for (kind, name), error in verdict.refusals:
        if kind is Kind.LISTENER and "cannot bind" in error:
            cause = error.strip().rpartition(": ")[2]
            ports.append((port_of(name), f"Envoy cannot open port {port_of(name)}: {cause}."))
        else:
            others.append(f"Envoy refused {kind.name.lower()} {name}: {error.strip()}.")
    return ProxyState(frozenset(map(port_of, verdict.listeners)), tuple(ports), tuple(others))


def _on_stop_signal(action: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, action)
