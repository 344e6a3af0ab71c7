"""A provider that hangs delays no other, and a restart closes no route while it is awaited."""

import asyncio
import contextlib
import json
import threading

import pytest

from ferrule import xds_cache
from ferrule.admin import Metrics
from ferrule.runtime import reconciler
from ferrule.runtime.store import ObjectStore
from ferrule.runtime.xds_sink import SERVING, XdsSink
from ferrule.translate.base import inputs
from ferrule.xds import provisional
from ferrule.xds.server import PrivateSocket
from tests.support import builders as b
from tests.support.auth.builders import auth_policy, secret, site
from tests.support.auth.servers import Document
from tests.support.running import PORT_OFFSET, Load, trusting_client
from tests.support.waiting import eventually
from tests.support.worlds import Translated, batch_of, ref
from tests.support.xds import envoy_of

TWO_PORTS = b.gateway(b.listener(), b.listener("other", 81))


class Issuer(Document):
    """It answers only while `is_up` is set, and hangs otherwise."""

    def respond(self, request):
        self.is_up.wait(60)
        return self.answer


@pytest.fixture
def issuers(launch):
    servers = launch("slow", kind=Issuer), launch("live", kind=Issuer)
    for server in servers:
        server.url, server.is_up = f"http://127.0.0.1:{server.port}", threading.Event()
        endpoints = {
            f"{name}_endpoint": f"{server.url}/{name}" for name in ("authorization", "token")
        }
        server.serves(json.dumps({"issuer": server.url} | endpoints))
        server.is_up.set()
    yield servers
    for server in servers:
        server.is_up.set()


@pytest.fixture
def objects(issuers, app):
    client = {"clientID": "shop", "clientSecretRef": {"name": "client"}}
    logins = [site(each.name, oidc={"issuer": each.url, **client}) for each in issuers]
    shop = b.service("shop/app", app.port), secret("shop/client", {"client-secret": "hush"})
    return [b.gateway(), shop, logins, site("plain")]


class Controller:
    """Serves objects to a proxy that outlives it, and has kept only the `known` answers."""

    def __init__(self, settings, objects, known):
        self.store = ObjectStore(settings, SERVING)
        self.store.put(batch_of(*objects))
        self.xds = XdsSink(self.store.world, Metrics())
        self.xds.discovery.restore(known)
        self._reconciler = reconciler.Reconciler(self, [self.xds], Metrics())
        self._edits = {}

    def apply(self, *objects):
        def take():
            self._edits |= batch_of(*objects)
            self._reconciler.wake()

        self._loop.call_soon_threadsafe(take)

    def begin(self):
        edits, self._edits = self._edits, {}
        self.store.put(edits)

    async def between_turns(self):
        pass

    def finish(self):
        return self.store.commit()

    async def serve(self, socket, stopped):
        self._loop, reconciling = asyncio.get_running_loop(), self._reconciler
        async with asyncio.TaskGroup() as group:
            tasks = [*map(group.create_task, (reconciling.run(), self.xds.run(reconciling)))]
            await self.xds.first_build(reconciling)
            async with self.xds.serving(PrivateSocket(socket)):
                await asyncio.to_thread(stopped.wait)
            for task in tasks:
                task.cancel()


@pytest.fixture
def controller(ferrule, tmp_path_factory, monkeypatch):
    """Starts controllers for one Envoy, which `ferrule` sends requests to."""
    monkeypatch.setattr(reconciler, "long_lived", contextlib.nullcontext)
    monkeypatch.setattr("ferrule.discovery.fetching._ATTEMPT_SECONDS", 600)
    monkeypatch.setattr(provisional, "KEEP_SECONDS", 600)
    settings = inputs.Settings(runs_proxies=True, bind=ferrule.address, port_offset=PORT_OFFSET)

    @contextlib.contextmanager
    def running(*objects, known=()):
        started, stopped = Controller(settings, objects, dict(known)), threading.Event()
        thread = threading.Thread(target=asyncio.run, args=[started.serve(socket, stopped)])
        thread.start()
        try:
            yield started
        finally:
            stopped.set()
            thread.join()

    with envoy_of(ref("Gateway infra/edge"), tmp_path_factory.mktemp("proxy")) as socket:
        yield running


def test_a_new_proxy_serves_all_other_routes_while_an_issuer_hangs(
    ferrule, controller, issuers, objects
):
    slow, _ = issuers
    slow.is_up.clear()
    with controller(*objects):
        ferrule.comes_to(302, "live.test")
        assert [*map(ferrule.outcome, ("plain.test", "slow.test"))] == ["app", 500]
        slow.is_up.set()
        ferrule.comes_to(302, "slow.test")


def serve_once(ferrule, controller, objects):
    with controller(*objects) as started:
        for host in ("slow.test", "live.test"):
            ferrule.comes_to(302, host)
        return started.xds.discovery.known


def test_a_running_proxy_keeps_an_awaited_issuers_routes_and_gets_other_changes(
    ferrule, controller, issuers, objects
):
    serve_once(ferrule, controller, objects)
    slow, live = issuers
    slow.is_up.clear()
    client = {"issuer": live.url, "clientID": "new", "clientSecretRef": {"name": "client"}}
    added = site("new"), site("new-login", oidc=client), TWO_PORTS
    with Load(ferrule, "slow.test") as load, controller(*objects, added):
        ferrule.comes_to("app", "new.test")
        ferrule.comes_to(302, "new-login.test")
        load.runs_on()
        slow.is_up.set()
        ferrule.comes_to("app", "plain.test", port=81)
    assert set(load.outcomes) == {302}


def test_an_issuer_that_stays_silent_closes_only_its_own_routes_in_the_end(
    ferrule, controller, issuers, objects, monkeypatch
):
    serve_once(ferrule, controller, objects)
    issuers[0].is_up.clear()
    monkeypatch.setattr(provisional, "KEEP_SECONDS", 0.5)
    with controller(*objects):
        ferrule.comes_to(500, "slow.test")
        ferrule.comes_to(302, "live.test")


def test_an_issuer_that_had_failed_before_a_restart_holds_nothing_back(
    ferrule, controller, issuers, objects
):
    slow, _ = issuers
    slow.answer = (503, {}, b"")
    with controller(*objects) as started:
        ferrule.comes_to(302, "live.test")
        eventually(lambda: len(started.xds.discovery.known) == 2)
        known = started.xds.discovery.known
    slow.is_up.clear()
    with controller(*objects, TWO_PORTS, known=known):
        ferrule.comes_to("app", "plain.test", port=81)


@pytest.mark.parametrize("is_other_awaited", [False, True])
def test_a_login_that_is_added_after_a_restart_closes_its_route_at_once(
    ferrule, controller, issuers, objects, is_other_awaited
):
    slow, _ = issuers
    known = serve_once(ferrule, controller, objects)
    slow.is_up.clear()
    client = {"issuer": f"{slow.url}/new", "clientID": "a", "clientSecretRef": {"name": "client"}}
    with controller(*objects, site("new"), known=() if is_other_awaited else known) as started:
        ferrule.comes_to("app", "new.test")
        started.apply(site("plain", oidc=client))
        ferrule.comes_to(500, "plain.test")
        assert ferrule.outcome("slow.test") == 302


def test_a_new_client_certificate_check_closes_its_host_while_the_listeners_are_kept(
    ferrule, controller, issuers, objects, ca
):
    slow, _ = issuers
    https = b.listener("https", 443, "plain.test", ["site"])
    objects = [*objects, b.gateway(b.listener(), https), b.ca_bundle("infra/clients", ca)]
    objects.append(b.tls_secret("infra/site", ca.issue_cert("plain.test")))
    check = {"caCertificateRefs": [{"kind": "ConfigMap", "name": "clients"}]}
    policy = auth_policy("infra/clients", "Gateway/edge/https", clientCertificate=check)
    stranger, member = (
        {"port": 443, "sni": "plain.test", "tls": trusting_client(ca)} for _ in "ab"
    )
    ca.issue_cert("member.test").configure_cert(member["tls"])
    serve_once(ferrule, controller, objects)
    ferrule.comes_to("app", "plain.test", **stranger)
    slow.is_up.clear()
    with Load(ferrule, "slow.test") as load, controller(*objects, policy):
        ferrule.comes_to(421, "plain.test", **stranger)
        slow.is_up.set()
        ferrule.comes_to("app", "plain.test", **member)
    assert set(load.outcomes) == {302}


@pytest.mark.parametrize("host", ["a.test", "*.a.test"])
def test_only_a_route_that_awaits_its_issuer_makes_a_table_provisional(host):
    def is_provisional(*more, filters=()):
        route = b.route("shop/a", b.rule("app", filters=filters), host=host)
        built = Translated(
            b.gateway(), b.service("shop/app", 8000), route, *more, runs_proxies=True
        )
        return any(each.is_provisional for each in built.changes[xds_cache.resources].values())

    login = {"issuer": "http://127.0.0.1", "clientID": "a", "clientSecretRef": {"name": "client"}}
    client = secret("shop/client", {"client-secret": "hush"})
    assert is_provisional(client, auth_policy("shop/a", "HTTPRoute/a", oidc=login))
    lookalike = b.request_headers(set={"x-a": "a (closed: DiscoveryPending)"})
    assert not is_provisional(filters=[lookalike])
