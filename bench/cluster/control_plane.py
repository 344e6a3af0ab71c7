"""The API server, and the objects in it that every controller is given."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from bench.cluster import api, backends
from bench.cluster.background import in_background
from bench.sampling import PATIENCE
from tests.support import builders as b
from tests.support.cluster import layout
from tests.support.cluster.cluster import NAMESPACE, Cluster
from tests.support.kube.clients import CONTROLLER, namespace

GATEWAY_CLASS = "ferrule"
GATEWAY = b.gateway(allowedListeners={"namespaces": {"from": "All"}})
# With these and the files of `_ACCOUNT`, a controller finds the API server as it would in a Pod.
POD_ENVIRONMENT = {
    "POD_NAMESPACE": NAMESPACE,
    "KUBERNETES_SERVICE_HOST": layout.NODE_IP,
    "KUBERNETES_SERVICE_PORT": layout.API_URL.rpartition(":")[2],
}
_ACCOUNT = Path("/run/secrets/kubernetes.io/serviceaccount")  # the sandbox has its own /run


def schemaless_crd(api_version, kind):
    """For another project's kind, whose schema only the API server would use."""
    (group, version), plural = api_version.split("/"), api.plural_of(kind)
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    stored = {"served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "schema": {"openAPIV3Schema": anything}, **stored}],
    }
    name = f"{plural}.{group}"
    return b.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


class BenchCluster(Cluster):
    """With no node, kube-proxy or controller manager, which would compete for the cores."""

    def __init__(self, crds=()):
        """`crds` has the API version and kind of each that a peer needs."""
        super().__init__(channel="standard")
        self._crds = [("projectcontour.io/v1", "HTTPProxy"), *crds]
        self._namespaces = set()
        self._held, self._population = {}, None

    def __enter__(self):
        super().__enter__()
        # `ip netns add` would make this mount, and leave it.
        subprocess.run(["mount", "--mkdir", "-t", "tmpfs", "netns", "/run/netns"], check=True)
        self._cleanup.callback(subprocess.run, ["umount", "/run/netns"], check=True)
        self._cleanup.enter_context(in_background(backends.serve))
        return self

    def _boot(self):
        # Fewer collections in etcd and the API server. No controller inherits this.
        os.environ["GOGC"] = "400"
        self._start("etcd")
        self.start_api_server()
        self.apply([schemaless_crd(*each) for each in self._crds])
        self.install_gateway_api(self._channel)
        self.install_ferrule_crds()
        spec = {"controllerName": CONTROLLER}
        self.apply(
            [namespace(name) for name in ("infra", NAMESPACE)],
            b.manifest(b.GATEWAY_API, "GatewayClass", GATEWAY_CLASS, spec=spec),
            GATEWAY,
        )
        self._namespaces |= {"default", "infra"}
        _ACCOUNT.mkdir(parents=True, exist_ok=True)
        shutil.copy(layout.CA, _ACCOUNT / "ca.crt")
        (_ACCOUNT / "token").write_text(layout.ADMIN_TOKEN)

    def hold(self, population, size):
        """Writes only the objects that differ from the last population's. Says if any do."""
        if self._population == (population, size):
            return False
        wanted = {api.url_of(each): each for each in b.flattened(population.objects(size))}
        spaces = set(map(api.namespace_of, wanted.values()))
        api.write_all(api.create, map(namespace, spaces - self._namespaces))
        self._namespaces |= spaces
        api.write_all(api.delete, _differing(self._held, wanted))
        api.write_all(api.create, _differing(wanted, self._held))
        self._held, self._population = wanted, (population, size)
        return True

    @contextlib.contextmanager
    def watching(self, manifest):
        """Yields the coming events of the objects of this one's kind, as lines."""
        url = api.collection_of(manifest, all_namespaces=True)
        listed = self.api.get(url, params={"limit": 1}).raise_for_status().json()
        query = {"watch": "1", "resourceVersion": listed["metadata"]["resourceVersion"]}
        with self.api.stream("GET", url, params=query, timeout=PATIENCE) as response:
            yield response.raise_for_status().iter_lines()


def _differing(these, those):
    return [manifest for url, manifest in these.items() if those.get(url) != manifest]
