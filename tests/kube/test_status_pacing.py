"""How often a Gateway's status is written while its routes are created."""

import asyncio
import contextlib
import itertools
import time

import pytest

from ferrule.admin import Metrics
from ferrule.kube import status_pacing
from ferrule.kube.access import login_for
from ferrule.kube.api import Api
from ferrule.kube.source import ClusterSource
from ferrule.kube.status import StatusWriter
from ferrule.runtime.reconciler import Reconciler
from ferrule.runtime.store import ObjectStore
from ferrule.translate.base.inputs import Settings
from ferrule.translate.base.placement import reports
from tests.support.builders import GATEWAY_API, gateway, manifest, route, rule
from tests.support.cluster.cluster import PATIENCE
from tests.support.kube.clients import CONTROLLER, service, soon

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def k8s(bare_k8s):
    """With no controller but the test's own."""
    bare_k8s.apply(
        manifest(GATEWAY_API, "GatewayClass", "ferrule", spec={"controllerName": CONTROLLER}),
        service("shop/web", 8000),
    )
    return bare_k8s


class Tenant:
    """Creates a Gateway, and routes for it."""

    def __init__(self, k8s):
        self._k8s, self._routes = k8s, 0
        self._gateway = f"infra/edge-{next(NUMBERS)}"
        k8s.apply(gateway(path=self._gateway))

    def add_routes(self, count):
        for number in itertools.islice(NUMBERS, count):
            added = route(f"shop/r{number}", rule("web"), parent=self._gateway)
            url = self._k8s.url_of("httproutes shop/")
            self._k8s.cluster.api.post(url, json=added).raise_for_status()
        self._routes += count

    def await_count(self):
        def counts():
            listeners = self._k8s.status(f"gateways {self._gateway}").get("listeners", ())
            return [listener["attachedRoutes"] for listener in listeners]

        soon(lambda: counts() == [self._routes])


class StatusSink(StatusWriter):
    def publish(self, commit):
        self.take(commit.changes[reports])


def with_controller(k8s, scenario):
    async def run():
        async with (
            asyncio.timeout(PATIENCE),
            Api(login_for(str(k8s.cluster.kubeconfig), None)) as api,
            asyncio.TaskGroup() as group,
        ):
            writer, store = StatusSink(api, CONTROLLER), ObjectStore(Settings(in_cluster=True))
            source = ClusterSource(api, store, on_object=writer.see)
            reconciler = Reconciler(source, [writer], Metrics())
            work = source.watch(reconciler.wake, reconciler.commit_lock), reconciler.run()
            tasks = [*map(group.create_task, work)]
            await reconciler.catch_up()
            tasks.append(group.create_task(writer.run()))
            result = await asyncio.to_thread(scenario)
            for task in tasks:
                task.cancel()
            return result

    return asyncio.run(run())


@contextlib.contextmanager
def counting_writes(k8s):
    before, counts = k8s.cluster.writes(), {}
    yield counts
    counts |= k8s.cluster.writes() - before


def test_a_burst_takes_one_write_for_each_pause_and_one_for_each_route(k8s):
    def burst():
        tenant = Tenant(k8s)
        tenant.await_count()
        with counting_writes(k8s) as writes:
            began = time.monotonic()
            tenant.add_routes(100)
            tenant.await_count()
            pauses = (time.monotonic() - began) / status_pacing.PAUSE_SECONDS
            soon(lambda: all("status" in each for each in k8s.get("httproutes shop/")["items"]))
        return writes, pauses

    writes, pauses = with_controller(k8s, burst)
    assert 1 <= writes["gateways"] <= 1 + pauses
    assert writes["httproutes"] == 100 + 100  # to create each, and for its status


def test_a_client_that_awaits_each_count_is_spared_the_pauses(k8s, monkeypatch):
    monkeypatch.setattr(status_pacing, "PAUSE_SECONDS", 3)

    def one_by_one():
        tenant = Tenant(k8s)
        tenant.await_count()
        tenant.add_routes(1)
        tenant.await_count()
        monkeypatch.setattr(status_pacing, "PAUSE_SECONDS", 10 * PATIENCE)
        with counting_writes(k8s) as writes:
            for _ in range(status_pacing.UNPAUSED_WRITES):
                tenant.add_routes(1)
                tenant.await_count()
        return writes["gateways"]

    assert with_controller(k8s, one_by_one) == status_pacing.UNPAUSED_WRITES


def test_the_pause_is_back_once_changes_overtake_the_writes(monkeypatch):
    monkeypatch.setattr(status_pacing, "PAUSE_SECONDS", PATIENCE)
    pacer, paused = status_pacing.Pacer(), []
    for changes in (1, 1, 1, 2, 5):
        for _ in range(changes):
            pacer.note_change("edge")
        pacer.note_write("edge")
        paused.append(pacer.delay("edge") > 0)
    assert paused == [True, False, False, True, True]
