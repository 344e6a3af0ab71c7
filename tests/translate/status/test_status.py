"""The status that objects get, as Gateway API specifies it."""

from datetime import UTC, datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed448, rsa

from ferrule.resources.gateway import RouteKind
from ferrule.translate.assembly import ports
from ferrule.translate.listeners.index import gateways
from tests.support.builders import (
    GATEWAY_API,
    backend,
    ca_bundle,
    gateway,
    grant,
    listener,
    manifest,
    override,
    regex,
    route,
    rule,
    service,
    tls_policy,
    tls_secret,
    trusting,
)
from tests.support.certificates import issue
from tests.support.worlds import Translated, verdicts

CA = trustme.CA()
CERTIFICATE = CA.issue_cert("a.test")
EDGE, ROUTE = "Gateway infra/edge", "HTTPRoute default/app"
APP = service("app", 8000)


def true(reason):
    return ("True", reason)


def false(reason):
    return ("False", reason)


def gateway_class(name, controller, **more):
    return manifest(GATEWAY_API, "GatewayClass", name, spec={"controllerName": controller} | more)


def test_a_sound_configuration_is_accepted_throughout():
    result = Translated(gateway(), APP, route("app", rule("app")))
    assert result.conditions(EDGE) == {
        each: true(each) for each in ("Accepted", "Programmed", "ResolvedRefs")
    }
    assert result.conditions(ROUTE) == {each: true(each) for each in ("Accepted", "ResolvedRefs")}
    assert result.listener("http").attached_routes == 1
    assert result.listener("http").supported_kinds == (
        RouteKind("HTTPRoute"),
        RouteKind("GRPCRoute"),
    )


def test_another_controllers_objects_are_left_alone():
    result = Translated(
        gateway_class("ferrule", "example.com/other"), gateway(), route("app", rule("x"))
    )
    assert [result.report(each) for each in ("GatewayClass ferrule", EDGE, ROUTE)] == [None] * 3
    assert result.changes[gateways] == {}


def test_a_class_is_ours_by_its_controller():
    result = Translated(
        gateway_class("public", "ferrule.dev/gateway-controller"),
        gateway(gatewayClassName="public"),
    )
    assert result.conditions("GatewayClass public")["Accepted"] == true("Accepted")
    assert result.conditions(EDGE)["Programmed"] == true("Programmed")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"infrastructure": {"parametersRef": {"group": "a.io", "kind": "X", "name": "x"}}},
            "InvalidParameters",
        ),
        ({"addresses": [{"type": "Hostname", "value": "a.test"}]}, "UnsupportedAddress"),
        ({"listeners": [listener(protocol="example.com/other")]}, "ListenersNotValid"),
    ],
)
def test_a_gateway_that_cannot_be_served(change, reason):
    result = Translated(gateway(**change))
    assert result.conditions(EDGE)["Accepted"] == false(reason)
    assert result.conditions(EDGE)["Programmed"] == false("Invalid")
    assert result.changes[ports.ports] == {}


def test_listeners_that_disagree_on_a_ports_protocol_conflict_and_the_rest_serve():
    result = Translated(
        gateway(listener("a"), listener("b", certificates=["cert"]), listener("c", 81)),
        tls_secret("infra/cert", CERTIFICATE),
    )
    for name in "ab":
        assert verdicts(result.listener(name).conditions)["Conflicted"] == true("ProtocolConflict")
    assert result.conditions(EDGE)["Accepted"] == true("ListenersNotValid")
    assert [each.port for each in result.changes[ports.ports]] == [81]


@pytest.mark.parametrize(
    ("reference", "objects", "reason"),
    [
        ("cert", [], "InvalidCertificateRef"),
        (
            "cert",
            [tls_secret("infra/cert", CERTIFICATE, CA.issue_cert("b.test"))],
            "InvalidCertificateRef",
        ),
        (
            "cert",
            [manifest("v1", "Secret", "infra/cert", stringData={"tls.crt": "x", "tls.key": "y"})],
            "InvalidCertificateRef",
        ),
        ("shop/cert", [tls_secret("shop/cert", CERTIFICATE)], "RefNotPermitted"),
        (
            "shop/cert",
            [
                tls_secret("shop/cert", CERTIFICATE),
                grant("shop/g", "infra", "Gateway", "Secret", "other"),
            ],
            "RefNotPermitted",
        ),
    ],
)
def test_a_listener_without_a_usable_certificate_is_not_programmed(reference, objects, reason):
    result = Translated(
        gateway(listener(certificates=[reference])), objects, APP, route("app", rule("app"))
    )
    conditions = verdicts(result.listener("http").conditions)
    assert (conditions["ResolvedRefs"], conditions["Programmed"]) == (
        false(reason),
        false("Invalid"),
    )
    assert result.conditions(EDGE)["ResolvedRefs"] == false("ListenersNotResolved")
    assert result.listener("http").attached_routes == 1


NAMED = x509.SubjectAlternativeName([x509.DNSName("a.test")])
UNFIT_CERTIFICATES = {
    "names no host": issue(CA),
    "OCSP": issue(CA, NAMED, x509.TLSFeature([x509.TLSFeatureType.status_request])),
    "digitalSignature": issue(CA, NAMED, x509.KeyUsage(*[False] * 4, True, *[False] * 4)),
    "2048 bits": issue(CA, NAMED, key=rsa.generate_private_key(65537, 1024)),
    "ECDSA": issue(CA, NAMED, key=ed448.Ed448PrivateKey.generate()),
}


@pytest.mark.parametrize("cause", UNFIT_CERTIFICATES)
def test_a_certificate_that_envoy_would_refuse_is_never_sent(cause):
    result = Translated(
        gateway(listener(certificates=["cert"])),
        tls_secret("infra/cert", UNFIT_CERTIFICATES[cause]),
    )
    assert cause in result.report(EDGE).problems[0].message
    assert result.changes[ports.ports] == {}


def test_overlapping_tls_listeners_say_so():
    hostnames = {"a": "x.a.test", "b": "*.a.test", "c": "b.test"}
    listeners = (
        listener(name, 443, hostname, ["shop/cert"]) for name, hostname in hostnames.items()
    )
    result = Translated(
        gateway(*listeners),
        tls_secret("shop/cert", CERTIFICATE),
        grant("shop/g", "infra", "Gateway", "Secret"),
    )
    overlapping = [
        name
        for name in "abc"
        if "OverlappingTLSConfig" in verdicts(result.listener(name).conditions)
    ]
    assert overlapping == ["a", "b"]
    assert result.conditions(EDGE)["ResolvedRefs"] == true("ResolvedRefs")


def test_a_missing_client_certificate_shows_on_the_gateway():
    conditions = Translated(gateway(client_certificate="missing")).conditions(EDGE)
    assert conditions["ResolvedRefs"] == false("InvalidClientCertificateRef")
    assert conditions["Accepted"] == true("Accepted")


def selecting(**selector):
    return listener(admits={"from": "Selector", "selector": selector})


@pytest.mark.parametrize(
    ("gateway_listener", "change", "reason"),
    [
        (listener(), {"section": "other"}, "NoMatchingParent"),
        (listener(), {"parent": "infra/other"}, "NoMatchingParent"),
        (listener(admits="Same"), {}, "NotAllowedByListeners"),
        (selecting(matchLabels={"team": "blue"}), {}, "NotAllowedByListeners"),
        (selecting(matchLabels={"team": "red"}), {}, "Accepted"),
        (selecting(matchLabels={"kubernetes.io/metadata.name": "default"}), {}, "Accepted"),
        (
            selecting(matchExpressions=[{"key": "team", "operator": "NotIn", "values": ["red"]}]),
            {},
            "NotAllowedByListeners",
        ),
        (
            listener(
                allowedRoutes={"kinds": [{"kind": "TCPRoute"}], "namespaces": {"from": "All"}}
            ),
            {},
            "NotAllowedByListeners",
        ),
        (listener(hostname="*.a.test"), {"host": "a.test"}, "NoMatchingListenerHostname"),
        (listener(hostname="x.a.test"), {"host": "*.test"}, "Accepted"),
    ],
)
def test_attachment(gateway_listener, change, reason):
    namespace = manifest("v1", "Namespace", "default", labels={"team": "red"})
    result = Translated(
        gateway(gateway_listener), namespace, APP, route("app", rule("app"), **change)
    )
    assert result.conditions(ROUTE)["Accepted"][1] == reason
    assert result.listener("http").attached_routes == (reason == "Accepted")


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (backend("missing"), "BackendNotFound"),
        (backend("app", 81), "BackendNotFound"),
        (backend("app", group="a.io", kind="Bucket"), "InvalidKind"),
        (backend("shop/app"), "RefNotPermitted"),
    ],
)
def test_an_unresolved_backend(target, reason):
    result = Translated(gateway(), APP, route("app", rule(target)))
    assert result.conditions(ROUTE) == {"Accepted": true("Accepted"), "ResolvedRefs": false(reason)}


@pytest.mark.parametrize(
    "pattern", ["(", "(?=lookahead)", "(.{100}){100}", "[a-z]{1000}[0-9]{1000}"]
)
def test_a_bad_rule_makes_a_route_partly_invalid_and_only_bad_rules_wholly(pattern):
    bad = rule("app", match=regex(pattern))
    partly = Translated(gateway(), APP, route("app", rule("app"), bad))
    assert partly.conditions(ROUTE)["PartiallyInvalid"] == true("UnsupportedValue")
    assert partly.report(ROUTE).status.parents[0].conditions[-1].message.startswith("Dropped Rule")
    wholly = Translated(gateway(), APP, route("app", bad))
    assert wholly.conditions(ROUTE)["Accepted"] == false("UnsupportedValue")
    assert "PartiallyInvalid" not in wholly.conditions(ROUTE)
    assert wholly.listener("http").attached_routes == 0


def with_policies(*policies):
    return Translated(gateway(), APP, route("app", rule("app")), ca_bundle("roots", CA), policies)


def test_a_policy_answers_to_the_gateways_that_use_it():
    result = with_policies(tls_policy("p", "app", trusting("roots")))
    (ancestor,) = result.report("BackendTLSPolicy default/p").status.ancestors
    assert (ancestor.ancestor_ref.kind, ancestor.ancestor_ref.name) == ("Gateway", "edge")
    assert verdicts(ancestor.conditions) == {
        each: true(each) for each in ("Accepted", "ResolvedRefs")
    }


@pytest.mark.parametrize(
    ("validation", "reason"),
    [
        (trusting("missing"), "InvalidCACertificateRef"),
        (
            trusting() | {"caCertificateRefs": [{"group": "a.io", "kind": "X", "name": "x"}]},
            "InvalidKind",
        ),
    ],
)
def test_a_policy_without_a_ca_shows_on_itself_and_on_the_route(validation, reason):
    result = with_policies(tls_policy("p", "app", validation))
    assert result.conditions("BackendTLSPolicy default/p") == {
        "Accepted": false("NoValidCACertificate"),
        "ResolvedRefs": false(reason),
    }
    assert "BackendTLSPolicy default/p is broken" in result.report(ROUTE).problems[0].message


def test_an_expired_ca_in_a_bundle_is_named_and_the_rest_serve():
    past = datetime(2020, 1, 1, tzinfo=UTC)
    expired = CA.issue_cert("old", not_before=past.replace(year=2019), not_after=past)
    pem = expired.cert_chain_pems[0].bytes() + CA.cert_pem.bytes()
    result = with_policies(
        ca_bundle("mixed", text=pem.decode()), tls_policy("p", "app", trusting("mixed"))
    )
    (problem,) = result.report("BackendTLSPolicy default/p").problems
    assert "CA number 1 expired on 2020-01-01" in problem.message
    assert result.report(ROUTE).problems == ()


def test_of_two_policies_for_one_target_the_newer_is_conflicted():
    result = with_policies(
        tls_policy("new", "app", trusting("roots"), created=2021),
        tls_policy("old", "app", trusting("roots"), created=2020),
        tls_policy("port", "app", trusting("roots"), section="main", created=2022),
    )
    reasons = [
        result.conditions(f"BackendTLSPolicy default/{name}")["Accepted"][1]
        for name in ("new", "old", "port")
    ]
    assert reasons == ["Conflicted", "Accepted", "Accepted"]


@pytest.mark.parametrize(
    "target",
    [
        {"target": "ap"},
        {"target": "app", "section": "other"},
        {"target": "app", "consumer": "HTTPRoute/ap"},
        {"target": "app", "consumer": "HTTPRoute/app/other"},
    ],
)
def test_a_missing_target_is_reported(target):
    result = with_policies(override("o", **target))
    assert result.conditions("BackendTLSOverride default/o")["Accepted"] == false("TargetNotFound")


def test_one_missing_target_does_not_spoil_the_status_where_a_policy_holds():
    policy = override("o", "app")
    policy["spec"]["targetRefs"].append({"name": "gone"})
    ancestors = with_policies(policy).report("BackendTLSOverride default/o").status.ancestors
    accepted = {each.ancestor_ref.name: verdicts(each.conditions)["Accepted"] for each in ancestors}
    assert accepted == {"edge": true("Accepted"), "gone": false("TargetNotFound")}
