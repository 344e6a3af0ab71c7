"""Istio's `pilot-discovery`, with a stock Envoy as its gateway."""

import contextlib
import json

from bench.cluster import api
from bench.cluster.control_plane import GATEWAY_CLASS, POD_ENVIRONMENT
from bench.cluster.populations import TLS_HOSTS
from bench.controllers import base
from tests.support.builders import gateway, manifest
from tests.support.cluster.cluster import NAMESPACE
from tests.support.kuadrant.proxy import static_cluster, typed
from tests.support.kube.clients import CONTROLLER, ClusterClient, on_node

_PROXY_LABELS = {"istio": "ingressgateway"}
_PROXY_NAME = f"edge-{GATEWAY_CLASS}"
_XDS_PORT = 15012
_HTTP_PORT = 15080  # its own 8080 is also that of Contour's Envoy
_OWN_DEBOUNCE = "100ms"
_AUTH_SERVER = {"service": "auth.default.svc.cluster.local", "port": 80}
_PROVIDERS = {"extensionProviders": [{"name": "auth", "envoyExtAuthzGrpc": _AUTH_SERVER}]}
_POLICY_KIND = "security.istio.io/v1", "AuthorizationPolicy"
_ASK_AUTH_SERVER = manifest(
    *_POLICY_KIND,
    "infra/auth",
    spec={"action": "CUSTOM", "provider": {"name": "auth"}, "rules": [{}]},
)
# With automatic mutual TLS, its clusters would wait for certificates from Istio's agent.
_MESH = {"enableAutoMtls": False, "ingressClass": GATEWAY_CLASS}
_ENVIRONMENT = POD_ENVIRONMENT | {
    "PILOT_GATEWAY_API_CONTROLLER_NAME": CONTROLLER,
    "PILOT_GATEWAY_API_DEFAULT_GATEWAYCLASS_NAME": GATEWAY_CLASS,
    "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER": "false",
    "PILOT_ENABLE_STRICT_GATEWAY_MERGING": "false",  # so the proxy serves Ingresses too
    "ENABLE_LEADER_ELECTION": "false",
    "VALIDATION_WEBHOOK_CONFIG_NAME": "",
    "INJECTION_WEBHOOK_CONFIG_NAME": "",
    # Filters that only Istio's own build of Envoy has.
    "PILOT_ENABLE_METADATA_EXCHANGE": "false",
    "PILOT_ENABLE_ALPN_FILTER": "false",
}


class Istiod(base.Controller):
    name = "istiod"
    crds = (_POLICY_KIND,)

    def __init__(self, binary, debounce):
        self._debounce = debounce
        self._command = (
            *(binary, "discovery", "--meshConfig=mesh.yaml"),
            *("--httpsAddr=", f"--httpAddr=:{_HTTP_PORT}"),
            f"--kubernetesApiQPS={base.API_REQUESTS_A_SECOND}",
            f"--kubernetesApiBurst={base.API_REQUESTS_A_SECOND}",
        )

    @contextlib.contextmanager
    def prepared(self, cluster, folder, task):
        (folder / "mesh.yaml").write_text(
            json.dumps(_MESH | (_PROVIDERS if task.asks_auth else {}))
        )
        # istiod knows a Gateway's proxies by this Service and account.
        ports = [{"name": "http", "port": 80}, {"name": "https", "port": 443}]
        path = f"infra/{_PROXY_NAME}"
        cluster.apply(
            manifest("v1", "Service", path, spec={"selector": _PROXY_LABELS, "ports": ports}),
            manifest("v1", "ServiceAccount", path),
        )
        # Among a thousand ListenerSets, it serves nothing for minutes at a debounce of 1 ms.
        is_hurried = task.is_timed and task.population is not TLS_HOSTS
        debounce = {"PILOT_DEBOUNCE_AFTER": self._debounce if is_hurried else _OWN_DEBOUNCE}
        with base.created(cluster, *[_ASK_AUTH_SERVER] * task.asks_auth):
            yield self._command, _ENVIRONMENT | debounce

    def is_ready(self):
        return base.page(_HTTP_PORT, "/ready") is not None

    def finish_starting(self):
        """At a short debounce it often starts with no listener, until some Gateway changes."""
        for verb in (api.create, api.delete):
            api.write_all(verb, [gateway(path="infra/passing")])

    def bootstrap(self, cluster, folder, address):
        token = cluster.kubectl(
            *("create", "token", _PROXY_NAME, "--namespace=infra", "--audience=istio-ca")
        )
        login = {"key": "authorization", "value": f"Bearer {token.strip()}"}
        service = {"envoy_grpc": {"cluster_name": "istiod"}, "initial_metadata": [login]}
        ads = {
            "api_type": "DELTA_GRPC",
            "grpc_services": [service],
            "set_node_on_first_message_only": True,
        }
        metadata = {"NAMESPACE": "infra", "LABELS": _PROXY_LABELS, "CLUSTER_ID": "Kubernetes"}
        identity = f"router~{address}~{folder.name}.infra~infra.svc.cluster.local"
        config = {
            "node": {"id": identity, "cluster": "edge", "metadata": metadata},
            "static_resources": {"clusters": [_xds_cluster(cluster)]},
            "dynamic_resources": {
                "ads_config": ads,
                "cds_config": base.FROM_ADS,
                "lds_config": base.FROM_ADS,
            },
        }
        return base.write_bootstrap(folder, config)


def _xds_cluster(cluster):
    """Over TLS, since istiod gives certificates only to a proxy that it has authenticated."""
    root = ClusterClient(cluster).secret(f"{NAMESPACE}/istio-ca-secret")["ca-cert.pem"].decode()
    trust = {"trusted_ca": {"inline_string": root}}
    tls = typed(
        "transport_sockets.tls.v3.UpstreamTlsContext",
        common_tls_context={"validation_context": trust, "alpn_protocols": ["h2"]},
    )
    socket = {"name": "tls", "typed_config": tls}
    return on_node(
        static_cluster("istiod", _XDS_PORT, http2_protocol_options={}, transport_socket=socket)
    )
