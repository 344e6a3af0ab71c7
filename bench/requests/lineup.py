"""The Envoys that are compared under one load. Each serves one route among the same others."""

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.cluster import api, proxy
from bench.cluster.populations import Population
from bench.controllers.base import Task, await_ready
from bench.requests import proxies, traffic
from bench.requests.measure import PROXY_CPU, on_cpu
from bench.sampling import await_idle
from tests.support import builders as b
from tests.support.cluster.layout import NODE_IP
from tests.support.kube.clients import on_node

MINIMAL, FERRULE, QUIET_FERRULE = "Minimal", "Ferrule", "Ferrule, no log or metrics"
_FERRULES = {FERRULE: {}, QUIET_FERRULE: {"accessLogs": [], "metrics": {"requests": False}}}


class Lineup(NamedTuple):
    population: Population
    size: int
    has_ferrule: bool
    peers: list
    cluster: object  # which holds the population. Only the peers need it.
    attempt: Callable  # given a peer, a context that bounds its time and survives its failure

    @property
    def host(self):
        """That of the route which is asked. It has the shape of the others'."""
        return self.population.request(self.size).url.partition("/")[0]

    @property
    def addresses(self):
        """On which the backend must listen. An EndpointSlice cannot name loopback."""
        return ["127.0.0.1", *[NODE_IP] * bool(self.peers)]

    @contextlib.contextmanager
    def serving(self, kinds):
        """Yields a `Proxy` by each name, for these kinds of traffic. The backend must be up."""
        made = traffic.objects(kinds, self.host)
        with contextlib.ExitStack() as stack:
            with on_cpu(PROXY_CPU):
                running = {MINIMAL: stack.enter_context(proxies.minimal(kinds, self.host))}
                others = self.has_ferrule and self.population.objects(self.size)
                for name, settings in _FERRULES.items() if others else ():
                    ferrule = proxies.ferrule(kinds, self.host, others, **settings)
                    running[name] = stack.enter_context(ferrule)
            if self.peers:
                gateway, *rest = b.flattened(on_node(made))
                api.write_all(api.edit, [gateway])
                stack.callback(api.write_all, api.delete, rest)
                api.write_all(api.create, rest)
            for peer in self.peers:
                with self.attempt(peer):
                    running[peer.name] = stack.enter_context(self._configured_by(peer, kinds))
            yield running

    @contextlib.contextmanager
    def _configured_by(self, peer, kinds):
        task = Task(self.population, is_timed=False, asks_auth=traffic.Traffic.AUTH in kinds)
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            command, env = stack.enter_context(peer.prepared(self.cluster, folder, task))
            process = stack.enter_context(proxy.running(command, folder, env))
            await_ready(peer, process)
            peer.finish_starting()
            (folder / "proxy").mkdir()
            bootstrap = peer.bootstrap(self.cluster, folder / "proxy", NODE_IP)
            with on_cpu(PROXY_CPU):
                # Linux shares a core out by session, and the other Envoys each have their own.
                envoy = stack.enter_context(proxy.envoy(bootstrap, start_new_session=True))
            own = proxies.Proxy(envoy.pid, NODE_IP, peer.port_offset, self.host)
            for kind in kinds:
                proxy.await_answer(envoy, partial(own.serves, kind), True)
            peer.stand_down(process)
            await_idle(envoy)
            yield own
