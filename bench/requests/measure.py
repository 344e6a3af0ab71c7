"""Envoy's CPU time a request, for several proxies that take short turns under one load."""

import contextlib
import os
import random
import statistics
import subprocess
from functools import partial

from bench.requests.traffic import PATH, Traffic
from bench.sampling import cpu_seconds
from tests.support.kube.clients import soon

CONNECTIONS, REQUESTS_A_TURN = 16, 1280
_CPUS = sorted(os.sched_getaffinity(0))
PROXY_CPU, LOAD_CPU = _CPUS[-1], _CPUS[0]


@contextlib.contextmanager
def on_cpu(cpu):
    """What starts within stays on that CPU. Envoy then has one worker."""
    os.sched_setaffinity(0, [cpu])
    try:
        yield
    finally:
        os.sched_setaffinity(0, _CPUS)


def h2load(proxy, traffic, *flags, path=PATH):
    """Returns its report."""
    command = (
        *("h2load", f"--clients={CONNECTIONS}", *flags),
        *(f"--header={name}: {value}" for name, value in proxy.headers.items()),
        f"--connect-to={proxy.address}:{proxy.port(traffic)}",
        f"{'https' if traffic is Traffic.TLS else 'http'}://{proxy.host}{path}",
    )
    with on_cpu(LOAD_CPU):
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


def _is_served(proxy, traffic, requests):
    report = h2load(proxy, traffic, "--h1", f"--requests={requests}")
    return f"status codes: {requests} 2xx" in report


def _turn(name, proxy, traffic):
    before = cpu_seconds(proxy)
    assert _is_served(proxy, traffic, REQUESTS_A_TURN), f"{name} failed requests"
    return (cpu_seconds(proxy) - before) / REQUESTS_A_TURN


def measure(proxies, traffic, rounds):
    """By name: the median seconds, and the median of each round's ratio to the first proxy."""
    for proxy in proxies.values():
        soon(partial(proxy.serves, traffic))
        soon(partial(_is_served, proxy, traffic, CONNECTIONS * 10))
    costs = {name: [] for name in proxies}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(proxies), len(proxies)):
            costs[name].append(_turn(name, proxies[name], traffic))
    base, *_ = costs.values()
    return {
        name: (statistics.median(own), statistics.median(map(float.__truediv__, own, base)))
        for name, own in costs.items()
    }
