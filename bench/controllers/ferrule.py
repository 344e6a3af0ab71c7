"""`ferrule serve`, on the benchmark's own Python."""

import contextlib
import sys
from pathlib import Path

import ferrule
from bench.cluster.control_plane import POD_ENVIRONMENT
from bench.controllers.base import Controller, page
from ferrule.envoy import pod
from tests.support.cluster.layout import NODE_IP
from tests.support.kube.clients import ClusterClient, soon

SOURCE = Path(ferrule.__file__).parent
_COMMAND = (
    *(sys.executable, "-m", "ferrule", "serve", f"--xds-service={NODE_IP}:9910"),
    *("--ingress-gateway=infra/edge", f"--ingress-status-address={NODE_IP}"),
)


class Ferrule(Controller):
    name = "Ferrule"

    def prepared(self, cluster, folder, task):
        environment = POD_ENVIRONMENT | {"PYTHONPATH": str(SOURCE.parent)}
        return contextlib.nullcontext((_COMMAND, environment))

    def is_ready(self):
        return page(9900, "/readyz") is not None

    def bootstrap(self, cluster, folder, address):
        """Lays out the files that Ferrule made for the proxy's Pod."""
        k8s = ClusterClient(cluster)
        for file, content in k8s.secret("infra/ferrule-edge").items():
            (folder / file).write_bytes(content)
        for file, text in soon(lambda: k8s.get("configmaps infra/ferrule-edge"))["data"].items():
            for mount in (pod.CONFIG_FOLDER, pod.CERTIFICATES_FOLDER, pod.RUN_FOLDER):
                text = text.replace(mount, str(folder))
            (folder / file).write_text(text)
        return folder / pod.BOOTSTRAP_FILE
