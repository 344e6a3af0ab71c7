"""Every scenario by name. docs/performance.md says what each does."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bench import folder, page, sharing, worst_object
from bench.cluster import (
    attachment,
    changes,
    churn,
    footprint,
    policy_edits,
    populations,
    timing,
    workers,
)
from bench.cluster.populations import ROUTES, Population
from bench.controllers.contour import Contour
from bench.controllers.envoy_gateway import EnvoyGateway
from bench.controllers.ferrule import Ferrule
from bench.controllers.istiod import Istiod
from bench.requests import compare, metrics, throughput

PEERS = Istiod.name, EnvoyGateway.name, Contour.name
_BUT_CONTOUR = Istiod.name, EnvoyGateway.name
_BOTH_ENDS = (100, 5000)
_MIDDLING, _LARGE = (1000,), (5000,)
_CURVE = (100, 1000, 2500, 5000)
_NO_SIZE = (None,)


class Scenario(NamedTuple):
    """With a population, `measure` takes a session and a budget, and yields figures.

    With none it takes a size in place of the session, and yields whose figures they are too.
    So does one that is side by side, which takes a `Lineup`.
    """

    measure: Callable
    sizes: tuple = _BOTH_ENDS
    population: Population | None = ROUTES
    peers: tuple = PEERS  # those that have the feature
    too_slow_for_peers: tuple = ()  # sizes that they are given only on request
    is_side_by_side: bool = False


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


def _from_a_folder(measure, sizes=_BOTH_ENDS):
    return Scenario(lambda size, budget: [(Ferrule.name, measure(size, budget))], sizes, None)


def _of_sharing(measure, usual_size):
    def rows(size, *_):
        return ((Ferrule.name, figures) for figures in measure(size))

    return Scenario(rows, (usual_size, 10 * usual_size), None)


def _page(size, *_):
    return ((Ferrule.name, figures) for figures in page.measure(size))


def _side_by_side(measure, sizes, population=ROUTES):
    return Scenario(measure, sizes, population, is_side_by_side=True)


def _certificates(session, budget):
    hosts = session.controller.in_place_of(populations.TLS_HOSTS)
    return _timed(partial(changes.certificate, hosts))(session, budget)


def _long_churn(session, budget):
    return churn.measure(session, budget.longer(3))


_ADDITIONS = _all_of(_timed(), footprint.memory)

# Scenarios of one population and size share a session, in this order.
SCENARIOS = {
    "create": Scenario(_timed(patience=3), _CURVE),
    "memory": Scenario(footprint.memory, _CURVE),
    "churn": Scenario(_long_churn, _LARGE),
    "attached-routes": Scenario(attachment.measure, _LARGE),
    "burst": Scenario(attachment.burst, _LARGE),
    "endpoint": Scenario(_timed(changes.endpoint)),
    "tls-policy": Scenario(_timed(changes.tls_policy), peers=_BUT_CONTOUR),
    "auth-policy": Scenario(_timed(changes.guard), peers=()),
    "policy-edit": Scenario(policy_edits.measure, (500, 5000), peers=()),
    "certificate": Scenario(_certificates),
    "deletion": Scenario(_timed(changes.deletion)),
    "wildcard": Scenario(_timed(changes.wildcard), _LARGE),
    "wildcard-over-all": Scenario(_timed(changes.wildcard_over_all, a_round=5), _LARGE),
    "workers": Scenario(workers.measure, (100,)),
    "long-run": Scenario(footprint.long_run, _LARGE),
    "cold-start": Scenario(footprint.cold_start),
    **{f"proxies-{count}": _with_proxies(count) for count in (1, 10, 50)},
    "shared-prefix": Scenario(_ADDITIONS, _LARGE, populations.SHARED_PREFIX),
    "one-hostname": Scenario(_ADDITIONS, _LARGE, populations.ONE_HOSTNAME),
    "one-prefix": Scenario(_ADDITIONS, _MIDDLING, populations.ONE_PREFIX),
    "hostnames": Scenario(_ADDITIONS, _MIDDLING, populations.PATTERNED_HOSTS),
    "guards": Scenario(_ADDITIONS, _MIDDLING, populations.GUARDED, peers=()),
    "ingress": Scenario(_ADDITIONS, _MIDDLING, populations.INGRESSES, (Istiod.name, Contour.name)),
    "httpproxy": Scenario(_ADDITIONS, _MIDDLING, populations.HTTP_PROXIES, (Contour.name,)),
    "tls-host": Scenario(
        _ADDITIONS, (1000, 2000), populations.TLS_HOSTS, too_slow_for_peers=(1000, 2000)
    ),
    "listener-sets": Scenario(
        _all_of(_timed(a_round=5), footprint.memory, footprint.cold_start),
        (250, 2500),
        populations.LISTENER_SETS,
        _BUT_CONTOUR,
        too_slow_for_peers=(2500,),
    ),
    "run": _from_a_folder(folder.run),
    "run-one-file": _from_a_folder(partial(folder.run, one_file=True)),
    "run-memory": _from_a_folder(folder.memory, (5000, 50_000)),
    "check": _from_a_folder(folder.check),
    "migrate": _from_a_folder(folder.migrate),
    "migrate-all": _from_a_folder(partial(folder.migrate, own_ports=True)),
    "start-up": _from_a_folder(folder.start_up, _NO_SIZE),
    "page": Scenario(_page, _LARGE, population=None),
    "gateway-policy": _of_sharing(sharing.gateway_policy, 500),
    "shared-file": _of_sharing(sharing.shared_file, 200),
    "wide-routes": _of_sharing(sharing.wide_routes, 100),
    "worst-object": _of_sharing(worst_object.measure, 100),
    "requests": _side_by_side(compare.every_traffic, (10, 500, 5000)),
    "requests-shared-prefix": _side_by_side(compare.plain, _LARGE, populations.SHARED_PREFIX),
    "crowded-host": _side_by_side(compare.plain, _LARGE, populations.ONE_HOSTNAME),
    "throughput": _side_by_side(throughput.measure, (500,)),
    "auth-methods": Scenario(compare.by_auth_method, _NO_SIZE, population=None),
    "metrics-cpu": Scenario(metrics.cpu, _NO_SIZE, population=None),
    "metrics-memory": Scenario(metrics.memory, _LARGE, population=None),
}
