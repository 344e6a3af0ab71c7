"""Defaults for a proxy that faces the internet, and HTTPS listeners."""

import ipaddress
import ssl

import httpx
import pytest

from tests.support.builders import gateway, listener, route, rule, service, tls_secret
from tests.support.running import PORT_OFFSET, trusting_client

# On both sides of the length past which a listener's name is hashed, and not compared.
LONG_NAMES = [f"{'k' * 40}.{'s' * length}.test" for length in (18, 19, 63)]


@pytest.fixture(scope="module")
def edge(shared_ferrule, launch, ca):
    return shared_ferrule.start(
        gateway(
            listener(),
            listener("own", 443, "own.shop.test", ["own", "missing"]),
            listener("wild", 443, "*.shop.test", ["wild"]),
            listener("rival", 443, "contested.shop.test", ["wild"]),
            listener("rival-tls", 443, "contested.shop.test", ["wild"], protocol="TLS"),
            listener("broken", 443, "broken.shop.test", ["mismatched"]),
            *(listener(f"long-{len(name)}", 443, name, ["long"]) for name in LONG_NAMES),
        ),
        tls_secret("infra/long", ca.issue_cert(*LONG_NAMES)),
        tls_secret("infra/own", ca.issue_cert("own.shop.test")),
        tls_secret("infra/wild", ca.issue_cert("*.shop.test")),
        tls_secret("infra/mismatched", ca.issue_cert("broken.shop.test"), ca.issue_cert("x.test")),
        [service(name, launch(name).port) for name in ("open", "admin")],
        route(
            "all",
            rule("open"),
            rule("admin", match="/admin/panel"),
            rule("admin", match="/@me/caf%C3%A9"),
        ),
    )


@pytest.mark.parametrize(
    "path",
    [
        "/x/../admin/panel",
        "/admin/./panel",
        "/%61dmin/p%61nel",
        "/x/%2e%2E/admin/panel",
        "/x/..;/admin/panel",
        "/x/..;a=b/admin/panel",
        "/admin;a=b/panel",
        "/admin/panel;a=b",
        "/admin/.;/panel",
        "/admin/;a/panel",
        "/;/admin/panel",
        "/admin\\panel",
        "/%40me/caf%c3%a9/x",
        "/@me/%63af%C3%a9",
    ],
)
def test_no_spelling_of_a_path_reaches_a_route_other_than_its_own(edge, path):
    assert edge.outcome(f"any.test{path}") in ("admin", 400)


def test_the_backend_gets_the_path_that_was_matched(edge):
    assert edge.get("any.test/x/../%61dmin/./panel?q=/../").seen["path"] == "/admin/panel?q=/../"


@pytest.mark.parametrize(
    "path", ["/x/..%2Fadmin", "/x%5c..", "/admin/panel#x", "/x/%2e%2e;/admin", "/x/.%2e;a"]
)
def test_an_ambiguous_path_is_refused(edge, path):
    assert edge.outcome(f"any.test{path}") == 400


@pytest.mark.parametrize("host", ["a.test..", "a.test:80:80", "a.test:+80", "x@a.test", "%61.test"])
def test_an_ambiguous_host_is_refused(edge, host):
    assert edge.outcome(host) == 400


def test_a_session_in_a_path_parameter_passes(edge):
    assert edge.get("any.test/admin/panel/;jsessionid=1").seen["path"].endswith(";jsessionid=1")


def test_forwarding_headers_from_a_client_are_not_believed(edge):
    names = ["x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "x-forwarded-client-cert"]
    names += ["forwarded", "x-real-ip", "x_forwarded_for", "x-envoy-original-path", "x-request-id"]
    names += ["x-ferrule-shard", "x-ferrule-listener"]
    seen = edge.get("any.test", dict.fromkeys(names, "forged")).seen["headers"]
    assert "forged" not in str(seen)
    assert not [name for name in seen if name.startswith(("x-ferrule", "x-envoy"))]
    assert ipaddress.ip_address(seen["x-forwarded-for"])
    assert seen["x-forwarded-proto"] == "http"


def test_oversized_headers_are_refused(edge):
    assert edge.outcome("any.test", {"x-big": "x" * 62_000}) == 431
    assert edge.outcome("any.test", {f"x-{i}": "1" for i in range(1001)}) == 431


def test_a_client_that_never_finishes_its_headers_is_cut_off(edge):
    with edge.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nhost: any.test\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def https(edge, ca, host, sni=None):
    return edge.get(host, port=443, tls=trusting_client(ca), sni=sni or host)


def test_each_listener_presents_its_own_certificate(edge, ca):
    for host in ("own.shop.test", "any.shop.test"):
        seen = https(edge, ca, host).seen["headers"]
        assert seen["x-forwarded-proto"] == "https"
        assert "ferrule" not in str(seen)


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        ("own.shop.test/admin/panel", "admin"),
        ("OWN.shop.test:443/admin/panel", "admin"),
        ("own.shop.test/admin/;a/panel", 400),
        ("own.shop.test:+443", 400),
        ("Own.Shop.Test./admin/panel", "admin"),
        ("any.shop.test:+443", 400),
        ("nobody.test:+443", 400),
        ("nobody.test", 404),
        ("own.shop.test.nobody.test", 404),
        ("ownXshop.test", 404),
        ("broken.shop.test", 421),
        (f"{LONG_NAMES[0].upper()}:443", 421),
    ],
)
def test_a_listener_for_one_name_reads_requests_as_the_others_do(edge, ca, url, outcome):
    assert https(edge, ca, url, sni="own.shop.test").outcome == outcome


@pytest.mark.parametrize("name", LONG_NAMES)
def test_a_listener_with_a_long_name_serves_it_in_any_spelling(edge, ca, name):
    assert https(edge, ca, f"{name.upper()}:443", sni=name).outcome == "open"
    assert https(edge, ca, "own.shop.test", sni=name).outcome == 421


def test_a_host_of_another_listener_is_misdirected(edge, ca):
    assert https(edge, ca, "own.shop.test", sni="any.shop.test").status == 421
    assert https(edge, ca, "any.shop.test", sni="own.shop.test").status == 421
    assert https(edge, ca, "other.shop.test", sni="any.shop.test").status == 200
    assert https(edge, ca, "nobody.test", sni="any.shop.test").status == 404


@pytest.mark.parametrize("host", ["broken.shop.test", "contested.shop.test"])
def test_a_broken_listeners_host_does_not_fall_to_the_wildcard(edge, ca, host):
    assert https(edge, ca, host, sni="any.shop.test").status == 421
    with pytest.raises((ConnectionError, ssl.SSLEOFError)):
        https(edge, ca, host)


def test_http2(edge, ca):
    with httpx.Client(http2=True, verify=trusting_client(ca), trust_env=False) as client:
        reply = client.get(
            f"https://{edge.address}:{443 + PORT_OFFSET}/admin/panel",
            headers={"host": "own.shop.test"},
            extensions={"sni_hostname": "own.shop.test"},
        )
    assert (reply.http_version, reply.headers["x-backend"]) == ("HTTP/2", "admin")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_older_than_1_2_is_refused(edge, ca):
    old = trusting_client(ca)
    old.set_ciphers("ALL:@SECLEVEL=0")
    old.minimum_version, old.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        edge.get("own.shop.test", port=443, tls=old, sni="own.shop.test")
