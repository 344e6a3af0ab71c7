"""A port's connections are spread evenly over Envoy's workers."""

import contextlib

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener

from ferrule import xds_cache
from ferrule.envoy.resource import XdsResource, opens_port, serialise
from tests.support import builders as b
from tests.support.running import PORT_OFFSET, Load, trusting_client
from tests.support.worlds import Translated, ref
from tests.support.xds import with_own_envoy

WORKERS = 8


@pytest.fixture
def resources(ferrule, app, ca):
    return Translated(
        b.gateway(b.listener(), b.listener("https", 443, "app.test", ["app"])),
        b.tls_secret("infra/app", ca.issue_cert("app.test")),
        b.service("app", app.port),
        b.route("app", b.rule("app")),
        bind=ferrule.address,
        port_offset=PORT_OFFSET,
    ).changes[xds_cache.resources]


@pytest.fixture
def ports(ca):
    return [{"port": 80}, {"port": 443, "tls": trusting_client(ca), "sni": "app.test"}]


@pytest.fixture
def with_workers(tmp_path_factory):
    gateway, folder = ref("Gateway infra/edge"), tmp_path_factory.mktemp("envoy")
    flags = "--concurrency", str(WORKERS)
    return lambda story, resources: with_own_envoy(story, gateway, resources, folder, *flags)


def test_each_worker_gets_as_many_connections(ferrule, resources, ports, with_workers):
    def story(_, admin):
        with contextlib.ExitStack() as stack:
            for port in ports * 5 * WORKERS:
                client = stack.enter_context(contextlib.closing(ferrule.client(**port)))
                assert client.ask("app.test").outcome == "app"
            gauges = admin(rf"/stats?filter={ferrule.address}_.*worker_.*cx_active").text
            return [int(line.split()[-1]) for line in gauges.splitlines()]

    assert with_workers(story, resources) == [5] * WORKERS * len(ports)


def test_a_proxy_that_began_without_balancing_takes_the_listeners_and_drains_nothing(
    ferrule, resources, ports, with_workers
):
    """As at an upgrade from 0.1.0. Envoy would refuse a change to `enable_reuse_port`."""

    def unbalanced(resource):
        if not opens_port(resource.kind, resource.name):
            return resource
        listener = Listener.FromString(resource.body)
        listener.ClearField("connection_balance_config")
        return XdsResource(resource.kind, resource.name, serialise(listener))

    def story(publish, admin):
        with contextlib.ExitStack() as stack:
            loads = [stack.enter_context(Load(ferrule, "app.test", **port)) for port in ports]
            publish(resources)
            for load in loads:
                load.runs_on()
        assert {ferrule.outcome("app.test", **port) for port in ports} == {"app"}
        assert {outcome for load in loads for outcome in load.outcomes} == {"app"}
        return admin("/stats?filter=listener_manager.listener_in_place_updated").text

    before = {key: unbalanced(resource) for key, resource in resources.items()}
    assert with_workers(story, before).endswith(f": {len(ports)}\n")
