"""How each control plane is started, and the Envoy that it configures.

They take turns under one controller name, so each replaces the other's status and both read
objects of the same size.
"""

import json
import sys

from bench.cluster.stage import GATEWAY_CLASS
from ferrule.envoy import pod
from tests.cluster.cluster import NAMESPACE
from tests.cluster.layout import KUBECONFIG, NODE_IP
from tests.kuadrant.proxy import static_cluster
from tests.kube.site import CONTROLLER, Site, soon
from tests.support.builders import gateway, manifest

_ISTIO_PROXY = {"app": "edge"}
_ISTIO_XDS_PORT = 15010  # plaintext


class Ferrule:
    name = "Ferrule"
    readiness = 9900, "/readyz"
    command = (
        *(sys.executable, "-m", "ferrule", "serve", f"--kubeconfig={KUBECONFIG}"),
        f"--xds-service={NODE_IP}:9910",
    )

    def prepare(self, stage, folder):
        """Returns its environment."""
        return {"POD_NAMESPACE": NAMESPACE}

    def finish_starting(self, stage):
        """It is done once it is ready."""

    def bootstrap(self, stage, folder):
        """Lays out the files that Ferrule made for the proxy's Pod, and names the first."""
        site = Site(stage)
        for file, content in site.secret("infra/ferrule-edge").items():
            (folder / file).write_bytes(content)
        for file, text in soon(lambda: site.get("configmaps infra/ferrule-edge"))["data"].items():
            for mount in (pod.CONFIG_FOLDER, pod.CERTIFICATES_FOLDER, pod.RUN_FOLDER):
                text = text.replace(mount, str(folder))
            (folder / file).write_text(text)
        return folder / pod.BOOTSTRAP_FILE


class Istiod:
    name = "istiod"
    readiness = 8080, "/ready"

    def __init__(self, binary):
        self.command = (
            *(binary, "discovery", f"--kubeconfig={KUBECONFIG}", "--httpsAddr="),
            "--meshConfig=mesh.yaml",
            # At its own limit of 80 a second, the status of 5,000 routes takes over a minute.
            *("--kubernetesApiQPS=2000", "--kubernetesApiBurst=2000"),
        )

    def prepare(self, stage, folder):
        """Returns its environment. It finds a Gateway's proxies by the Service of this name."""
        # Its clusters would otherwise wait for certificates from Istio's agent.
        (folder / "mesh.yaml").write_text("enableAutoMtls: false")
        spec = {"selector": _ISTIO_PROXY, "ports": [{"name": "http", "port": 80}]}
        stage.apply(manifest("v1", "Service", f"infra/edge-{GATEWAY_CLASS}", spec=spec))
        return {
            "POD_NAMESPACE": NAMESPACE,
            "PILOT_DEBOUNCE_AFTER": "1ms",
            "PILOT_GATEWAY_API_CONTROLLER_NAME": CONTROLLER,
            "PILOT_GATEWAY_API_DEFAULT_GATEWAYCLASS_NAME": GATEWAY_CLASS,
            "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER": "false",
            "ENABLE_LEADER_ELECTION": "false",
            "VALIDATION_WEBHOOK_CONFIG_NAME": "",
            "INJECTION_WEBHOOK_CONFIG_NAME": "",
            # Filters that only Istio's own build of Envoy has.
            "PILOT_ENABLE_METADATA_EXCHANGE": "false",
            "PILOT_ENABLE_ALPN_FILTER": "false",
        }

    def finish_starting(self, stage):
        """At this debounce it often starts with no listener, until some Gateway changes."""
        passing = gateway(path="infra/passing")
        stage.apply(passing)
        stage.delete(passing)

    def bootstrap(self, stage, folder):
        ads = {
            "api_type": "DELTA_GRPC",
            "grpc_services": [{"envoy_grpc": {"cluster_name": "istiod"}}],
            "set_node_on_first_message_only": True,
        }
        from_ads = {"ads": {}, "initial_fetch_timeout": "0s"}
        istiod = static_cluster("istiod", _ISTIO_XDS_PORT, http2_protocol_options={})
        metadata = {"NAMESPACE": "infra", "LABELS": _ISTIO_PROXY, "CLUSTER_ID": "Kubernetes"}
        identity = f"router~{NODE_IP}~edge.infra~infra.svc.cluster.local"
        config = {
            "node": {"id": identity, "cluster": "edge", "metadata": metadata},
            "static_resources": {"clusters": [istiod]},
            "dynamic_resources": {
                "ads_config": ads,
                "cds_config": from_ads,
                "lds_config": from_ads,
            },
            # The savings that Ferrule's proxy has too.
            "cluster_manager": {"enable_deferred_cluster_creation": True},
            "deferred_stat_options": {"enable_deferred_creation_stats": True},
            "stats_config": {
                "stats_matcher": {"exclusion_list": {"patterns": [{"prefix": "cluster."}]}}
            },
            "stats_flush_on_admin": True,
        }
        file = folder / "bootstrap.json"
        file.write_text(json.dumps(config))
        return file
