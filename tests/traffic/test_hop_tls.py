"""Every kind of hop is verified in the same way, and fails closed in the same way."""

from datetime import UTC, datetime

import pytest
from cryptography import x509

from tests.support.builders import (
    ca_bundle,
    external_auth,
    gateway,
    manifest,
    override,
    route,
    rule,
    service,
    tls_policy,
    tls_secret,
    trusting,
)
from tests.support.certificates import issue
from tests.support.servers import AUTH_SERVERS, Backend

HOPS = ["backend", "GRPC", "HTTP"]
SPIFFE = "spiffe://test/server"


def names(*entries):
    return [
        {"type": "URI", "uri": each} if "://" in each else {"type": "Hostname", "hostname": each}
        for each in entries
    ]


# How the consumer's override differs from a good one.
WORKING = {
    "verified": {},
    "mutual": {"identity": "client"},
    "second-ca": {"validation": trusting("wrong", "good")},
    "one-ca-missing": {"validation": trusting("missing", "good")},
    "ca-in-secret": {"validation": trusting() | {"caCertificateRefs": [{"name": "good"}]}},
    "system-ca": {"validation": trusting(wellKnownCACertificates="System")},
    "openshift-ca": {
        "validation": trusting(wellKnownCACertificates="ferrule.dev/openshift-service-ca")
    },
    "other-name": {
        "validation": trusting("good", hostname="sni.test", subjectAltNames=names("server.test"))
    },
    "wildcard-name": {"validation": trusting("good", subjectAltNames=names("*.test"))},
    "uri-name": {"validation": trusting("good", subjectAltNames=names("x.example", SPIFFE))},
}
BROKEN = {
    "wrong-ca": {"validation": trusting("wrong")},
    "wrong-name": {"validation": trusting("good", hostname="other.test")},
    "wrong-alt-name": {"validation": trusting("good", subjectAltNames=names("other.test"))},
    "wrong-uri": {"validation": trusting("good", subjectAltNames=names(f"{SPIFFE}x"))},
    "missing-ca": {"validation": trusting("missing")},
    "empty-ca": {"validation": trusting("empty")},
    "garbage-ca": {"validation": trusting("garbage")},
    "unknown-ca-set": {"validation": trusting(wellKnownCACertificates="example.com/roots")},
    "no-ca": {"validation": trusting()},
    "misspelt-field": {"validation": trusting("good", subjectAltName=[])},
    "expired-server": {},
    "missing-client-secret": {"identity": "missing"},
    "missing-client-key": {"identity": "keyless"},
    "mismatched-client-key": {"identity": "mismatched"},
    "mutual-without-certificate": {},
    "mutual-with-a-strangers": {"identity": "stranger"},
}


@pytest.fixture(scope="module")
def hops(shared_ferrule, launch, ca, other_ca):
    """A server and a route for each hop and case. The producer's policy is always good."""
    good = issue(
        ca,
        x509.SubjectAlternativeName(
            [x509.DNSName("server.test"), x509.UniformResourceIdentifier(SPIFFE)]
        ),
    )
    past = datetime(2020, 1, 1, tzinfo=UTC)
    expired = ca.issue_cert("server.test", not_before=past.replace(year=2019), not_after=past)
    app = launch("app")
    servers, objects = {}, []
    for hop in HOPS:
        for case, change in (WORKING | BROKEN).items():
            name = f"{hop.lower()}-{case}"
            servers[hop, case] = server = launch(
                "token",
                expired if case == "expired-server" else good,
                ca if case.startswith("mutual") else None,
                kind=AUTH_SERVERS.get(hop, Backend),
            )
            use = (
                rule(name) if hop == "backend" else rule("app", filters=[external_auth(name, hop)])
            )
            settings = {"validation": trusting("good")} | change
            objects += [
                service(name, server.port),
                route(name, use, host=f"{name}.test"),
                tls_policy(name, name, trusting("good")),
                override(name, name, consumer=f"HTTPRoute/{name}", **settings),
            ]
    pem = ca.cert_pem.bytes().decode()
    client = ca.issue_cert("client.test")
    keyless = tls_secret("keyless", client)
    del keyless["stringData"]["tls.key"]
    system_roots = shared_ferrule.folder / "system.pem"
    system_roots.write_text(pem)
    shared_ferrule.start(
        gateway(),
        service("app", app.port),
        ca_bundle("good", ca),
        ca_bundle("wrong", other_ca),
        ca_bundle("empty"),
        ca_bundle("garbage", text="-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
        manifest("v1", "Secret", "good", stringData={"ca.crt": pem}),
        manifest("v1", "ConfigMap", "openshift-service-ca.crt", data={"service-ca.crt": pem}),
        tls_secret("client", client),
        tls_secret("stranger", other_ca.issue_cert("client.test")),
        tls_secret("mismatched", client, key_of=good),
        keyless,
        objects,
        env={"SSL_CERT_FILE": str(system_roots)},
    )
    return shared_ferrule, servers, app


@pytest.mark.parametrize("case", WORKING)
@pytest.mark.parametrize("hop", HOPS)
def test_a_server_that_proves_itself_is_reached_over_tls(hops, hop, case):
    ferrule, servers, _ = hops
    assert ferrule.get(f"{hop}-{case}.test", {"authorization": "token"}).status == 200
    (request,) = servers[hop, case].requests
    assert request["tls"]
    assert request["client"] == ("client.test" if case == "mutual" else None)


@pytest.mark.parametrize("case", BROKEN)
@pytest.mark.parametrize("hop", HOPS)
def test_broken_tls_gives_5xx_and_never_falls_to_the_producers_policy(hops, hop, case):
    ferrule, servers, app = hops
    reply = ferrule.get(f"{hop}-{case}.test/{case}", {"authorization": "token"})
    assert reply.status in (500, 503)
    assert b"TLS" not in reply.body
    assert servers[hop, case].requests == []
    assert all(request["path"] != f"/{case}" for request in app.requests)


def test_the_access_log_gives_the_cause_of_a_failed_hop(hops):
    ferrule, *_ = hops

    def logged(host):
        ferrule.get(f"{host}/logged")
        return ferrule.awaits("request", host=host, path="/logged")

    backend = logged("backend-wrong-ca.test")
    assert "CERTIFICATE_VERIFY_FAILED" in backend["tlsFailure"]
    assert "CERTIFICATE_VERIFY_FAILED" in backend["cause"]  # all that the text log shows
    assert logged("grpc-wrong-ca.test")["cause"] == "ext_authz_error"
