"""One `ferrule run` under one workload, and the figures taken from it."""

import itertools
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

from bench.workload import Workload, hostname
from tests.support.running import Ferrule
from tests.support.waiting import eventually

ADDITIONS_A_ROUND = 25  # so that 100 routes stay near 100
_POLL_SECONDS = 0.0002


class Figures(NamedTuple):
    median_ms: float
    p99_ms: float
    cpu_ms: float
    memory_mb: float
    cold_start_s: float
    check_s: float


def until_served(client, host):
    deadline = time.monotonic() + 30
    while (status := client.ask(host).status) != 200:
        assert status == 404, f"{host} answered {status} on its way up"
        assert time.monotonic() < deadline, f"{host} was never served"
        time.sleep(_POLL_SECONDS)


def _timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def _add_routes(ferrule, workload, numbers, rounds):
    """Returns the seconds from save to 200 for each addition, and the CPU seconds for all."""
    process, client = psutil.Process(ferrule.process.pid), ferrule.client()
    seconds, cpu = [], 0.0
    for _ in range(rounds):
        saves = {
            hostname(n): workload.prepare(n) for n in itertools.islice(numbers, ADDITIONS_A_ROUND)
        }
        cpu -= cpu_seconds(process)
        for host, save in saves.items():
            started = time.perf_counter()
            save()
            until_served(client, host)
            seconds.append(time.perf_counter() - started)
        cpu += cpu_seconds(process)
        workload.reset()
        for host in saves:
            ferrule.comes_to(404, host)
    return seconds, cpu


def measure(folder, layout, routes, backend_port, rounds):
    workload = Workload(folder, layout, routes, backend_port)
    check = [sys.executable, "-m", "ferrule", "check", folder]
    check_seconds = _timed(lambda: subprocess.run(check, check=True, stdout=subprocess.DEVNULL))

    ferrule = Ferrule(folder)
    try:
        started = time.perf_counter()
        ferrule.start(output="text", ready=False, quiet=True)
        eventually(lambda: ferrule.outcome(hostname(routes - 1)) == "bench", seconds=120)
        cold_start = time.perf_counter() - started
        eventually(ferrule.is_ready)
        numbers = itertools.count(routes)
        _add_routes(ferrule, workload, numbers, rounds=1)  # to warm up
        seconds, cpu = _add_routes(ferrule, workload, numbers, rounds)
        memory = psutil.Process(ferrule.process.pid).memory_info().rss
    finally:
        ferrule.stop()
    return Figures(
        median_ms=statistics.median(seconds) * 1e3,
        p99_ms=statistics.quantiles(seconds, n=100)[-1] * 1e3,
        cpu_ms=cpu / len(seconds) * 1e3,
        memory_mb=memory / 1e6,
        cold_start_s=cold_start,
        check_s=check_seconds,
    )
