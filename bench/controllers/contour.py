"""`contour serve` for one Gateway, with the bootstrap that `contour bootstrap` writes."""

import contextlib
import json
import socket
import subprocess

import trustme

from bench.cluster.control_plane import GATEWAY_CLASS, POD_ENVIRONMENT
from bench.cluster.populations import TLS_HOSTS, TLS_PROXIES
from bench.controllers import base
from bench.requests.traffic import AUTH_HOST, AUTH_TIMEOUT, CA
from tests.support import builders as b
from tests.support.auth.builders import secret
from tests.support.cluster.layout import NODE_IP
from tests.support.httpproxy.builders import to

_XDS_PORT, _STATS_PORT = 8011, 8012  # its own 8001 and 8002 are also the backends'
_CA = trustme.CA()
_EXTENSION_KIND = "projectcontour.io/v1alpha1", "ExtensionService"
_VERIFIED = {"caSecret": "roots", "subjectName": AUTH_HOST, "subjectNames": [AUTH_HOST]}
_AUTH_SERVER = (
    secret("roots", {"ca.crt": CA.cert_pem.bytes().decode()}),
    b.manifest(*_EXTENSION_KIND, "auth", spec={"services": [to("auth")], "validation": _VERIFIED}),
)
# It has no auth for one HTTPRoute.
_ASK_AUTH_SERVER = {
    "globalExtAuth": {"extensionService": "default/auth", "responseTimeout": AUTH_TIMEOUT}
}
_SETTINGS = {
    "gateway": {"gatewayRef": {"namespace": "infra", "name": "edge"}},
    "accesslog-level": "disabled",
    "compression": {"algorithm": "disabled"},  # the others have no such filter by default
}


def _tls_flags(side, folder):
    """Writes the files of one side of xDS, which is "contour" or "envoy"."""
    certificate = _CA.issue_cert(side)
    blobs = {
        "cafile": _CA.cert_pem,
        "cert-file": certificate.cert_chain_pems[0],
        "key-file": certificate.private_key_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return [f"--{side}-{name}={folder / name}" for name in blobs]


class Contour(base.Controller):
    name = "Contour"
    crds = (_EXTENSION_KIND, ("projectcontour.io/v1", "TLSCertificateDelegation"))
    # It serves an HTTPProxy's own certificate only on such a listener.
    gateway = b.gateway(b.listener(), b.listener("https", 443, protocol="projectcontour.io/https"))
    port_offset = 8000
    # It holds a change for 100 ms unless its last rebuild was over 500 ms ago. Neither can be set.
    rest = 0.5

    def __init__(self, binary):
        self._binary = binary

    @contextlib.contextmanager
    def prepared(self, cluster, folder, task):
        settings = _SETTINGS | (_ASK_AUTH_SERVER if task.asks_auth else {})
        (folder / "contour.yaml").write_text(json.dumps(settings))
        command = (
            *(self._binary, "serve", "--config-path=contour.yaml", "--incluster"),
            *(f"--xds-address={NODE_IP}", f"--xds-port={_XDS_PORT}"),
            *(f"--stats-port={_STATS_PORT}", *_tls_flags("contour", folder)),
            *("--disable-leader-election", f"--ingress-class-name={GATEWAY_CLASS}"),
            f"--ingress-status-address={NODE_IP}",
            f"--kubernetes-client-qps={base.API_REQUESTS_A_SECOND}",
            f"--kubernetes-client-burst={base.API_REQUESTS_A_SECOND}",
            # It reads these at versions that Gateway API's standard channel no longer serves.
            *(f"--disable-feature={of}" for of in ("tlsroutes", "tcproutes", "backendtlspolicies")),
        )
        with base.created(cluster, *_AUTH_SERVER * task.asks_auth):
            yield command, POD_ENVIRONMENT

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((NODE_IP, _XDS_PORT)) == 0

    def bootstrap(self, cluster, folder, address):
        file = folder / "theirs.json"
        command = (
            *(self._binary, "bootstrap", file, f"--admin-address={folder}/admin.sock"),
            *(f"--xds-address={NODE_IP}", f"--xds-port={_XDS_PORT}", *_tls_flags("envoy", folder)),
        )
        subprocess.run(command, check=True, capture_output=True)
        node = {"id": folder.name, "cluster": "edge"}
        return base.write_bootstrap(folder, json.loads(file.read_text()) | {"node": node})

    def in_place_of(self, population):
        """It has no ListenerSets."""
        return TLS_PROXIES if population is TLS_HOSTS else population
