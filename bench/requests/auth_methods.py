"""One Envoy with a route for each auth method, and a good credential for each."""

import contextlib

from bench.requests import handwritten, proxies
from bench.requests.measure import LOAD_CPU, on_cpu
from bench.requests.traffic import AUTH_TIMEOUT, BACKEND_PORT, CA, PATH, Traffic, objects
from tests.support import builders as b
from tests.support.auth.browsing import Browser, Provider
from tests.support.auth.builders import Issuer, auth_policy, basic, secret, secret_ref, users
from tests.support.auth.passwords import openssl_passwd, password_file
from tests.support.auth.servers import Document
from tests.support.running import PORT_OFFSET
from tests.support.waiting import eventually

_LOGIN = basic("ada", "lovelace")
_CROWD = {f"user{number}": f"secret{number}" for number in range(2000)}
_ISSUER = Issuer(algorithm="RS256", key=("RSA", 2048))
_OPEN_HOST, _PARTNERS_HOST = "everyone.bench.test", "partners.bench.test"
# By name: the host, and the port of the tunnel that leads to it.
_OVER_TLS = {
    "None, over TLS": (_OPEN_HOST, 18001),
    "Client certificate": (_PARTNERS_HOST, 18002),
}


def _methods(keys, provider):
    """By name: the policy's fields, and the request's headers."""
    token = _ISSUER.bearer(sub="ada", groups=["staff"])
    remote_keys = {"url": f"http://127.0.0.1:{keys.port}/jwks"}
    staff = [{"name": "groups", "values": ["staff"]}]
    login = {
        "issuer": provider.issuer,
        "clientID": "shop",
        "clientSecretRef": {"name": "client"},
        "tls": {"validation": b.trusting("roots", hostname="localhost")},
    }

    def external(protocol, **server):
        return {"external": {"protocol": protocol, "timeout": AUTH_TIMEOUT, **server}}, {}

    allows_all = f"http://127.0.0.1:{BACKEND_PORT}"
    return {
        "None": ({}, {}),
        "Addresses": ({"addresses": {"allow": ["127.0.0.0/8"]}}, {}),
        "API key": ({"apiKey": secret_ref("keys")}, {"x-api-key": "sesame"}),
        "Password, {SHA}": ({"basic": secret_ref("sha1")}, _LOGIN),
        "Password, {SHA}, of 2,000": ({"basic": secret_ref("crowd")}, _LOGIN),
        "Password, other hashes": ({"basic": secret_ref("salted")}, _LOGIN),
        "JWT, stored keys": ({"jwt": _ISSUER.required()}, token),
        "JWT, fetched keys": ({"jwt": _ISSUER.required(remote_keys)}, token),
        "JWT, stored keys, a rule": (
            {"jwt": _ISSUER.required(), "rules": [{"requiredClaims": staff}]},
            token,
        ),
        "OIDC": ({"oidc": login}, {}),
        "OIDC, with claims": ({"oidc": login | {"requiredClaims": staff}}, {}),
        "External, gRPC": external("GRPC", backendRef=b.backend("auth")),
        "External, HTTP": external("HTTP", url=allows_all),
        "External, ForwardAuth": external("ForwardAuth", url=allows_all),
    }


def _tls_hosts():
    """Two HTTPS hosts that differ only in that one asks for a client certificate."""
    hosts = (_OPEN_HOST, _PARTNERS_HOST)
    listeners = (b.listener(host, 443, host, ["hosts"]) for host in hosts)
    check = {
        "caCertificateRefs": [{"kind": "ConfigMap", "name": "roots"}],
        "subjectAltNames": [{"type": "Hostname", "hostname": "ada.bench.test"}],
    }
    return [
        b.listener_set("tls", *listeners),
        b.tls_secret("hosts", CA.issue_cert(*hosts)),
        *(b.route(host, b.rule("app"), host=host, parent="ListenerSet tls") for host in hosts),
        auth_policy("partners", f"ListenerSet/tls/{_PARTNERS_HOST}", clientCertificate=check),
    ]


@contextlib.contextmanager
def _tunnelled(proxy):
    """Yields a `Proxy` for each HTTPS host. Only the gateway's CPU time is counted."""
    hosts = {port: host for host, port in _OVER_TLS.values()}
    certificate = CA.issue_cert("ada.bench.test")
    tunnels = handwritten.tls_tunnels(proxy.address, 443 + PORT_OFFSET, hosts, certificate)
    with contextlib.ExitStack() as stack:
        with on_cpu(LOAD_CPU):
            stack.enter_context(proxies.envoy(tunnels))
        yield {
            name: proxy._replace(address="127.0.0.1", port_offset=port - 80, host=host)
            for name, (host, port) in _OVER_TLS.items()
        }


def _session(ferrule, host):
    browser = Browser(ferrule, CA)
    eventually(lambda: browser.sign_in(f"http://{host}{PATH}").status == 200)
    return {"cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}


@contextlib.contextmanager
def routes():
    """Yields a `Proxy` for each method, by its name. The first has no policy."""
    with contextlib.ExitStack() as stack:
        keys, provider = Document("keys").serves(_ISSUER.jwks), Provider("provider", CA)
        stack.callback(keys.stop)
        stack.callback(provider.stop)
        methods = _methods(keys, provider)
        hosts = {name: f"method-{number:02}.bench.test" for number, name in enumerate(methods)}
        made = [
            objects([Traffic.PLAIN], allowedListeners={"namespaces": {"from": "All"}}),
            _tls_hosts(),
            secret("keys", {"ada": "sesame"}),
            secret("client", {"client-secret": "hush"}),
            users("sha1", ada="lovelace"),
            users("crowd", ada="lovelace", **_CROWD),
            password_file("salted", ada=openssl_passwd("lovelace", "-6")),
        ]
        for name, (fields, _) in methods.items():
            host = hosts[name]
            made.append(b.route(host, b.rule("app"), host=host))
            made.append([auth_policy(host, f"HTTPRoute/{host}", **fields)] if fields else [])
        ferrule, proxy = stack.enter_context(proxies.serving(made))
        yield {
            name: proxy._replace(
                host=hosts[name],
                headers=_session(ferrule, hosts[name]) if "oidc" in fields else headers,
            )
            for name, (fields, headers) in methods.items()
        } | stack.enter_context(_tunnelled(proxy))
