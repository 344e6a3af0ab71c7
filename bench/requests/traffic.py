"""The traffic that every configuration serves, and the objects that ask for it."""

from enum import StrEnum

import trustme

from tests.support import builders as b

HOST, PATH = "checkout.shop.bench.test", "/api/items/42"
AUTH_HOST = "auth.bench.test"
BACKEND_PORT, AUTH_PORT = 18080, 18443
AUTH_TIMEOUT = "10s"  # so that a busy machine fails no request

CA = trustme.CA()
CERTIFICATE = CA.issue_cert(HOST, AUTH_HOST)


class Traffic(StrEnum):
    PLAIN = "Plain"
    TLS = "TLS"
    AUTH = "External auth"  # by gRPC, over verified TLS

    @property
    def port(self):
        return 443 if self is Traffic.TLS else 80


def objects(traffic, **gateway):
    """All but the call to the auth server, which each controller has its own way to ask for."""
    certificates = ["site"] if traffic is Traffic.TLS else []
    return [
        b.gateway(b.listener(port=traffic.port, certificates=certificates), **gateway),
        b.tls_secret("infra/site", CERTIFICATE),
        b.route("app", b.rule("app"), host=HOST),
        b.service("app", BACKEND_PORT),
        b.service("auth", AUTH_PORT, app_protocol="kubernetes.io/h2c"),
        b.ca_bundle("roots", CA),
        b.tls_policy("auth", "auth", b.trusting("roots", hostname=AUTH_HOST)),
    ]
