"""The documented upgrade from 0.1.0, with its controller and stored objects, fails no request."""

import io
import json
import subprocess
import tarfile
import time
from contextlib import ExitStack

import pytest

from tests.support import builders as b
from tests.support.auth import builders as auth
from tests.support.cluster.cluster import CHART, NAMESPACE, Cluster
from tests.support.cluster.layout import NODE_IP
from tests.support.cluster.node.images import RELEASED
from tests.support.ingress.builders import ingress
from tests.support.kube.clients import ClusterClient, conditions, namespace, service, soon
from tests.support.paths import REPOSITORY
from tests.support.running import Load, trusting_client

pytestmark = pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="No git history.")

RELEASE = "56b10bf"
GATEWAY = "shop/edge"
VALUES = {
    "image": {"repository": "released-ferrule"},
    "ingress": {"gateway": GATEWAY},
    "gatewayClass": {"config": {"clientAddress": {"trustedProxies": ["192.0.2.0/24"]}}},
}
KEY = {"x-api-key": "sesame"}


@pytest.fixture(scope="module")
def cluster():
    """With the release installed as its users did, so that Helm owns the CRDs' fields."""
    archive = ("git", "-C", REPOSITORY, "archive", RELEASE, "src", "deploy/chart")
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(archive))) as files:
        files.extractall(RELEASED, filter="data")
    with Cluster(channel=None) as cluster:
        cluster.install_gateway_api("standard")
        where = (f"--namespace={NAMESPACE}", "--create-namespace")
        chart = RELEASED / "deploy/chart"
        cluster.helm("install", "ferrule", chart, *where, "--values=-", stdin=json.dumps(VALUES))
        yield cluster


@pytest.fixture
def k8s(cluster):
    k8s = ClusterClient(cluster)
    yield k8s
    k8s.stop()


def slow_login(k8s):
    """A new controller serves proxies before this provider answers. The release kept no answer."""
    provider = k8s.backend("provider")
    issuer = f"http://{NODE_IP}:{provider.port}"
    endpoints = {"authorization_endpoint": f"{issuer}/login", "token_endpoint": f"{issuer}/token"}

    def respond(_):
        time.sleep(3)  # a fetch gives up after 5 s, and a busy machine needs some of the rest
        return 200, {}, json.dumps({"issuer": issuer} | endpoints).encode()

    provider.respond = respond
    return {"issuer": issuer, "clientID": "shop", "clientSecretRef": {"name": "client"}}


def stored_objects(k8s, ca):
    """One of each of the release's kinds."""

    def site(name, server):
        return b.route(f"shop/{name}", b.rule(server), host=f"{name}.test", parent=GATEWAY)

    listeners = b.listener(), b.listener("https", 443, "secure.test", ["site"])
    own = {"parametersRef": b.parameters("own")}
    verified = k8s.backend("verified", certificate=ca.issue_cert("server.test"))
    return [
        namespace("shop"),
        b.gateway_config("shop/own", proxy={"replicas": 1}),
        b.tls_secret("shop/site", ca.issue_cert("secure.test")),
        b.gateway(*listeners, path=GATEWAY, infrastructure=own),
        service("shop/web", k8s.backend("web").port),
        service("shop/verified", verified.port),
        b.ca_bundle("shop/roots", ca),
        b.override("shop/verified", "verified", b.trusting("roots")),
        auth.secret("shop/keys", {"ada": KEY["x-api-key"]}),
        auth.auth_policy(
            "shop/keys", "HTTPRoute/guarded", apiKey=auth.secret_ref("keys", header="x-api-key")
        ),
        auth.rate_limit_policy("shop/generous", "HTTPRoute/guarded", limits=[auth.limit(10**9)]),
        auth.secret("shop/client", {"client-secret": "hush"}),
        auth.auth_policy("shop/login", "HTTPRoute/login", oidc=slow_login(k8s)),
        site("login", "web"),
        site("guarded", "web"),
        site("secure", "verified"),
        ingress("shop/plain", "web"),
    ]


def test_the_upgrade_fails_no_request_and_keeps_the_address_and_the_ca(cluster, k8s, ca):
    k8s.apply(stored_objects(k8s, ca))
    edge = k8s.gateway_client(GATEWAY)
    secure = {"port": 443, "tls": trusting_client(ca), "sni": "secure.test"}
    requests = [
        ("web", "plain.test", {}),
        ("web", "guarded.test", {"headers": KEY}),
        (401, "guarded.test", {}),
        (302, "login.test", {}),
        ("verified", "secure.test", secure),
    ]
    for expected, url, options in requests:
        edge.comes_to(expected, url, **options)
    cluster.await_rollout("ferrule", NAMESPACE)
    authority = k8s.secret(f"{NAMESPACE}/ferrule-ca")
    addresses = k8s.status(f"gateways {GATEWAY}")["addresses"]

    def arrives(name):
        k8s.apply(ingress(f"shop/{name}", "web"))
        edge.comes_to("web", f"{name}.test")

    def specs():
        return [each["spec"] for each in cluster.get("ferrule", "-A")]

    def records():
        return cluster.get("configmaps", "-n", NAMESPACE, "-l", "ferrule.dev/last-accepted")

    with ExitStack() as stack:
        loads = [stack.enter_context(Load(edge, url, **options)) for _, url, options in requests]
        stored = specs()
        cluster.install_crds(CHART / "crds")
        arrives("between")
        assert specs() == stored, "the old controller would close an object with a new default"
        assert not records(), "this is not the old controller"

        where = (f"--namespace={NAMESPACE}", "--reset-then-reuse-values")
        cluster.helm("upgrade", "ferrule", CHART, *where, "--set=image.repository=ferrule")
        cluster.await_rollout("ferrule", NAMESPACE)
        soon(records)
        soon(lambda: all(conditions(x["status"]) for x in cluster.get("ferrule", "-A")))
        cluster.await_rollout("ferrule-edge", "shop")
        # Until the old proxy has gone, the kept-alive connections are still on it.
        soon(lambda: len(k8s.get("pods shop/")["items"]) == 1)
        arrives("after")
        for load in loads:
            load.runs_on()

    assert [set(load.outcomes) for load in loads] == [{expected} for expected, *_ in requests]
    assert {conditions(each["status"])["Ready"] for each in cluster.get("ferrule", "-A")} == {
        "True"
    }
    assert k8s.secret(f"{NAMESPACE}/ferrule-ca") == authority
    assert k8s.status(f"gateways {GATEWAY}")["addresses"] == addresses
