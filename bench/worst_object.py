"""What the costliest single objects that a tenant could write do to the other tenants."""

import contextlib
import io
import json
import re
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import psutil

from bench import results
from bench.sampling import PATIENCE, answers_before, await_idle, cpu_seconds, seconds_of
from ferrule.local.folder import WEAKENING_DELAY
from tests.support import builders as b
from tests.support import greedy
from tests.support.apis import FRONT, open_site
from tests.support.httpproxy.builders import front
from tests.support.running import Ferrule
from tests.support.servers import Backend
from tests.support.waiting import eventually

_HEAD_START = 0.03  # for `run` to notice a file. It would hold back two that were saved together
_CHANGES = 4


@contextlib.contextmanager
def _health_checks(ferrule):
    """Yields a list that gains the seconds of each check."""
    seconds, is_done = [], threading.Event()

    def check():
        while not is_done.wait(0.005):
            seconds.append(seconds_of(lambda: ferrule.admin("/healthz")))

    checker = threading.Thread(target=check)
    checker.start()
    try:
        yield seconds
    finally:
        is_done.set()
        checker.join()


def _neighbours_delays(ferrule, due):
    """Another tenant adds routes in files of its own, one after the other.

    The first is timed from when the costly object is due, so its head start hides nothing. The
    others meet whatever work the first may have overtaken.
    """
    time.sleep(max(0, due + _HEAD_START - time.perf_counter()))
    for name in (f"neighbour-{number}" for number in range(_CHANGES)):
        # `run` would hold a route for `/`, which takes requests from a guarded hostless route.
        route = b.route(
            f"shop/{name}", b.rule("app", match="/own"), host=f"{name}.test", parent=FRONT
        )
        ferrule.save(file=f"{name}.json", text=json.dumps(route))
        answers_before("bench", partial(ferrule.outcome, f"{name}.test/own"), 0.005)
        yield time.perf_counter() - due
        due = time.perf_counter()


def _one_object(hosts, name, objects):
    with contextlib.ExitStack() as stack:
        backend = Backend("bench")
        stack.callback(backend.stop)
        ferrule = Ferrule(Path(stack.enter_context(tempfile.TemporaryDirectory())), strict=False)
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # `stop` prints the log
        stack.callback(ferrule.stop)
        services = (b.service(f"{each}/app", backend.port) for each in ("shop", "greedy"))
        sites = (open_site("route", f"shop/app-{number}") for number in range(hosts))
        ferrule.save(front(), [*services], [*sites])
        ferrule.start(ready=False)
        eventually(ferrule.is_ready, PATIENCE)
        processes = psutil.Process(ferrule.process.pid), *ferrule.envoys()
        await_idle(*processes)
        before = [process.memory_info().rss for process in processes]
        objects = [*b.flattened([objects])]
        # `run` holds a new AuthPolicy on purpose, since it may replace a stricter one.
        hold = WEAKENING_DELAY if any(each["kind"] == "AuthPolicy" for each in objects) else 0
        text = json.dumps(objects)

        with _health_checks(ferrule) as checks:
            started, cpu = time.perf_counter(), cpu_seconds(processes[0])
            ferrule.save(file="greedy.json", text=text)
            delay = max(_neighbours_delays(ferrule, started + hold))
            cpu = cpu_seconds(processes[0]) - cpu
        await_idle(*processes)
        added = (each.memory_info().rss - was for each, was in zip(processes, before, strict=True))
        quota = re.search(r"`quotas\.(\w+)`", ferrule.output)
        return results.WorstObject(name, quota[1] if quota else "", *added, cpu, delay, max(checks))


def measure(hosts):
    return (_one_object(hosts, name, make()) for name, make in greedy.SHAPES.items())
