"""The cluster's domain is found with no setting, in a Pod and from outside the cluster."""

import asyncio
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from ferrule.cli.sources import SourceFlags
from ferrule.kube.access import Access
from ferrule.kube.api import Api
from ferrule.kube.source import ClusterSource, find_cluster_domains
from ferrule.runtime.store import ObjectStore
from ferrule.translate.base.inputs import CONTROLLER_NAME, Settings
from tests.support import builders as b
from tests.support.kube.clients import service
from tests.support.worlds import ref

IN_A_POD = "nameserver 10.96.0.10\nsearch shop.svc.k8s.example svc.k8s.example k8s.example\n"


@pytest.fixture(autouse=True)
def resolv_conf(tmp_path, monkeypatch):
    monkeypatch.setattr("ferrule.kube.source.RESOLV_CONF", tmp_path / "resolv.conf")
    return tmp_path / "resolv.conf"


@pytest.mark.parametrize(
    ("text", "domains"),
    [
        (IN_A_POD, ["k8s.example"]),
        ("search\tsvc.svc.K8s.example. svc.k8s.example. ec2.internal", ["k8s.example"]),
        ("search shop.svc.cluster.local svc.cluster.local cluster.local", []),
        ("search svc.corp.example corp.example\n# search a.svc.old svc.old", []),
    ],
)
def test_only_a_pods_search_list_gives_a_domain(resolv_conf, text, domains):
    resolv_conf.write_text(text)
    assert find_cluster_domains([]) == ("cluster.local", *domains)


def test_outside_a_pod_the_api_servers_certificate_gives_it():
    ca = trustme.CA()
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    names = "kubernetes.default.svc", "kubernetes.default.svc.k8s.example", "api.svc.corp.example"
    ca.issue_cert("127.0.0.1", *names).configure_cert(serving)
    trust = ssl.create_default_context(cadata=ca.cert_pem.bytes().decode())

    async def answer(_):
        return web.json_response({})

    async def ask():
        server = RawTestServer(answer)
        await server.start_server(ssl=serving)

        async def login():
            return Access(f"https://127.0.0.1:{server.port}", None, {"ssl": trust})

        async with server, Api(login) as api:
            await api.find("version")
            return find_cluster_domains(api.server_names)

    assert asyncio.run(ask()) == ("cluster.local", "k8s.example")


async def watched(api):
    source, changed = ClusterSource(api, ObjectStore(Settings(in_cluster=True))), asyncio.Event()
    watching = asyncio.create_task(source.watch(changed.set, asyncio.Lock()))
    while await changed.wait():
        changed.clear()
        source.begin()
        if source.finish():
            break
    watching.cancel()
    await asyncio.wait([watching])
    return source


def test_commands_and_the_controller_ask_for_the_grant(bare_k8s, resolv_conf):
    resolv_conf.write_text(IN_A_POD)
    spec = {"controllerName": CONTROLLER_NAME}
    bare_k8s.apply(
        b.manifest(b.GATEWAY_API, "GatewayClass", "ferrule", spec=spec),
        b.gateway(),
        service("shop/web", 8000),
        b.external_name("infra/alias", "web.shop.svc.k8s.example"),
        b.route("infra/app", b.rule("alias")),
    )
    flags = SourceFlags(cluster=True, kubeconfig=str(bare_k8s.cluster.kubeconfig))
    for source in (flags.snapshot(), flags.ask_cluster("Watching", watched)):
        (problem,) = source.store.report_of(ref("HTTPRoute infra/app")).problems
        assert problem.reason == "RefNotPermitted"
        assert "shop/web" in problem.message
