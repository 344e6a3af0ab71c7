"""An Envoy for a scenario, configured by istiod on a real API server."""

import contextlib
import json
import tempfile
from pathlib import Path

from bench.cluster.controllers import Istiod
from bench.cluster.proxy import running
from bench.cluster.stage import Stage
from bench.requests.proxies import Proxy, envoy
from bench.requests.scenarios import Scenario, objects
from tests.cluster.layout import NODE_IP
from tests.kube.site import on_node
from tests.support.builders import manifest

_AUTH_SERVER = {"service": "auth.default.svc.cluster.local", "port": 80}
_PROVIDERS = {"extensionProviders": [{"name": "auth", "envoyExtAuthzGrpc": _AUTH_SERVER}]}
_ASK_AUTH_SERVER = manifest(
    *("security.istio.io/v1", "AuthorizationPolicy", "infra/auth"),
    spec={"action": "CUSTOM", "provider": {"name": "auth"}, "rules": [{}]},
)
# Without Istio's schema, which only the API server would use.
_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_POLICIES = manifest(
    "apiextensions.k8s.io/v1",
    *("CustomResourceDefinition", "authorizationpolicies.security.istio.io"),
    spec={
        "group": "security.istio.io",
        "scope": "Namespaced",
        "names": {"kind": "AuthorizationPolicy", "plural": "authorizationpolicies"},
        "versions": [{"name": "v1", "schema": _ANYTHING, "served": True, "storage": True}],
    },
)


@contextlib.contextmanager
def cluster(binary):
    """Yields a function like those in `proxies`."""
    istiod = Istiod(binary)

    @contextlib.contextmanager
    def proxy(scenario):
        stage.apply(on_node(objects(scenario)))
        with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
            if scenario is Scenario.AUTH:
                stage.apply(_ASK_AUTH_SERVER)
                stack.callback(stage.delete, _ASK_AUTH_SERVER)
            folder = Path(name)
            # Its debounce costs requests nothing, so it keeps its default.
            env = istiod.prepare(stage, folder) | {"PILOT_DEBOUNCE_AFTER": "100ms"}
            mesh = folder / "mesh.yaml"
            mesh.write_text(json.dumps(json.loads(mesh.read_text()) | _PROVIDERS))
            stack.enter_context(running(istiod.command, folder, env))
            bootstrap = json.loads(istiod.bootstrap(stage, folder, NODE_IP).read_text())
            yield Proxy(stack.enter_context(envoy(bootstrap)), NODE_IP, scenario.port)

    with Stage() as stage:
        stage.apply(_POLICIES)
        yield proxy
