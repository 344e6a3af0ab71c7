"""The API server, and the objects in it that every controller is given."""

import contextlib
import json
import os
import ssl
from concurrent.futures import ThreadPoolExecutor

from bench import workload
from tests.cluster import layout
from tests.cluster.cluster import NAMESPACE, Cluster
from tests.kube.site import CONTROLLER, NodeBackend, namespace, on_node
from tests.support import builders as b
from tests.support.running import Client

GATEWAY_CLASS = "ferrule"
ROUTES = f"/apis/{b.GATEWAY_API}/namespaces/default/httproutes"
_PATHS = {
    "HTTPRoute": ROUTES,
    "Service": "/api/v1/namespaces/default/services",
    "EndpointSlice": "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
}
_ADDED = {"labelSelector": "added"}
_HEADERS = layout.ADMIN_HEADERS | {"content-type": "application/json"}
_LOADERS = 4
_LONGEST_BACKLOG = 600  # seconds, for a controller to write the status of every route


class Writer(Client):
    """Creates objects with less work of its own than httpx, which would be timed too."""

    def __init__(self):
        address, _, port = layout.API_URL.removeprefix("https://").partition(":")
        super().__init__(address, int(port), ssl.create_default_context(cafile=layout.CA), address)
        self.connect()

    def send_create(self, manifest):
        self.request("POST", _PATHS[manifest["kind"]], json.dumps(manifest).encode(), _HEADERS)

    def confirm(self):
        response = self.getresponse()
        body = response.read()
        assert response.status == 201, body


class Stage(Cluster):
    """With no node, kube-proxy or controller manager, which would compete for the cores."""

    def __init__(self):
        super().__init__(channel="standard")
        self.routes = self._services = 0

    def _boot(self):
        # Fewer collections in etcd and the API server. No controller inherits this.
        os.environ["GOGC"] = "400"
        self._start("etcd")
        self.start_api_server()
        self.install_gateway_api(self._channel)
        self.install_ferrule_crds()
        self._backend = NodeBackend("bench")
        spec = {"controllerName": CONTROLLER}
        self.apply(
            [namespace(name) for name in ("infra", NAMESPACE)],
            b.manifest(b.GATEWAY_API, "GatewayClass", GATEWAY_CLASS, spec=spec),
            b.gateway(),
        )

    def grow(self, routes, spare_services):
        """The spare Services are for the routes that will be added."""
        services = range(self._services, routes + spare_services)
        backends = on_node([workload.service(number, self._backend.port) for number in services])
        objects = [*b.flattened(backends), *map(workload.route, range(self.routes, routes))]
        with ThreadPoolExecutor(_LOADERS) as pool:
            list(pool.map(_create, (objects[first::_LOADERS] for first in range(_LOADERS))))
        self.routes, self._services = routes, services.stop

    @contextlib.contextmanager
    def watching_added(self):
        """Yields the events of the routes from `added_route`, as lines."""
        query = _ADDED | {"watch": "1", "resourceVersion": "0"}
        with self.api.stream("GET", ROUTES, params=query, timeout=_LONGEST_BACKLOG) as response:
            yield response.raise_for_status().iter_lines()

    def remove(self, number):
        name = workload.route(number)["metadata"]["name"]
        self.api.delete(f"{ROUTES}/{name}").raise_for_status()


def added_route(number):
    route = workload.route(number)
    route["metadata"]["labels"] = {"added": "true"}
    return route


def _create(objects):
    with contextlib.closing(Writer()) as writer:
        for each in objects:
            writer.send_create(each)
            writer.confirm()
