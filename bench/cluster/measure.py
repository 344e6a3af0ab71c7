"""One controller and its Envoy among the stage's routes, and the figures taken from them."""

import contextlib
import itertools
import json
import statistics
import tempfile
import time
from pathlib import Path
from subprocess import STDOUT
from typing import NamedTuple

import psutil

from bench.cluster.stage import Writer, added_route
from bench.measure import ADDITIONS_A_ROUND, cpu_seconds, until_served
from bench.workload import hostname
from ferrule.local.proxy import packaged_envoy
from tests.cluster.cluster import PATIENCE
from tests.cluster.layout import NODE_IP
from tests.kube.site import soon
from tests.support.running import Client

# The first waits alone for every other route's status, which may outlast an idle connection.
WARM_UP_ROUNDS = (1, 4)
_IDLE_SECONDS, _IDLE_PERCENT = 0.3, 5
_PAUSE_SECONDS = 0.01  # in which a controller hears of its own status write


class Figures(NamedTuple):
    median_ms: float
    p99_ms: float
    delivery_ms: float
    cpu_ms: float
    memory_mib: float
    ready_s: float
    cold_start_s: float


class _Addition(NamedTuple):
    """Seconds from sending the create."""

    delivered: float
    served: float


@contextlib.contextmanager
def _running(command, folder, env=None):
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=STDOUT)
        try:
            yield process
        except Exception as error:
            log.seek(0)
            error.add_note(f"The end of the output of {command[0]}:\n{log.read()[-3000:]}")
            raise
        finally:
            process.terminate()
            process.wait(PATIENCE)


def _envoy(bootstrap):
    flags = ("--disable-hot-restart", "--log-level", "warn")
    return _running((packaged_envoy(), "--config-path", bootstrap, *flags), bootstrap.parent)


def _await_200(process, address, port, url, meanwhile):
    def answers():
        assert process.poll() is None, "it ended"
        with contextlib.suppress(OSError), contextlib.closing(Client(address, port)) as client:
            status = client.ask(url).status
            assert status in (200, meanwhile), f"{url} answered {status} on its way up"
            return status == 200

    soon(answers)


def _await_ready(controller, process):
    port, path = controller.readiness
    _await_200(process, "127.0.0.1", port, f"localhost{path}", meanwhile=503)


def _await_routes(stage, envoy):
    _await_200(envoy, NODE_IP, 80, hostname(stage.routes - 1), meanwhile=404)


def _await_idle(*processes):
    def are_idle():
        before = sum(map(cpu_seconds, processes))
        time.sleep(_IDLE_SECONDS)
        return sum(map(cpu_seconds, processes)) - before < _IDLE_SECONDS * _IDLE_PERCENT / 100

    soon(are_idle)


def _is_accepted(line):
    parents = json.loads(line)["object"].get("status", {}).get("parents", ())
    conditions = (each for parent in parents for each in parent["conditions"])
    return any((each["type"], each["status"]) == ("Accepted", "True") for each in conditions)


def _add(number, writer, events, client):
    route, host = added_route(number), hostname(number)
    assert client.ask(host).status == 404, f"{host} was served before it had a route"
    started = time.perf_counter()
    writer.send_create(route)
    next(line for line in events if line.startswith('{"type":"ADDED"'))
    delivered = time.perf_counter()
    until_served(client, host)
    served = time.perf_counter()
    writer.confirm()
    next(filter(_is_accepted, events))
    time.sleep(_PAUSE_SECONDS)
    return _Addition(delivered - started, served - started)


def _round(stage, process, envoy, numbers):
    """Adds routes and takes them away again. Returns the additions, and their CPU seconds."""
    with (
        contextlib.closing(Writer()) as writer,
        contextlib.closing(Client(NODE_IP, 80)) as client,
        stage.watching_added() as events,
    ):
        before = cpu_seconds(process)
        additions = [_add(number, writer, events, client) for number in numbers]
        _await_idle(process, envoy)
        cpu = cpu_seconds(process) - before
        for number in numbers:
            stage.remove(number)
    with contextlib.closing(Client(NODE_IP, 80)) as client:
        soon(lambda: client.ask(hostname(numbers[-1])).status == 404)
    _await_idle(process, envoy)
    return additions, cpu


def measure(stage, controller, rounds):
    numbers = itertools.count(stage.routes)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = controller.prepare(stage, folder)
        with _running(controller.command, folder, env) as process:
            _await_ready(controller, process)
            controller.finish_starting(stage)
            bootstrap = controller.bootstrap(stage, folder)
            with _envoy(bootstrap) as envoy:
                _await_routes(stage, envoy)
                results = [
                    _round(stage, process, envoy, list(itertools.islice(numbers, size)))
                    for size in (*WARM_UP_ROUNDS, *[ADDITIONS_A_ROUND] * rounds)
                ][-rounds:]
                memory = process.memory_info().rss

        started = time.perf_counter()
        with _running(controller.command, folder, env) as process:
            _await_ready(controller, process)
            ready = time.perf_counter() - started
            controller.finish_starting(stage)
            _await_idle(process)
            # Timed apart, or the figure would be Envoy's random wait between tries to connect.
            started = time.perf_counter()
            with _envoy(bootstrap) as envoy:
                _await_routes(stage, envoy)
                cold_start = ready + time.perf_counter() - started

    delivered, served = zip(*(each for additions, _ in results for each in additions), strict=True)
    return Figures(
        median_ms=statistics.median(served) * 1e3,
        p99_ms=statistics.quantiles(served, n=100, method="inclusive")[-1] * 1e3,
        delivery_ms=statistics.median(delivered) * 1e3,
        cpu_ms=sum(cpu for _, cpu in results) / len(served) * 1e3,
        memory_mib=memory / 2**20,
        ready_s=ready,
        cold_start_s=cold_start,
    )
