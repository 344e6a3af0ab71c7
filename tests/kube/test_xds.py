"""Which proxy gets which resources over xDS, and how ACKs and NACKs reach status."""

from datetime import timedelta
from itertools import islice

import grpc
import pytest
import trustme
from cryptography import x509

from ferrule.envoy.resource import XdsType
from ferrule.kube.authority import secret_data
from ferrule.tls.authority import Authority, KeyPair, names_in, seconds_until_due
from tests.support.builders import (
    gateway,
    gateway_config,
    listener,
    parameters,
    route,
    rule,
    tls_secret,
)
from tests.support.cluster.cluster import NAMESPACE, PATIENCE
from tests.support.kube.clients import metric, service, soon
from tests.support.kube.proxies import channel_to, secrets_given, xds_stream

KEYS = ["server/infra/red", "server/infra/blue"]
CA = f"{NAMESPACE}/ferrule-ca"


def unmanned(name):
    """A Gateway with a key of its own, and no Envoy."""
    return [
        tls_secret(f"infra/{name}", trustme.CA().issue_cert(f"{name}.test")),
        gateway(
            listener("https", 443, certificates=[name]),
            path=f"infra/{name}",
            infrastructure={"parametersRef": parameters("unmanned")},
        ),
    ]


def files_of(k8s, name):
    return k8s.secret(f"infra/ferrule-{name}")


@pytest.fixture(scope="module")
def follower(k8s):
    """The address of the replica that does not lead. Proxies reach no other."""
    leader = soon(lambda: k8s.get(f"leases {NAMESPACE}/ferrule") and k8s.leader())
    ((name, ip),) = (each for each in k8s.replicas().items() if each[0] != leader)
    k8s.patch(f"pods {NAMESPACE}/{name}", {"metadata": {"labels": {"role": "follower"}}})
    k8s.patch(f"services {NAMESPACE}/ferrule-xds", {"spec": {"selector": {"role": "follower"}}})
    k8s.apply(gateway_config("infra/unmanned", proxy={"replicas": 0}))
    k8s.apply(unmanned("red"), unmanned("blue"))
    soon(lambda: secrets_given(ip, files_of(k8s, "blue"), KEYS) == {"server/infra/blue"})
    return ip


def test_the_certificate_decides_and_the_node_id_does_not(k8s, follower):
    red = files_of(k8s, "red")
    assert secrets_given(follower, red, KEYS, node_id="infra/blue") == {"server/infra/red"}


def test_no_certificate_and_a_strangers_get_nothing(k8s, follower):
    red = files_of(k8s, "red")
    (identity,) = names_in(x509.load_pem_x509_certificate(red["proxy.crt"]))
    name = x509.load_pem_x509_certificate(red["ca.crt"]).subject.rfc4514_string()
    certificate, key = Authority.new(name.removeprefix("CN=")).issue(identity)
    strangers = red | {"proxy.crt": certificate.encode(), "proxy.key": key.encode()}
    for files in ({"ca.crt": red["ca.crt"]}, strangers):
        assert secrets_given(follower, files, KEYS, "infra/red") == grpc.StatusCode.UNAVAILABLE


def test_a_deleted_gateways_certificate_is_no_good_for_its_namesake(k8s, follower):
    keys = ["server/infra/green"]
    k8s.apply(unmanned("green"))
    old = files_of(k8s, "green")
    soon(lambda: secrets_given(follower, old, keys) == set(keys))
    k8s.remove("gateways infra/green")
    k8s.apply(unmanned("green"))
    soon(lambda: files_of(k8s, "green") != old)
    soon(lambda: secrets_given(follower, files_of(k8s, "green"), keys) == set(keys))
    assert secrets_given(follower, old, keys) == grpc.StatusCode.PERMISSION_DENIED


def test_a_proxy_cannot_speak_as_a_replica(k8s, follower):
    with channel_to(follower, files_of(k8s, "red")) as channel:
        tell = channel.stream_unary("/ferrule.v1.Replicas/TellVerdicts")
        with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
            tell(iter([b"[]"]), timeout=PATIENCE)


def test_a_proxy_on_a_follower_makes_its_gateway_programmed(k8s, follower):
    k8s.apply(gateway())
    assert k8s.gateway_client().outcome("any.test") == 404
    assert metric(f"{follower}:9900", "ferrule_leader") == 0


def test_an_old_envoy_shows_in_status_and_the_log_while_a_new_one_takes_changes(
    k8s, follower, edge
):
    old = {"user_agent_build_version": {"version": {"major_number": 1, "minor_number": 39}}}
    with xds_stream(follower, files_of(k8s, "edge")) as (send, _):
        send(XdsType.CLUSTER, node=old)
        soon(lambda: "Envoy 1.39.0 would ignore" in str(k8s.status("gateways infra/edge")))
        assert "A proxy is not supported." in str(k8s.logs())
        k8s.apply(route("shop/late", rule("absent"), host="late.test"))
        edge.comes_to(500, "late.test")
    soon(lambda: "Envoy 1.39.0" not in str(k8s.status("gateways infra/edge")))


def test_a_refusal_on_a_follower_reaches_the_route_and_a_metric(k8s, follower):
    def accepted():
        return [each["Accepted"] for each in k8s.parents("shop/refused")]

    k8s.apply(service("shop/api", 1), service("shop/web", 1))
    k8s.apply(route("shop/refused", rule("api", match="/api"), rule("web"), parent="infra/red"))
    soon(lambda: accepted() == ["True"])
    with xds_stream(follower, files_of(k8s, "red")) as (send, responses):
        send(XdsType.CLUSTER)
        refusal = {"message": "not to my taste"}
        # As Envoy would: first beside the other cluster, and then alone.
        with_it = (it for it in responses if any("shop/web" in each.name for each in it.resources))
        for response in islice(with_it, 2):
            send(XdsType.CLUSTER, response_nonce=response.nonce, error_detail=refusal)
        soon(lambda: accepted() == ["RefusedByProxy"])
        assert "not to my taste" in str(k8s.status("httproutes shop/refused"))
        assert metric(f"{follower}:9900", "ferrule_xds_nacks_total") == 2
    soon(lambda: accepted() == ["True"])


def test_a_new_ca_shuts_out_old_certificates_and_a_running_envoy_follows(k8s, follower, edge):
    old = files_of(k8s, "red")
    k8s.remove(f"secrets {CA}")
    soon(lambda: files_of(k8s, "red")["ca.crt"] != old["ca.crt"])
    new = files_of(k8s, "red")
    soon(lambda: secrets_given(follower, new, KEYS) == {"server/infra/red"})
    stale = old | {"ca.crt": new["ca.crt"]}
    assert secrets_given(follower, stale, KEYS) == grpc.StatusCode.UNAVAILABLE

    k8s.apply(service("shop/late", k8s.backend("late").port), route("shop/late", rule("late")))
    edge.comes_to("late", "late.test")


def make_due(k8s, name):
    """Ages a certificate in the CA's Secret."""
    files = k8s.secret(CA)
    stored = Authority(KeyPair(files[f"{name}.crt"].decode(), files[f"{name}.key"].decode()))
    due = stored.renewed(timedelta(0)).certificate
    k8s.patch(f"secrets {CA}", {"data": secret_data({f"{name}.crt": due})})


def test_the_ca_is_renewed_with_its_key_and_old_files_stay_good(k8s, follower):
    key, old = k8s.secret(CA)["ca.key"], files_of(k8s, "red")
    make_due(k8s, "ca")
    soon(lambda: files_of(k8s, "red")["ca.crt"] != old["ca.crt"])
    new = files_of(k8s, "red")
    assert seconds_until_due(x509.load_pem_x509_certificate(new["ca.crt"])) > 4 * 365 * 86_400
    assert (k8s.secret(CA)["ca.key"], new["proxy.crt"]) == (key, old["proxy.crt"])
    for files in (old, new):
        assert secrets_given(follower, files, KEYS) == {"server/infra/red"}


def test_the_cas_key_is_replaced_with_an_overlap(k8s, follower):
    def ask(seconds):
        request = {"ferrule.dev/replace-key-seconds": seconds}
        k8s.patch(f"secrets {CA}", {"metadata": {"annotations": request}})

    def is_served(files):
        return secrets_given(follower, files, KEYS) == {"server/infra/red"}

    old = files_of(k8s, "red")
    ask("an hour")
    soon(lambda: any("must be a number of seconds" in line["message"] for line in k8s.logs()))
    ask("3600")
    soon(lambda: files_of(k8s, "red")["proxy.crt"] != old["proxy.crt"])
    new = files_of(k8s, "red")
    soon(lambda: is_served(new))
    assert is_served(old)

    make_due(k8s, "previous")
    soon(lambda: files_of(k8s, "red")["ca.crt"] == k8s.secret(CA)["ca.crt"])
    assert set(k8s.secret(CA)) == {"ca.crt", "ca.key"}
    soon(lambda: not is_served(old | {"ca.crt": new["ca.crt"]}))
    assert is_served(new)
    assert is_served(files_of(k8s, "red"))
