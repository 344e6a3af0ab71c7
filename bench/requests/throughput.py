"""The most requests that one core serves, and their latency at a fixed rate, with nginx beside."""

import contextlib
import random
import re
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench import results
from bench.requests import nginx
from bench.requests.measure import CONNECTIONS, LOAD_CPU, h2load, on_cpu
from bench.requests.traffic import PATH, Traffic
from bench.sampling import cpu_seconds
from tests.support.kube.clients import soon

_MOST_ROUNDS = 5
_PACED_SECONDS = 0.6
_SECONDS_IN = {"s": 1, "ms": 1e-3, "us": 1e-6}


class _Load(NamedTuple):
    name: str
    traffic: Traffic
    requests: int  # a turn, flat out. Given a duration, h2load may hang when connections close.
    rate: int  # requests a second, well below what any of the proxies can serve
    flags: tuple
    path: str = PATH


_NEW_CONNECTIONS = _Load(
    "New TLS connections", Traffic.TLS, 480, 160, ("--h1", "--header=connection: close")
)
_LOADS = (
    _Load("HTTP/1.1", Traffic.PLAIN, 6400, 1600, ("--h1",)),
    _Load("HTTP/2", Traffic.TLS, 6400, 1600, ("--npn-list=h2", "--max-concurrent-streams=4")),
    _NEW_CONNECTIONS,
    _Load("1 MiB bodies", Traffic.PLAIN, 320, 160, ("--h1",), nginx.LARGE_PATH),
)


def _send(proxy, load, requests, *flags):
    """Returns the seconds that it took."""
    flags = (*load.flags, f"--requests={requests}", *flags)
    report = h2load(proxy, load.traffic, *flags, path=load.path)
    assert f"status codes: {requests} 2xx" in report, report
    number, unit = re.search(r"finished in ([\d.]+)(\w+)", report).groups()
    return float(number) * _SECONDS_IN[unit]


def _flat_out(proxy, load):
    """Requests a second, and the share of its core that the proxy used for them."""
    before = cpu_seconds(proxy)
    seconds = _send(proxy, load, load.requests)
    return load.requests / seconds, (cpu_seconds(proxy) - before) / seconds


def _paced(proxy, load):
    """The seconds that each request took."""
    requests = round(load.rate * _PACED_SECONDS)
    if load is _NEW_CONNECTIONS:
        return list(_paced_connections(proxy, load.rate, requests))
    with tempfile.NamedTemporaryFile("r") as log:
        _send(proxy, load, requests, f"--rps={load.rate / CONNECTIONS}", f"--log-file={log.name}")
        return [int(line.split("\t")[2]) / 1e6 for line in log]


def _paced_connections(proxy, rate, requests):
    """Each is timed from when it was due. h2load's log would leave the handshake out."""
    with on_cpu(LOAD_CPU):
        started = time.perf_counter()
        for due in (started + number / rate for number in range(requests)):
            time.sleep(max(0, due - time.perf_counter()))
            assert proxy.status(Traffic.TLS) == 200
            yield time.perf_counter() - due


def _compare(running, load, rounds):
    turns = {name: [] for name in running}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(running), len(running)):
            turns[name].append((*_flat_out(running[name], load), _paced(running[name], load)))
    for name, own in turns.items():
        rates, shares, latencies = zip(*own, strict=True)
        medians, p99s = zip(*map(results.median_and_p99, latencies), strict=True)
        rate, share, median, p99 = map(statistics.median, (rates, shares, medians, p99s))
        yield name, results.Throughput(load.name, rate, share, load.rate, median, p99)


def measure(lineup, budget):
    kinds = [Traffic.PLAIN, Traffic.TLS]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(nginx.backend(folder / "backend", lineup.addresses))
        running = stack.enter_context(lineup.serving(kinds))
        running[nginx.NAME] = stack.enter_context(nginx.proxy(folder / "proxy", lineup.host))
        for proxy in running.values():
            for kind in kinds:
                soon(partial(proxy.serves, kind))
        for load in _LOADS:
            yield from _compare(running, load, min(_MOST_ROUNDS, budget.samples))
