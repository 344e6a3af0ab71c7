"""What `run` and `serve` share: changes go to the proxies, and their verdicts come back."""

import asyncio
import re
import signal
import time
from collections.abc import Callable

from msgspec.structs import replace

from ferrule import compiler
from ferrule.admin import Metrics
from ferrule.discovery import Discovery
from ferrule.envoy.listeners import port_of
from ferrule.envoy.resource import Kind
from ferrule.heap import Heap
from ferrule.incremental import Changes
from ferrule.ref import Ref
from ferrule.translate.inputs import ProxyState, proxy_states, refusals
from ferrule.translator import Translator
from ferrule.xds.ledger import Verdict
from ferrule.xds.server import XdsServer

_SYSTEM_POLL_SECONDS = 3600
_CANNOT_BIND = re.compile(r"cannot bind '.*:(\d+)': (.+)")


class Controller:
    """A subclass brings the source of objects and the proxies, and calls `step` for each change."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._metrics = Metrics()
        self._xds = XdsServer(
            self._take_verdict, self._metrics.count_nack, self._metrics.propagation_seconds.observe
        )
        self._discovery = Discovery(translator.world, self.step)
        self._blamed: dict[Ref, dict[Ref, str]] = {}  # by gateway, then by routing object

    def step(self) -> None:
        started = time.perf_counter()
        changes, refs = self._translator.commit()
        self._publish(changes)
        if refs:
            self._metrics.translation_seconds.observe(time.perf_counter() - started)
        # After xDS has had its turn: telling must not delay a change.
        asyncio.get_running_loop().call_soon(self._tell, refs)

    def _step_soon(self) -> None:
        """For a change that need not be published on return."""
        self.step()

    def _publish(self, changes: Changes) -> None:
        self._xds.publish(changes[compiler.resources])
        self._discovery.take(changes)

    def _tell(self, refs: set[Ref]) -> None:
        """Passes on that there may be news of these objects."""

    async def _follow_surroundings(self) -> None:
        """Keeps fresh the inputs that are not objects."""
        heap = Heap()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._discovery.run())
            while True:
                await asyncio.sleep(_SYSTEM_POLL_SECONDS)
                heap.sweep()
                self._translator.read_system()
                self._step_soon()

    def _take_verdict(self, gateway: Ref, verdict: Verdict) -> None:
        self._apply_verdict(gateway, verdict)

    def _apply_verdict(self, gateway: Ref, verdict: Verdict) -> None:
        if verdict.refusals:
            self.step()  # blame must not read a translation that is half done
        ports, others, blamed = [], [], dict[Ref, str]()
        for (kind, name), error in verdict.refusals:
            if kind is Kind.LISTENER and (bound := _CANNOT_BIND.search(error)):
                ports.append((port_of(name), f"Envoy cannot open port {bound[1]}: {bound[2]}."))
            else:
                others.append(f"Envoy refused {kind.name.lower()} {name}: {error.strip()}.")
                culprits = compiler.blame(self._translator.world, gateway, kind, name)
                blamed |= dict.fromkeys(culprits, others[-1])
        self._blame(gateway, blamed)
        self._amend_proxy_state(
            gateway,
            open_ports=frozenset(map(port_of, verdict.listeners)),
            refused_ports=tuple(ports),
            other_refusals=tuple(others),
        )
        self._step_soon()

    def _blame(self, gateway: Ref, blamed: dict[Ref, str]) -> None:
        before = self._blamed.pop(gateway, {})
        if blamed:
            self._blamed[gateway] = blamed
        for ref in before | blamed:
            messages = (each[ref] for each in self._blamed.values() if ref in each)
            self._translator.world.put(refusals, ref, min(messages, default=None))

    def _amend_proxy_state(self, gateway: Ref, **fields: object) -> None:
        world, blank = self._translator.world, ProxyState()
        state = replace(proxy_states.get(world, gateway) or blank, **fields)
        world.put(proxy_states, gateway, None if state == blank else state)


def on_stop_signal(action: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, action)
