"""Every configuration under every kind of traffic."""

import contextlib
from functools import partial

from bench.requests import handwritten, istio, proxies
from bench.requests.measure import LOAD_CPU, PROXY_CPU, measure, on_cpu
from bench.requests.scenarios import Scenario
from tests.cluster.layout import NODE_IP

_STARTERS = {
    "Minimal": proxies.minimal,
    "Ferrule": proxies.ferrule,
    "Ferrule, no access log": partial(proxies.ferrule, logs=False),
}


def _crowded(neighbours):
    name = f"Ferrule, {neighbours:,} routes on the host"
    return {name: partial(proxies.ferrule, neighbours=neighbours)} if neighbours else {}


def _under(scenario, starters, rounds):
    with contextlib.ExitStack() as stack:
        with on_cpu(PROXY_CPU):
            running = {name: stack.enter_context(it(scenario)) for name, it in starters.items()}
        return measure(running, scenario, rounds)


def compare(rounds, istiod, neighbours=0):
    """Yields a configuration, a kind of traffic, microseconds a request, and the ratio to Minimal.

    `istiod` is its binary, or `None`. With `neighbours`, plain traffic also meets a crowded host.
    """
    starters, addresses = dict(_STARTERS), ["127.0.0.1"]
    with contextlib.ExitStack() as stack:
        if istiod:
            starters["istiod"] = stack.enter_context(istio.cluster(istiod))
            addresses.append(NODE_IP)
        with on_cpu(LOAD_CPU):
            stack.enter_context(proxies.envoy(handwritten.servers(addresses)))
        for scenario in Scenario:
            more = _crowded(neighbours) if scenario is Scenario.PLAIN else {}
            for name, (cost, ratio) in _under(scenario, starters | more, rounds).items():
                yield name, scenario.value, cost, ratio
