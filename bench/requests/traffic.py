"""The traffic that every configuration serves, and the objects that ask for it."""

import functools
from enum import StrEnum

import trustme

from tests.support import builders as b
from tests.support.running import trusting_client

HOST, PATH = "checkout.shop.bench.test", "/api/items/42"
AUTH_HOST = "auth.bench.test"
BACKEND_PORT, AUTH_PORT = 18080, 18443
AUTH_TIMEOUT = "10s"  # so that a busy machine fails no request

CA = trustme.CA()
TRUST = trusting_client(CA)
certificate = functools.cache(CA.issue_cert)


class Traffic(StrEnum):
    PLAIN = "Plain"
    TLS = "TLS"
    AUTH = "External auth"  # by gRPC, over verified TLS

    @property
    def port(self):
        return 443 if self is Traffic.TLS else 80


def objects(kinds, host=HOST, **gateway):
    """All but the call to the auth server, which each controller has its own way to ask for."""
    https = [b.listener("https", 443, certificates=["site"])] if Traffic.TLS in kinds else []
    return [
        b.gateway(b.listener(), *https, **gateway),
        b.tls_secret("infra/site", certificate(host)),
        b.route("app", b.rule("app"), host=host),
        b.service("app", BACKEND_PORT),
        b.service("auth", AUTH_PORT, app_protocol="kubernetes.io/h2c"),
        b.ca_bundle("roots", CA),
        b.tls_policy("auth", "auth", b.trusting("roots", hostname=AUTH_HOST)),
    ]
