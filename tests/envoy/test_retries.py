"""With no setting, a request that can have had no effect is tried on another endpoint."""

import contextlib
import json
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import builders as b
from tests.support.auth.builders import Issuer, limit, secret, site
from tests.support.auth.servers import Document, Limiter, closed_port
from tests.support.httpproxy import builders as contour
from tests.support.ingress.builders import ingress, nginx
from tests.support.running import Load
from tests.support.servers import Backend, GrpcAuth, HttpAuth

AUTH_PROTOCOLS = ("GRPC", "HTTP", "ForwardAuth")
TOKEN = {"authorization": "authz"}
AT_ONCE = 20
ISSUER = Issuer()
SERVE = """
from tests.support.servers import Backend
server = Backend("doomed")
server.RequestHandlerClass.wbufsize = -1  # one write, since half a response cannot be retried
print(server.port, flush=True)
input()
"""


class Resetter(Backend):
    """Reads a request, and then resets its connection."""

    def respond(self, request):
        raise ConnectionAbortedError

    def shutdown_request(self, connection):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()


class Restarting(Document):
    """Closes its first connection before the TLS handshake."""

    is_up = False

    def finish_request(self, connection, address):
        was_up, self.is_up = self.is_up, True
        return super().finish_request(connection, address) if was_up else None


class Crowded(Backend):
    """Fails all first attempts at the same moment, and holds their retries until all have come."""

    together = threading.Barrier(AT_ONCE, timeout=10)

    def respond(self, request):
        attempt = [each["path"] for each in self.requests].count(request["path"])
        self.together.wait()
        return (503, {}, b"") if attempt == 1 else super().respond(request)


@pytest.fixture(scope="module")
def refusing():
    """Two ports that are bound, so that nothing else can take them, and that refuse connections."""
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        yield [each.getsockname()[1] for each in (first, second)]


@pytest.fixture(scope="module")
def resetter(launch):
    return launch("resetter", kind=Resetter)


@pytest.fixture(scope="module")
def doomed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVE], **pipes) as process:
        process.port = int(process.stdout.readline())
        yield process
        process.kill()


def asking(protocol, *ports):
    name = protocol.lower()
    return [
        b.service(f"shop/{name}", *ports),
        b.override(f"shop/{name}", name, consumer=f"AuthPolicy/{name}"),
        site(name, external={"protocol": protocol, "backendRef": b.backend(name)}),
    ]


@pytest.fixture(scope="module")
def issuer_sites(launch, ca, resetter):
    def restarting(text):
        server = launch("issuer", ca.issue_cert("localhost"), kind=Restarting).serves(text)
        return f"https://localhost:{server.port}/"

    tls = {"tls": {"validation": b.trusting("roots", hostname="localhost")}}
    tokens = restarting(json.dumps({"access_token": "a", "expires_in": 60}))
    spent = dict.fromkeys(("authorization", "token"), f"http://127.0.0.1:{resetter.port}/")
    client = {"issuer": ISSUER.name, "clientID": "shop", "clientSecretRef": {"name": "client"}}
    return [
        b.ca_bundle("shop/roots", ca),
        secret("shop/client", {"client-secret": "secret"}),
        site("keys", jwt=ISSUER.required({"url": restarting(ISSUER.jwks)} | tls)),
        site("spent", oidc=client | {"endpoints": spent}),
        site(
            "login", oidc=client | tls | {"endpoints": {"authorization": tokens, "token": tokens}}
        ),
    ]


@pytest.fixture(scope="module")
def edge(shared_ferrule, launch, app, refusing, resetter, doomed, issuer_sites):
    http_auth = launch("authz", kind=HttpAuth).port
    never = {"projectcontour.io/retry-on": "5xx", "projectcontour.io/num-retries": "-1"}
    limiter = {"backendRef": b.backend("limiter"), "timeout": "20s"}
    replaced = nginx(default_backend="refusing", custom_http_errors=503)
    return shared_ferrule.start(
        b.gateway(path="ferrule-system/ingress"),
        b.gateway(
            b.listener(port=81),
            b.listener("tcp", 82, protocol="TCP"),
            infrastructure={"parametersRef": b.parameters("settings")},
        ),
        b.gateway_config("infra/settings", rateLimitService=limiter),
        b.service("infra/limiter", launch("limiter", kind=Limiter).port, *refusing),
        b.override("infra/plain", "limiter", consumer="GatewayConfig/settings"),
        site("limited", limits=[limit(1000)], scope="Global"),
        issuer_sites,
        b.service("shop/dead", closed_port()),
        ingress("shop/replaced", "dead", notes=replaced),
        b.service("shop/app", app.port),
        b.service("shop/refusing", app.port, *refusing),
        b.service("shop/resetting", app.port, resetter.port),
        b.service("shop/broken", resetter.port),
        b.service("shop/three", app.port, launch("app").port, doomed.port),
        b.service("shop/crowded", launch("crowded", kind=Crowded).port),
        [site(name, b.rule(name)) for name in ("refusing", "resetting", "broken", "three")],
        site("asked", b.rule("resetting", retry={"attempts": 2})),
        site("never", b.rule("resetting", retry={"attempts": 0})),
        site("timed", b.rule("refusing", timeouts={"backendRequest": "10s"})),
        site("slow", b.rule("app", timeouts={"backendRequest": "200ms"})),
        site("patient", b.rule("down", retry={"attempts": 20, "backoff": "10s"})),
        b.service("shop/down", *refusing),
        site("crowded", b.rule("crowded", retry={"codes": [503], "attempts": 1})),
        b.route("shop/tcp", b.rule("refusing"), kind="TCPRoute", section="tcp"),
        ingress("shop/ingress", "refusing"),
        ingress("shop/hashed", "refusing", notes=nginx(affinity="cookie")),
        ingress("shop/ingress-never", "broken", notes=never),
        contour.root("shop/proxy", contour.route("refusing")),
        contour.root("shop/proxy-never", contour.route("broken", retryPolicy={"count": -1})),
        asking("GRPC", launch("authz", kind=GrpcAuth).port, refusing[0], resetter.port),
        asking("HTTP", http_auth, refusing[0], resetter.port),
        asking("ForwardAuth", http_auth, refusing[0], resetter.port),
    )


def outcomes(edge, url, headers=None, port=81, **request):
    return {edge.outcome(url, headers, port=port, **request) for _ in range(12)}


@pytest.mark.parametrize(
    ("host", "port"),
    [("refusing", 81), ("timed", 81), ("tcp", 82), ("ingress", 80), ("hashed", 80), ("proxy", 80)],
)
def test_a_request_that_no_server_took_goes_to_another(edge, host, port):
    assert outcomes(edge, f"{host}.test", port=port, method="POST", body="order") == {"app"}


@pytest.mark.parametrize(
    ("host", "port", "requests"),
    [("hashed", 80, 1000), ("tcp", 82, 200), ("refusing", 81, 200), ("limited", 81, 200)],
)
def test_the_one_server_that_is_left_is_found_in_a_crowd(edge, host, port, requests):
    """A random hash, or other requests' turns, can lead a balancer to dead endpoints many times."""
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda _: edge.outcome(f"{host}.test", port=port), range(requests))
    assert set(replies) == {"app"}


def test_a_rules_retry_repeats_only_a_safe_method_after_a_reset(edge):
    assert outcomes(edge, "asked.test") == {"app"}
    assert 503 in outcomes(edge, "asked.test", method="POST", body="order")
    assert 503 in outcomes(edge, "never.test")


def test_a_large_upload_goes_to_another_server_too(edge):
    assert outcomes(edge, "refusing.test", method="PUT", body="x" * 1_000_000) == {"app"}


def test_a_body_that_is_too_long_to_keep_for_a_retry_gets_503(edge):
    head = b"PUT / HTTP/1.1\r\nhost: patient.test\r\ncontent-length: 2000000\r\n\r\n"
    with edge.connect(81) as connection:
        connection.sendall(head + b"x" * 1_100_000)
        assert connection.recv(12) == b"HTTP/1.1 503"


@pytest.mark.parametrize("method", ["GET", "OPTIONS"])
def test_a_safe_request_is_repeated_after_a_reset(edge, app, method):
    assert outcomes(edge, "resetting.test", method=method) == {"app"}
    assert not [name for name in app.requests[-1]["headers"] if name.startswith("x-envoy")]


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_request_that_may_have_had_an_effect_is_never_repeated(edge, resetter, method):
    before = len(resetter.requests)
    insisting = {"x-envoy-retry-on": "reset,5xx"}
    assert edge.outcome("broken.test", insisting, port=81, method=method) == 503
    assert len(resetter.requests) == before + 1


@pytest.mark.parametrize(
    ("host", "port", "attempts"),
    [("broken", 81, 3), ("ingress-never", 80, 1), ("proxy-never", 80, 1)],
)
def test_attempts_are_few_and_retries_can_be_turned_off(edge, resetter, host, port, attempts):
    before = len(resetter.requests)
    assert edge.outcome(f"{host}.test", port=port) == 503
    assert len(resetter.requests) == before + attempts


def test_a_timeout_is_not_retried_by_default(edge, app):
    assert edge.outcome("slow.test/slow", port=81) == 504
    assert [request["path"] for request in app.requests].count("/slow") == 1


@pytest.mark.parametrize("protocol", AUTH_PROTOCOLS)
def test_an_auth_check_goes_to_another_server(edge, protocol):
    host = f"{protocol.lower()}.test"
    assert outcomes(edge, host, TOKEN, method="POST") == {"app"}
    assert outcomes(edge, host) == {401}


def test_a_key_set_is_asked_for_again(edge):
    assert edge.outcome("keys.test", ISSUER.bearer(), port=81) == "app"


def callback_outcome(edge, host):
    with contextlib.closing(edge.client(81)) as client:
        client.request("GET", "/", headers={"host": host})
        headers = client.getresponse().headers
    asked = parse_qs(urlsplit(headers["location"]).query)
    cookies = "; ".join(each.partition(";")[0] for each in headers.get_all("set-cookie"))
    path, state = urlsplit(asked["redirect_uri"][0]).path, asked["state"][0]
    return edge.outcome(f"{host}{path}?code=c&state={state}", {"cookie": cookies}, port=81)


def test_a_login_goes_on_if_the_token_endpoint_did_not_take_its_code(edge):
    assert callback_outcome(edge, "login.test") == 302


def test_a_code_that_the_token_endpoint_took_is_not_sent_again(edge, resetter):
    before = len(resetter.requests)
    assert callback_outcome(edge, "spent.test") == 503
    assert len(resetter.requests) == before + 1


def test_an_error_page_comes_from_another_server(edge, app):
    assert {edge.get("replaced.test", port=80).headers.get("x-backend") for _ in range(12)} == {
        "app"
    }
    assert not {"x-envoy-retry-on", "x-envoy-max-retries"} & app.requests[-1]["headers"].keys()


def test_many_requests_can_be_retried_at_once(edge):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        replies = pool.map(lambda n: edge.outcome(f"crowded.test/{n}", port=81), range(AT_ONCE))
    assert set(replies) == {"crowded"}


def test_killing_one_of_three_backends_under_load_fails_no_get(edge, doomed):
    with Load(edge, "three.test", port=81) as load:
        doomed.kill()
        doomed.wait()
        load.runs_on(300)
    assert set(load.outcomes) == {"app", "doomed"}
