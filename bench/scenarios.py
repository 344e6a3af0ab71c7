"""Every scenario by name. docs/performance.md says what each does."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bench import folder
from bench.cluster import attachment, changes, churn, footprint, populations, timing
from bench.cluster.populations import ROUTES, Population

_BOTH_ENDS = (100, 5000)
_LARGE = (5000,)


class Scenario(NamedTuple):
    """`measure` yields figures. It takes a session, or with no population a size, and a budget."""

    measure: Callable
    sizes: tuple = _BOTH_ENDS
    population: Population | None = ROUTES
    suits_istiod: bool = True


def _timed(make=None, patience=1, **options):
    def measure(session, budget):
        yield timing.in_rounds(session, budget.longer(patience), make, **options)

    return measure


def _all_of(*measures):
    return lambda session, budget: (each for m in measures for each in m(session, budget))


def _with_proxies(count):
    def measure(session, budget):
        while len(session.envoys) < count:
            session.add_proxy()
        yield from _ADDITIONS(session, budget)

    return Scenario(measure, (500,))


def _long_churn(session, budget):
    return churn.measure(session, budget.longer(3))


_ADDITIONS = _all_of(_timed(), footprint.memory)

# Scenarios of one population and size share a session, in this order.
SCENARIOS = {
    "create": Scenario(_timed(patience=3), (100, 1000, 2500, 5000)),
    "memory": Scenario(footprint.memory, (100, 1000, 2500, 5000)),
    "churn": Scenario(_long_churn, _LARGE),
    "attached-routes": Scenario(attachment.measure, _LARGE),
    "endpoint": Scenario(_timed(changes.endpoint)),
    "tls-policy": Scenario(_timed(changes.tls_policy)),
    "auth-policy": Scenario(_timed(changes.guard), suits_istiod=False),
    "certificate": Scenario(_timed(changes.certificate)),
    "deletion": Scenario(_timed(changes.deletion)),
    "wildcard": Scenario(_timed(changes.wildcard), _LARGE),
    "wildcard-over-all": Scenario(_timed(changes.wildcard_over_all, a_round=5), _LARGE),
    "long-run": Scenario(footprint.long_run, _LARGE),
    "cold-start": Scenario(footprint.cold_start),
    **{f"proxies-{count}": _with_proxies(count) for count in (1, 10, 50)},
    "one-hostname": Scenario(_ADDITIONS, _LARGE, populations.ONE_HOSTNAME),
    "one-prefix": Scenario(_ADDITIONS, _LARGE, populations.ONE_PREFIX),
    "hostnames": Scenario(_ADDITIONS, _LARGE, populations.PATTERNED_HOSTS),
    "guards": Scenario(_ADDITIONS, _LARGE, populations.GUARDED, suits_istiod=False),
    "ingress": Scenario(_ADDITIONS, _LARGE, populations.INGRESSES),
    "httpproxy": Scenario(_ADDITIONS, _LARGE, populations.HTTP_PROXIES, suits_istiod=False),
    "tls-host": Scenario(_ADDITIONS, (2000,), populations.TLS_HOSTS),
    "listener-sets": Scenario(
        _all_of(_timed(a_round=5), footprint.memory, footprint.cold_start),
        (250, 2500),
        populations.LISTENER_SETS,
    ),
    "run": Scenario(folder.run, population=None),
    "run-one-file": Scenario(partial(folder.run, one_file=True), population=None),
    "check": Scenario(folder.check, population=None),
    "start-up": Scenario(folder.start_up, (None,), population=None),
}
