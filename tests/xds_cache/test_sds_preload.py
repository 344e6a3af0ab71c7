"""Envoy still needs a cluster to load the secrets of FCDS filter chains, but only for a moment."""

import asyncio

import pytest
import trustme
from msgspec.structs import replace

from ferrule import xds_cache
from ferrule.envoy.resource import XdsType
from ferrule.xds.server import PrivateSocket, XdsServer
from tests.support import builders as b
from tests.support.running import PORT_OFFSET
from tests.support.tls_hosts import ask, open_gateway, tls_host
from tests.support.waiting import eventually
from tests.support.worlds import Translated, ref
from tests.support.xds import envoy_of, with_own_envoy

GATEWAY = ref("Gateway ferrule-system/ingress")


@pytest.mark.parametrize("preloads", [True, False])
def test_a_later_chain_gets_its_certificate_only_through_a_preload_cluster(
    preloads, ferrule, app, ca, tmp_path_factory
):
    """If this fails without the cluster, Envoy has been fixed: delete `envoy/sds_preload.py`."""

    def resources(*hosts):
        built = Translated(
            open_gateway(),
            b.service("app", app.port),
            [b.tls_secret(host, ca.issue_cert(f"{host}.test")) for host in hosts],
            [tls_host("ListenerSet", host, host) for host in hosts],
            bind=ferrule.address,
            port_offset=PORT_OFFSET,
        )
        return {
            key: replace(resource, needs=())
            if key[1] is XdsType.CHAIN and not preloads
            else resource
            for key, resource in built.changes[xds_cache.resources].items()
        }

    async def outcome_of_a_later_host(socket):
        server, syncs = XdsServer(lambda *_: None, print, lambda _: syncs.set()), asyncio.Event()
        server.publish(resources("first"))
        async with server.serving(PrivateSocket(socket)), asyncio.timeout(60):
            await asyncio.to_thread(eventually, lambda: server.has_served(GATEWAY))
            await asyncio.to_thread(eventually, lambda: ask(ferrule, ca, "first.test") == "app")
            server.publish(resources("first", "later"))
            await syncs.wait()
            return await asyncio.to_thread(ask, ferrule, ca, "later.test")

    with envoy_of(GATEWAY, tmp_path_factory.mktemp("envoy")) as socket:
        assert (asyncio.run(outcome_of_a_later_host(socket)) == "app") == preloads


def test_certificates_are_renewed_after_their_preload_cluster_has_gone(
    ferrule, app, ca, tmp_path_factory
):
    def resources(issuer, *hosts):
        return Translated(
            open_gateway(),
            b.service("app", app.port),
            [b.tls_secret(host, issuer.issue_cert(f"{host}.test")) for host in hosts],
            [tls_host("ListenerSet", host, host) for host in hosts],
            bind=ferrule.address,
            port_offset=PORT_OFFSET,
        ).changes[xds_cache.resources]

    def story(publish, admin):
        assert ask(ferrule, ca, "first.test") == "app"
        publish(resources(ca, "first", "later"))
        eventually(lambda: ask(ferrule, ca, "later.test") == "app")
        assert "sds_preload" not in admin("/config_dump?mask=dynamic_active_clusters").text
        other = trustme.CA()
        publish(resources(other, "first", "later"))
        return [ask(ferrule, other, host) for host in ("first.test", "later.test")]

    folder = tmp_path_factory.mktemp("envoy")
    assert with_own_envoy(story, GATEWAY, resources(ca, "first"), folder) == ["app", "app"]
