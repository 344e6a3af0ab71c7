"""What a cluster is filled with. A population is so many numbered members of one shape."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import trustme

from bench import workload
from bench.cluster import backends
from bench.cluster.control_plane import GATEWAY_CLASS
from bench.cluster.proxy import Request
from bench.workload import DOMAIN, hostname, name, slug
from tests.support import builders as b
from tests.support.auth.builders import Issuer, auth_policy
from tests.support.httpproxy import builders as contour
from tests.support.ingress import builders as ingress
from tests.support.running import trusting_client

ISSUER = Issuer()
_CA = trustme.CA()
_TRUST = trusting_client(_CA)
_TOKEN = ISSUER.bearer(exp=2**32)
_NAMESPACES, _ROUTES_A_SET = 50, 16
_HOST_PATTERNS = (
    "customer-{:07}.eu-west-1.apps.example.test",
    "pr-{}.preview.example.test",
    "{0}.{0}.test",
    "xn--bcher-kva.{:b}.shop.example.test",
    "a-rather-long-name-for-the-checkout-service-of-team-{:x}.staging.internal.example.test",
)


class Population(NamedTuple):
    # A member's objects. The last is the one that makes it served.
    member: Callable[[int], list]
    request: Callable[[int], Request] = lambda number: Request(hostname(number))
    common: Callable[[], list] = list

    def objects(self, size):
        return [self.common(), *map(self.member, range(size))]


def _with_service(*makers):
    return lambda number: [*backends.service(name(number)), *(make(number) for make in makers)]


def _routes_at(url_of):
    def route(number):
        host, slash, path = url_of(number).partition("/")
        return workload.route(number, host, under=slash + path)

    return Population(_with_service(route), lambda number: Request(url_of(number)))


def _patterned_host(number):
    return _HOST_PATTERNS[number % len(_HOST_PATTERNS)].format(number)


@functools.cache
def _certificate(host):
    return _CA.issue_cert(host)


def _https(path, host, secret):
    return b.listener_set(path, b.listener("https", 443, host, [secret]))


def _https_request(number):
    return Request(hostname(number), tls=_TRUST)


def _tls_host(number):
    app, host = name(number), hostname(number)
    return [
        *backends.service(app),
        b.tls_secret(app, _certificate(host)),
        workload.route(number, parent=f"ListenerSet {app}"),
        _https(app, host, secret=app),
    ]


def _namespace_certificates():
    certificate = _certificate(f"*.{DOMAIN}")
    return [b.tls_secret(f"team-{number}/shared", certificate) for number in range(_NAMESPACES)]


def _listener_set(number):
    app, host = name(number), hostname(number)
    path = f"team-{number % _NAMESPACES}/{app}"
    routes = (
        b.route(f"{path}-{n}", b.rule(app, match=f"/{n}"), host=host, parent=f"ListenerSet {app}")
        for n in range(_ROUTES_A_SET)
    )
    return [*backends.service(path), *routes, _https(path, host, secret="shared")]


def _guard(number):
    """Every other route asks an auth server, and the rest check a JWT."""
    server = {"protocol": "HTTP", "backendRef": b.backend("auth")}
    guard = {"external": server} if number % 2 else {"jwt": ISSUER.required()}
    return auth_policy(name(number), f"HTTPRoute/{name(number)}", **guard)


def _ingress(number):
    paths = (ingress.path(each, name(number)) for each in ("/api", "/"))
    # The one way of naming a class that both controllers can share.
    notes = {"kubernetes.io/ingress.class": GATEWAY_CLASS}
    host = hostname(number)
    return ingress.ingress(name(number), *paths, host=host, notes=notes, ingressClassName=None)


def _http_proxy(number, **host):
    app = name(number)
    headers = {
        "requestHeadersPolicy": contour.headers({"x-route": app}),
        "responseHeadersPolicy": contour.headers({"x-app": app}),
    }
    routes = (contour.route(app, "/api", **headers), contour.route(app))
    return contour.root(app, *routes, host={"fqdn": hostname(number), **host})


def _tls_proxy(number):
    app = name(number)
    return [
        *backends.service(app),
        b.tls_secret(app, _certificate(hostname(number))),
        _http_proxy(number, tls={"secretName": app}),
    ]


ROUTES = _routes_at(hostname)
SHARED_PREFIX = _routes_at("tenant-app-production-{}.example.com".format)
PATTERNED_HOSTS = _routes_at(_patterned_host)
ONE_HOSTNAME = _routes_at(lambda number: f"www.{DOMAIN}/{slug(number)}")
ONE_PREFIX = _routes_at(lambda number: f"www.{DOMAIN}/api/v1/{slug(number)}")
INGRESSES = Population(_with_service(_ingress))
HTTP_PROXIES = Population(_with_service(_http_proxy))
TLS_HOSTS = Population(_tls_host, _https_request)
TLS_PROXIES = Population(_tls_proxy, _https_request)
GUARDED = Population(
    _with_service(_guard, workload.route),
    lambda number: Request(hostname(number), _TOKEN),
    lambda: [backends.service("auth"), backends.verified("auth")],
)
LISTENER_SETS = Population(
    _listener_set,
    lambda number: Request(f"{hostname(number)}/{_ROUTES_A_SET - 1}", tls=_TRUST),
    _namespace_certificates,
)
