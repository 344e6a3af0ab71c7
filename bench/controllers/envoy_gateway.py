"""Envoy Gateway. The Deployment that it makes gets no Pod, so the benchmark starts the Envoy."""

import contextlib

import trustme

from bench.controllers import base
from tests.support import builders as b
from tests.support.auth.builders import secret
from tests.support.kuadrant.control_planes import from_envoy_gateway
from tests.support.kuadrant.peers import envoy_gateway_in
from tests.support.kube.clients import CONTROLLER, namespace, on_node

_NAMESPACE = "envoy-gateway-system"
_METRICS_PORT = 19001
_CA = trustme.CA()
_POLICY_KIND = "gateway.envoyproxy.io/v1alpha1", "SecurityPolicy"
_ASK_AUTH_SERVER = b.manifest(
    *_POLICY_KIND,
    "auth",
    spec={
        "targetRefs": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "app"}],
        "extAuth": {"grpc": {"backendRefs": [b.backend("auth")]}},
    },
)
_LIMIT = {"qps": base.API_REQUESTS_A_SECOND, "burst": base.API_REQUESTS_A_SECOND}
_SETTINGS = {
    "gateway": {"controllerName": CONTROLLER},
    "envoyProxy": {
        "telemetry": {"accessLog": {"disable": True}},
        "mergeBackends": {},  # a cluster for each Service, as the others have, not for each rule
    },
}


class EnvoyGateway(base.Controller):
    name = "Envoy Gateway"
    crds = (_POLICY_KIND,)
    port_offset = 10_000
    rest = 0  # it goes through every route's status after a change, which would delay the next

    def __init__(self, binary):
        self._binary = binary

    @contextlib.contextmanager
    def prepared(self, cluster, folder, task):
        identity = b.tls_secret(f"{_NAMESPACE}/envoy", _CA.issue_cert("envoy"))
        hmac = secret(f"{_NAMESPACE}/envoy-oidc-hmac", {"hmac-secret": "unused"})
        cluster.apply(namespace(_NAMESPACE), identity, hmac)  # as its installation does
        kubernetes = {"client": {"rateLimit": _LIMIT}}
        with base.created(cluster, *[_ASK_AUTH_SERVER] * task.asks_auth):
            yield envoy_gateway_in(folder, self._binary, cluster, _CA, kubernetes, **_SETTINGS)

    def is_ready(self):
        """Its /readyz answers before it has translated anything."""
        return b"xds_snapshot_create_total" in (base.page(_METRICS_PORT, "/metrics") or b"")

    def bootstrap(self, cluster, folder, address):
        clusters, theirs = from_envoy_gateway(_CA, "edge")
        ads = theirs["dynamic_resources"]["ads_config"] | {"set_node_on_first_message_only": True}
        config = {
            "node": theirs["node"] | {"id": folder.name},
            "static_resources": {"clusters": on_node(clusters)},
            "dynamic_resources": {
                "ads_config": ads,
                "cds_config": base.FROM_ADS,
                "lds_config": base.FROM_ADS,
            },
        }
        return base.write_bootstrap(folder, config)

    def stand_down(self, process):
        """It holds port 8080, which Contour's Envoy needs. Its own retries only one stream."""
        process.kill()
        process.wait()
