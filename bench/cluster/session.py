"""One controller and its Envoys, running among a population."""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from bench.cluster import api, proxy
from bench.cluster.backends import FIRST
from bench.controllers.base import Task, await_ready
from bench.sampling import await_idle


class Session:
    def __init__(self, cluster, controller, population, size):
        self.cluster, self.controller = cluster, controller
        self.population, self.size = population, size
        self.new_numbers = itertools.count(size)
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        api.write_all(api.edit, [self.controller.gateway])
        with contextlib.ExitStack() as on_error:
            on_error.push(self)
            self.start()
            on_error.pop_all()
        return self

    def __exit__(self, *error):
        return self._stack.__exit__(*error)

    def start(self):
        """Ends what runs and starts again. Returns the seconds to ready, and to the first 200."""
        self._stack.close()
        self.envoys, self.clients = [], []
        self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        prepared = self.controller.prepared(self.cluster, self._folder, Task(self.population))
        command, env = self._stack.enter_context(prepared)
        started = time.perf_counter()
        self.process = self._stack.enter_context(proxy.running(command, self._folder, env))
        await_ready(self.controller, self.process)
        ready = time.perf_counter() - started
        self.controller.finish_starting()
        self.await_idle()
        # Timed apart, or the figure would be Envoy's random wait between tries to connect.
        return ready, ready + self.add_proxy()

    def add_proxy(self):
        """Returns the seconds from the start of its Envoy to a 200 for the last route."""
        envoy, client, seconds = self._stack.enter_context(self.another_proxy())
        self.envoys.append(envoy)
        self.clients.append(client)
        return seconds

    @contextlib.contextmanager
    def another_proxy(self, *flags):
        """Yields its Envoy, a client, and the seconds that it took to serve the last route."""
        with (
            proxy.pod_network(len(self.envoys)) as (network, address),
            tempfile.TemporaryDirectory(prefix="proxy-", dir=self._folder) as folder,
            contextlib.closing(proxy.ProxyClient(address, self.controller.port_offset)) as client,
        ):
            bootstrap = self.controller.bootstrap(self.cluster, Path(folder), address)
            last = self.population.request(self.size - 1)
            started = time.perf_counter()
            with proxy.envoy(bootstrap, *flags, network=network) as envoy:
                proxy.await_answer(envoy, lambda: client.outcome(last), FIRST)
                yield envoy, client, time.perf_counter() - started

    def await_idle(self):
        await_idle(self.process, *self.envoys)
