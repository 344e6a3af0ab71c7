"""How a cluster's objects reach translation, seen from inside the controller's event loop."""

import asyncio
import contextlib
import threading

import pytest
import trustme

from ferrule import xds_cache
from ferrule.admin import Metrics
from ferrule.core.ref import Ref
from ferrule.kube import source as source_module
from ferrule.kube import watch
from ferrule.kube.access import login_for
from ferrule.kube.api import Api, ApiError
from ferrule.kube.source import ClusterSource
from ferrule.resources.core import Secret
from ferrule.runtime import reconciler
from ferrule.runtime.store import ObjectStore
from ferrule.runtime.xds_sink import SERVING
from ferrule.translate.base.inputs import Settings, table
from ferrule.translate.base.placement import reports
from tests.support.auth.builders import auth_policy
from tests.support.builders import (
    GATEWAY_API,
    ca_bundle,
    gateway,
    listener,
    manifest,
    request_headers,
    route,
    rule,
    tls_policy,
    tls_secret,
    trusting,
)
from tests.support.cluster.cluster import PATIENCE
from tests.support.greedy import long_headers
from tests.support.kube.clients import CONTROLLER, service

ROUTES = 30


@pytest.fixture(scope="module")
def k8s(bare_k8s):
    """With no controller but the test's own."""
    bare_k8s.apply(
        manifest(GATEWAY_API, "GatewayClass", "ferrule", spec={"controllerName": CONTROLLER}),
        gateway(),
        service("shop/web", 8000),
        [route(f"shop/r{number}", rule("web"), host=f"r{number}.test") for number in range(ROUTES)],
    )
    return bare_k8s


class Follower:
    """A sink that queues what it is given."""

    def __init__(self, api):
        store = ObjectStore(Settings(in_cluster=True), SERVING)
        self.on_object = lambda ref: None
        self.source = ClusterSource(api, store, on_object=lambda ref, _: self.on_object(ref))
        self.reconciler = reconciler.Reconciler(self.source, [self], Metrics())
        self.commits = asyncio.Queue()

    def publish(self, commit):
        self.commits.put_nowait(commit)


@contextlib.asynccontextmanager
async def following(k8s):
    """Yields a follower that has made its first build."""
    login = login_for(str(k8s.cluster.kubeconfig), None)
    async with asyncio.timeout(PATIENCE), Api(login) as api, asyncio.TaskGroup() as group:
        follower = Follower(api)
        reconciling = follower.reconciler
        work = follower.source.watch(reconciling.wake, reconciling.commit_lock), reconciling.run()
        tasks = [*map(group.create_task, work)]
        follower.first_build, _ = await follower.commits.get()
        yield follower
        for task in tasks:
            task.cancel()


async def problems_at_the_start(k8s):
    async with following(k8s) as follower:
        return follower.first_build[reports][Ref("HTTPRoute", "shop", "r0")].problems


def test_no_kind_is_listed_from_the_servers_cache(k8s, monkeypatch):
    """It may lag, and a replica would start on a route without its policy."""
    lists, read = [], Api.read

    def noting(api, path, query, *accept):
        lists.append((path.rpartition("/")[2], query.get("resourceVersion")))
        return read(api, path, query, *accept)

    monkeypatch.setattr(Api, "read", noting)
    asyncio.run(problems_at_the_start(k8s))
    assert {"httproutes", "services", "authpolicies"} <= {plural for plural, _ in lists}
    assert {version for _, version in lists} == {None}


def test_routes_translated_page_by_page_come_out_whole_though_a_page_fails(
    k8s, monkeypatch, translated
):
    async def first_build():
        async with following(k8s) as follower:
            return follower.first_build[xds_cache.resources]

    at_once = asyncio.run(first_build())
    translated.clear()
    read, mishaps = Api.read, [ApiError("Not found.", 404)]

    async def haltingly(api, path, query, *accept):
        if path.endswith("/httproutes") and "continue" in query:
            while not translated:  # noqa: ASYNC110
                await asyncio.sleep(0)
            if mishaps:
                raise mishaps.pop()
        return await read(api, path, query, *accept)

    monkeypatch.setattr(Api, "read", haltingly)
    monkeypatch.setattr(watch, "PAGE_SIZE", "2")
    assert asyncio.run(first_build()) == at_once
    assert len(translated) == ROUTES


def test_the_first_build_has_the_routes_that_were_listed_in_the_course_of_a_translation(
    k8s, monkeypatch
):
    read, is_translating, has_routes = Api.read, asyncio.Event(), asyncio.Event()

    async def haltingly(api, path, query, *accept):
        if path.endswith("/httproutes"):
            await is_translating.wait()
        return await read(api, path, query, *accept)

    async def all_listed(watches):
        await watch.all_listed(watches)
        if any(listed.kind == "HTTPRoute" for listed in watches):
            has_routes.set()

    async def until_all_is_listed(source):
        is_translating.set()
        await has_routes.wait()

    monkeypatch.setattr(source_module, "all_listed", all_listed)
    monkeypatch.setattr(Api, "read", haltingly)
    monkeypatch.setattr(ClusterSource, "between_turns", until_all_is_listed)
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
    assert asyncio.run(problems_at_the_start(k8s)) == ()


def test_a_write_of_status_is_no_change_and_a_label_is(k8s):
    async def first_news():
        async with following(k8s) as follower:
            k8s.patch("httproutes shop/r0", {"status": {"parents": []}}, "/status")
            k8s.patch("httproutes shop/r1", {"metadata": {"labels": {"tier": "gold"}}})
            while not (refs := (await follower.commits.get())[1]):
                pass
            return refs

    assert asyncio.run(first_news()) == {Ref("HTTPRoute", "shop", "r1")}


def test_a_change_to_every_route_leaves_turns_to_others_and_comes_out_whole(k8s, monkeypatch):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)

    async def move_the_listener():
        async with following(k8s) as follower:
            k8s.apply(gateway(listener(port=81)))
            turns, commits = 0, follower.commits
            while commits.empty() or not (sent := commits.get_nowait()[0][xds_cache.resources]):
                turns += follower.reconciler.commit_lock.locked()
                await asyncio.sleep(0)
            return turns, b"".join(each.body for each in sent.values() if each)

    turns, sent = asyncio.run(move_the_listener())
    assert turns > ROUTES
    assert all(f"r{number}.test".encode() in sent for number in range(ROUTES))


def test_a_long_translation_waits_for_a_ca_and_so_runs_once(k8s, monkeypatch, translated):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
    monkeypatch.setattr(source_module, "FETCH_SECONDS", PATIENCE)
    monkeypatch.setattr(source_module, "LONG_TO_LIST", ())  # or the CA may come before any route
    secured = ca_bundle("shop/ca", trustme.CA()), tls_policy("shop/web", "web", trusting("ca"))
    k8s.apply(secured)
    assert asyncio.run(problems_at_the_start(k8s)) == ()
    assert len(translated) == ROUTES + 1  # the one that first asked for the CA ran again
    k8s.delete(secured)


def test_a_ca_that_comes_in_the_course_of_a_translation_is_never_shown_missing(k8s, monkeypatch):
    monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
    monkeypatch.setattr(source_module, "FETCH_SECONDS", 0)
    secured = ca_bundle("shop/ca", trustme.CA()), tls_policy("shop/web", "web", trusting("ca"))
    k8s.apply(secured)
    assert asyncio.run(problems_at_the_start(k8s)) == ()
    k8s.delete(secured)


SITE = Ref("Secret", "infra", "site")


def renew(k8s, path="infra/site"):
    """Returns the new certificate."""
    issued = trustme.CA().issue_cert("site.test")
    k8s.apply(tls_secret(path, issued))
    return issued.cert_chain_pems[0].bytes()


@pytest.fixture
def https(k8s):
    renew(k8s)
    secured = gateway(listener("https", 443, certificates=["site"]), path="infra/secured")
    k8s.apply(secured)
    yield
    k8s.delete(secured)


async def until_sent(follower, certificate):
    while True:
        sent = (await follower.commits.get()).changes[xds_cache.resources].values()
        if any(each and certificate in each.body for each in sent):
            return


def test_a_renewed_certificate_needs_no_fetch_and_an_unused_one_is_not_kept(
    k8s, https, monkeypatch
):
    async def kept_after_renewals():
        async with following(k8s) as follower:
            monkeypatch.setattr(Api, "find", lambda *_: asyncio.Event().wait())
            renew(k8s, "infra/unused")
            await until_sent(follower, renew(k8s))
            return [ref for ref, _ in table(Secret).items(follower.source.store.world)]

    assert asyncio.run(kept_after_renewals()) == [SITE]


def test_a_late_event_does_not_bring_back_an_old_certificate(k8s, https, monkeypatch):
    events, is_fetched = Api.watch, asyncio.Event()

    async def lagging(api, path, *more):
        async for event in events(api, path, *more):
            if path.endswith("/secrets"):
                await is_fetched.wait()
            yield event

    async def sent_after_the_fetch():
        async with following(k8s) as follower:
            old, fetched = renew(k8s), renew(k8s)
            await follower.source.on_demand.fetch(SITE)
            await until_sent(follower, fetched)
            is_fetched.set()
            latest, sent = await asyncio.to_thread(renew, k8s), b""
            while latest not in sent:
                changed = (await follower.commits.get()).changes[xds_cache.resources]
                sent += b"".join(each.body for each in changed.values() if each)
            return old, sent

    monkeypatch.setattr(Api, "watch", lagging)
    old, sent = asyncio.run(sent_after_the_fetch())
    assert old not in sent


def test_a_large_object_is_decoded_beside_the_event_loop(k8s, monkeypatch):
    large, threads, read = Ref("HTTPRoute", "shop", "large"), {}, source_module.read_object
    headers = request_headers(set=long_headers())

    def noting(ref, raw):
        threads[ref] = threading.current_thread()
        return read(ref, raw)

    async def scenario():
        async with following(k8s) as follower:
            made = route(large.path, rule("web", filters=[headers]), host="large.test")
            await asyncio.to_thread(k8s.apply, made)
            while large not in (await follower.commits.get()).changes[reports]:
                pass

    monkeypatch.setattr(source_module, "read_object", noting)
    asyncio.run(scenario())
    assert [ref for ref, thread in threads.items() if thread != threading.main_thread()] == [large]


def test_a_route_does_not_overtake_its_large_policy(k8s, monkeypatch):
    guard, guarded = Ref("AuthPolicy", "shop", "guard"), Ref("HTTPRoute", "shop", "guarded")
    policy = auth_policy(guard.path, "HTTPRoute/guarded", addresses={"allow": ["10.0.0.0/8"]})
    has_begun, has_route, read = threading.Event(), threading.Event(), source_module.read_object

    def slowly(ref, raw):
        if ref == guard:
            has_begun.set()
            assert has_route.wait(PATIENCE)
        return read(ref, raw)

    def let_the_policy_follow(ref):
        if ref == guarded:  # the delay can only help a route to overtake
            asyncio.get_running_loop().call_later(0.2, has_route.set)

    async def first_with_the_route():
        async with following(k8s) as follower:
            monkeypatch.setattr(source_module, "LARGE_BYTES", 0)
            await asyncio.to_thread(k8s.apply, policy)
            await asyncio.to_thread(has_begun.wait, PATIENCE)
            monkeypatch.setattr(source_module, "LARGE_BYTES", 1 << 20)
            follower.on_object = let_the_policy_follow
            await asyncio.to_thread(k8s.apply, route(guarded.path, rule("web"), host="a.test"))
            while guarded not in (commit := await follower.commits.get()).refs:
                pass
            return commit

    monkeypatch.setattr(source_module, "read_object", slowly)
    assert guard in asyncio.run(first_with_the_route()).refs


def test_a_secret_that_keeps_changing_does_not_keep_a_translation_from_ending(
    k8s, https, monkeypatch
):
    renewals = []

    async def renewing(source):
        if len(renewals) < 5:
            renewals.append(await asyncio.to_thread(renew, k8s))
            await source.on_demand.fetch(SITE)

    async def scenario():
        async with following(k8s) as follower:
            monkeypatch.setattr(reconciler, "KEYS_PER_TURN", 1)
            monkeypatch.setattr(ClusterSource, "between_turns", renewing)
            await until_sent(follower, await asyncio.to_thread(renew, k8s))
            assert renewals
            monkeypatch.undo()
            await until_sent(follower, await asyncio.to_thread(renew, k8s))

    asyncio.run(scenario())
