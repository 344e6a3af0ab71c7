"""The certificates of xDS itself. The proxies' own last 8 s, and so are renewed all the time."""

from datetime import timedelta

from cryptography import x509

from ferrule.certificates import Authority, KeyPair, names_in
from ferrule.kube.authority import secret_data
from tests.cluster.cluster import NAMESPACE
from tests.soak.faults import reconnect

_CA = f"{NAMESPACE}/ferrule-ca"
_PROXIES = "shop/ferrule-edge"


def stored_authority(stage):
    files = stage.secret(_CA)
    return Authority(KeyPair(files["ca.crt"].decode(), files["ca.key"].decode()))


def lasting_proxy_files(stage):
    """What a proxy's Secret holds, with a certificate that will not expire meanwhile."""
    files = stage.secret(_PROXIES)
    (identity,) = names_in(x509.load_pem_x509_certificate(files["proxy.crt"]))
    certificate, key = stored_authority(stage).issue(identity)
    return files | {"proxy.crt": certificate.encode(), "proxy.key": key.encode()}


def _comes_to_another_ca(stage, old):
    """The controller issues itself a certificate from each CA, which a new connection meets."""

    def is_replaced():
        current = stored_authority(stage).certificate
        return current != old.certificate and stage.secret(_PROXIES)["ca.crt"] == current.encode()

    stage.tally.awaits("the proxies' Secret has the new CA alone", is_replaced)
    reconnect(stage)


def xds_ca_renewal(stage, _):
    due = stored_authority(stage).renewed(timedelta(0))
    stage.patch(f"secrets {_CA}", {"data": secret_data({"ca.crt": due.certificate})})
    _comes_to_another_ca(stage, due)


def xds_ca_replacement(stage, _):
    old = stored_authority(stage)
    request = {"ferrule.dev/replace-key-seconds": "3"}
    stage.patch(f"secrets {_CA}", {"metadata": {"annotations": request}})
    stage.tally.awaits("a new key", lambda: stored_authority(stage).pair.key != old.pair.key)
    reconnect(stage)  # within the overlap, unless the machine is slow
    _comes_to_another_ca(stage, old)


def xds_ca_deletion(stage, _):
    old = stored_authority(stage)
    stage.remove(f"secrets {_CA}")
    _comes_to_another_ca(stage, old)
