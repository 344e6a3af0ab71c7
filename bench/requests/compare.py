"""Envoy's CPU a request under each configuration, side by side."""

import contextlib

from bench import results
from bench.requests import auth_methods, proxies
from bench.requests.measure import PROXY_CPU, measure, on_cpu
from bench.requests.traffic import Traffic

_MOST_ROUNDS = 30


def _compare(lineup, budget, kinds):
    with proxies.servers(lineup.addresses), lineup.serving(kinds) as running:
        for traffic in kinds:
            costs = measure(running, traffic, min(_MOST_ROUNDS, budget.samples))
            for name, (cost, ratio) in costs.items():
                yield name, results.Requests(traffic.value, cost, ratio)


def plain(lineup, budget):
    return _compare(lineup, budget, [Traffic.PLAIN])


def every_traffic(lineup, budget):
    """Auth comes apart, since a peer puts its filter in the way of every request."""
    yield from _compare(lineup, budget, [Traffic.PLAIN, Traffic.TLS])
    yield from _compare(lineup, budget, [Traffic.AUTH])


def by_auth_method(_, budget):
    with proxies.servers(), contextlib.ExitStack() as stack:
        with on_cpu(PROXY_CPU):
            routes = stack.enter_context(auth_methods.routes())
        costs = measure(routes, Traffic.PLAIN, min(_MOST_ROUNDS, budget.samples))
    for method, (cost, ratio) in costs.items():
        yield "Ferrule", results.AuthMethods(method, cost, ratio)
