"""How the reconciler shares its event loop. These count the loop's turns, and time nothing."""

import asyncio
import contextlib
import threading
from unittest.mock import Mock

import pytest

from ferrule import discovery, xds_cache
from ferrule.admin import Metrics
from ferrule.envoy import shards
from ferrule.envoy.resource import XdsType
from ferrule.incremental import Changes, PipelineError, World
from ferrule.runtime import reconciler, worker
from ferrule.runtime.store import ObjectStore
from ferrule.runtime.xds_sink import SERVING, XdsSink
from ferrule.translate.base import inputs
from ferrule.translate.base.placement import reports
from ferrule.translate.policies.oidc import Provider
from ferrule.translate.routes import index
from ferrule.xds.ledger import AckState
from tests.support.auth.builders import secret, site
from tests.support.builders import gateway, service
from tests.support.worlds import batch_of, ref

ISSUER = "https://id.test"
LOGIN = {"issuer": ISSUER, "clientID": "shop", "clientSecretRef": {"name": "client"}}
MANY = [site(f"r{number}") for number in range(30)]
SHOP = ref("HTTPRoute shop/shop")


class Watched:
    """A source of the test's objects, and a sink that keeps what is published."""

    def __init__(self, *sinks):
        self.store = ObjectStore(inputs.Settings(runs_proxies=True), SERVING)
        self.xds = XdsSink(self.store.world, Metrics())
        self.reconciler = reconciler.Reconciler(self, [self, self.xds, *sinks], Metrics())
        self.published = Changes()
        self._batch = {}

    def apply(self, *objects):
        self._batch |= batch_of(*objects)
        self.reconciler.wake()

    def begin(self):
        batch, self._batch = self._batch, {}
        self.store.put(batch)

    async def between_turns(self):
        pass

    def finish(self):
        return self.store.commit()

    def publish(self, commit):
        self.published.then(commit.changes)

    def problems(self):
        return " ".join(each.message for each in self.published[reports][SHOP].problems)

    def sent(self):
        return b"".join(each.body for each in self.published[xds_cache.resources].values() if each)


@contextlib.asynccontextmanager
async def serving(*sinks, **auth):
    controller = Watched(*sinks)
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        work = controller.reconciler.run(), controller.xds.run(controller.reconciler)
        tasks = [*map(group.create_task, work)]
        client = secret("shop/client", {"client-secret": "hush"})
        controller.apply(gateway(), service("shop/app", 8000), client, site("shop", **auth))
        await controller.reconciler.catch_up()
        yield controller
        for task in tasks:
            task.cancel()


@pytest.fixture(autouse=True)
def _own_collector(monkeypatch):
    monkeypatch.setattr(reconciler, "long_lived", contextlib.nullcontext)


@pytest.fixture(autouse=True)
def _untimed_turns(monkeypatch):
    """A busy machine would end turns early, and let the event loop run within them."""
    monkeypatch.setattr(reconciler, "SECONDS_PER_TURN", 600)
    monkeypatch.setattr(worker, "BLOCK_SECONDS", 600)


@pytest.fixture
def answer(monkeypatch):
    """The provider answers once this is set."""
    may_answer = asyncio.Event()

    async def fetch_provider(inquiry, way):
        await may_answer.wait()
        return Provider(ISSUER, f"{ISSUER}/log-in-here", f"{ISSUER}/token", f"{ISSUER}/keys")

    monkeypatch.setattr(discovery, "fetch_provider", fetch_provider)
    return may_answer


async def most_routes_a_turn(controller, translated, interrupt, has_arrived):
    """Interrupts a long translation after its first route, and sees both through."""
    translated.clear()
    controller.apply(MANY)
    most = 0
    while not (has_arrived() and b"r29.test" in controller.sent()):
        before = len(translated)
        if before == 1:
            interrupt()
        await asyncio.sleep(0)
        most = max(most, len(translated) - before)
    return most


def test_a_refusal_waits_for_a_long_translation_which_keeps_to_its_turns(monkeypatch, translated):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
    table = shards.table_name(80, shards.Table(shards.shard_of("shop.test")))
    verdict = AckState(refusals=(((XdsType.ROUTES, table), "no such thing"),))

    async def scenario():
        async with serving() as controller:
            return await most_routes_a_turn(
                controller,
                translated,
                lambda: controller.xds.take_ack_state(ref("Gateway infra/edge"), verdict),
                lambda: "no such thing" in controller.problems(),
            )

    assert asyncio.run(scenario()) == 1


def test_an_oidc_answer_joins_a_long_translation_which_keeps_to_its_turns(
    monkeypatch, translated, answer
):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)

    async def scenario():
        async with serving(oidc=LOGIN) as controller:
            return await most_routes_a_turn(
                controller, translated, answer.set, lambda: b"log-in-here" in controller.sent()
            )

    assert asyncio.run(scenario()) == 1


def test_an_input_that_arrives_within_one_slow_key_is_translated_by_the_worker_too(monkeypatch):
    has_begun, may_end, measure = threading.Event(), threading.Event(), index.measure
    threads = set()

    def slowly(world, route):
        threads.add(threading.current_thread())
        has_begun.set()
        assert may_end.wait(30)
        return measure(world, route)

    async def scenario():
        async with serving() as controller:
            monkeypatch.setattr(worker, "BLOCK_SECONDS", 0)
            monkeypatch.setattr(index, "measure", slowly)
            controller.apply(site("large"))
            await asyncio.to_thread(has_begun.wait, 30)
            controller.store.put(batch_of(site("meanwhile")))
            may_end.set()
            await controller.reconciler.catch_up()
            return controller.sent()

    sent = asyncio.run(scenario())
    assert b"large.test" in sent
    assert b"meanwhile.test" in sent
    assert threading.main_thread() not in threads


def test_a_slow_key_that_raises_stop_iteration_does_not_hang_its_caller(monkeypatch):
    """An asyncio future refuses that exception, and would never be done."""
    may_end = threading.Event()

    def work():
        assert may_end.wait(30)
        return next(iter(()))

    async def scenario():
        asyncio.get_running_loop().call_soon(may_end.set)
        async with asyncio.timeout(10):
            await worker.in_worker(work)

    monkeypatch.setattr(worker, "BLOCK_SECONDS", 0)
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(scenario())


def first_build(*objects):
    """Returns the commits of a first build that takes many turns."""
    commits = []

    async def scenario():
        controller = Watched(Mock(publish=commits.append))
        work = controller.reconciler.run(), controller.xds.run(controller.reconciler)
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            tasks = [*map(group.create_task, work)]
            client = secret("shop/client", {"client-secret": "hush"})
            controller.apply(gateway(), service("shop/app", 8000), client, *objects)
            building = group.create_task(controller.xds.first_build(controller.reconciler))
            for _ in range(5000):  # too few turns to sit out any timer
                await asyncio.sleep(0)
            assert building.done()
            for task in tasks:
                task.cancel()

    asyncio.run(scenario())
    return commits


def test_the_first_commit_already_has_the_answer_of_a_prompt_provider(monkeypatch, answer):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
    answer.set()
    first, *_ = first_build(site("shop", oidc=LOGIN))
    served = first.changes[xds_cache.resources].values()
    assert any(b"log-in-here" in each.body for each in served)


def test_the_first_build_ends_without_the_answer_of_a_silent_provider(monkeypatch, answer):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
    first, *_ = first_build(site("shop", oidc=LOGIN))
    (problem,) = first.changes[reports][SHOP].problems
    assert "has not answered yet" in problem.message


def test_a_small_change_is_put_once_and_published_in_the_next_turn(monkeypatch):
    puts, put_batch = [], inputs.put_batch

    async def scenario():
        async with serving() as controller:
            await asyncio.sleep(0)
            monkeypatch.setattr(
                inputs, "put_batch", lambda *given: puts.extend(given[1]) or put_batch(*given)
            )
            controller.apply(site("new"))
            await asyncio.sleep(0)
            return controller.sent()

    assert b"new.test" in asyncio.run(scenario())
    assert puts == [ref("HTTPRoute shop/new")]


def test_the_event_loop_runs_between_two_sinks():
    order = []

    def send(commit):
        asyncio.get_running_loop().call_soon(order.append, "xDS")

    async def scenario():
        async with serving(Mock(publish=send), Mock(publish=lambda _: order.append("status"))):
            return order[:2]

    assert asyncio.run(scenario()) == ["xDS", "status"]


def fail_once(monkeypatch, error):
    """Makes the next turn of a translation raise."""
    advance, errors = World.advance, [error]

    def failing(world, *limits):
        if errors and limits:  # a commit has none
            raise errors.pop()
        return advance(world, *limits)

    monkeypatch.setattr(World, "advance", failing)


async def first_sent():
    async with serving() as controller:
        return controller.sent()


def test_a_pipeline_error_ends_the_reconciler(monkeypatch):
    fail_once(monkeypatch, PipelineError("wrong order"))
    with pytest.raises(BaseExceptionGroup) as raised:
        asyncio.run(first_sent())
    assert raised.group_contains(PipelineError)


def test_an_error_that_does_not_recur_is_logged(monkeypatch, caplog):
    fail_once(monkeypatch, OverflowError("only once"))
    assert b"shop.test" in asyncio.run(first_sent())
    assert "only once" in caplog.text
