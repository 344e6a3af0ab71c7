"""The objects that run one Gateway's proxies. No I/O."""

import re
from functools import reduce

import msgspec

from ferrule.core.ref import Ref
from ferrule.envoy import pod
from ferrule.envoy.resource import digest
from ferrule.kube.api import SECRETS, Collection, Json
from ferrule.kube.authority import secret_data
from ferrule.kube.drain_tokens import TOKEN_KEY
from ferrule.kube.options import Options
from ferrule.kube.pod_spec import pod_spec
from ferrule.kube.scaling import initial_replicas
from ferrule.kube.strategic_merge import patched
from ferrule.resources.base import GATEWAY_GROUP
from ferrule.resources.proxy_settings import PodSettings, ServiceSettings
from ferrule.tls.authority import KeyPair
from ferrule.translate.assembly.deployments import ProxyDeployment

SERVICES = Collection("v1", "Service", "services")
DEPLOYMENTS = Collection("apps/v1", "Deployment", "deployments")
DAEMON_SETS = Collection("apps/v1", "DaemonSet", "daemonsets")
CONFIG_MAPS = Collection("v1", "ConfigMap", "configmaps")
_ACCOUNTS = Collection("v1", "ServiceAccount", "serviceaccounts")
_BUDGETS = Collection("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
_AUTOSCALERS = Collection("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
WORKLOADS = (DEPLOYMENTS, DAEMON_SETS)
NEEDED_BY_PODS = (_ACCOUNTS, SECRETS, CONFIG_MAPS)
PROVISIONED = (*NEEDED_BY_PODS, *WORKLOADS, SERVICES, _BUDGETS, _AUTOSCALERS)
PROXY_LABEL = "ferrule.dev/proxy"

_MAX_LABEL_LENGTH = 63
_RESERVED_ANNOTATIONS = (
    "deployment.kubernetes.io/",  # Kubernetes writes these, so setting them would start a loop
    "deprecated.daemonset.",
    "container.apparmor.security.beta.kubernetes.io/",  # could run Envoy unconfined
    "ferrule.dev/",
)
# The annotations of load balancers and DNS controllers. On a Pod, an edit would only replace it.
_FOR_SERVICES = re.compile(
    r"service\.|([^/]*\.)?(external-dns|metallb|lbipam|kube-vip|load-?balancer|lb)[./]"
    r"|(cloud\.google\.com|networking\.gke\.io|(oci|oci-[-a-z]+)\.oraclecloud\.com)/"
    r"|kubernetes\.(digitalocean|civo)\.com/|cert-manager\.io/"
)


def _as_label(text: str) -> str:
    """The text if it is a DNS label, and otherwise a shortened form with a hash."""
    if len(text) <= _MAX_LABEL_LENGTH and "." not in text:
        return text
    return f"{re.sub('[^a-z0-9]', '-', text[: _MAX_LABEL_LENGTH - 9])}-{digest(text.encode())[:8]}"


def name_for(gateway: Ref) -> str:
    return _as_label(f"ferrule-{gateway.name}")


def installation_label(options: Options) -> tuple[str, str]:
    return "ferrule.dev/controller", digest(options.settings.controller_name.encode())


def owner_of(raw: Json) -> Ref | None:
    """The Gateway for which this object was made."""
    metadata = raw["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        gateway = Ref("Gateway", metadata["namespace"], owner["name"])
        is_gateway = owner["kind"] == "Gateway" and owner["apiVersion"].startswith(GATEWAY_GROUP)
        if is_gateway and name_for(gateway) == metadata["name"]:
            return gateway
    return None


def workload_of(wanted: ProxyDeployment) -> Collection:
    return DAEMON_SETS if wanted.settings.daemon_set else DEPLOYMENTS


def _settable(annotations: dict[str, str] | None) -> dict[str, str]:
    given = (annotations or {}).items()
    return {key: value for key, value in given if not key.startswith(_RESERVED_ANNOTATIONS)}


class Manifests:
    def __init__(self, gateway: Ref, wanted: ProxyDeployment, options: Options) -> None:
        self._gateway = gateway
        self._wanted = wanted
        self._settings = wanted.settings
        self._options = options
        self._name = name_for(gateway)
        self._selector = {PROXY_LABEL: self._name}
        fits = len(gateway.name) <= _MAX_LABEL_LENGTH
        self._own_labels = {
            "app.kubernetes.io/name": "ferrule-proxy",
            "app.kubernetes.io/managed-by": "ferrule",
            f"{GATEWAY_GROUP}/gateway-name": gateway.name if fits else _as_label(gateway.name),
            **dict([installation_label(options)]),
            **self._selector,
        }

    def all(self, pair: KeyPair, ca: str, drain_token: str) -> dict[Collection, Json]:
        """The objects that the Gateway needs, in order of creation."""
        options, wanted = self._options, self._wanted
        files = pod.config_files(
            self._gateway.path,
            options.xds_service,
            "::" if options.has_ipv6 else options.settings.bind,
            wanted.probe_port,
            pod.Drain(drain_token, wanted.settings.drain_seconds),
        )
        pems = {pod.CERTIFICATE_FILE: pair.certificate, pod.KEY_FILE: pair.key, pod.CA_FILE: ca}
        contents: dict[Collection, Json | None] = {
            _ACCOUNTS: {"automountServiceAccountToken": False},
            SECRETS: {"data": secret_data(pems | {TOKEN_KEY: drain_token})},
            CONFIG_MAPS: {"data": files | {TOKEN_KEY: drain_token}},
            workload_of(wanted): self._workload(digest(msgspec.json.encode(files)), drain_token),
            SERVICES: self._service(),
            _BUDGETS: self._budget(),
            _AUTOSCALERS: self._autoscaler(),
        }
        return {
            kind: self._with_ownership(content) for kind, content in contents.items() if content
        }

    def initial(self, objects: dict[Collection, Json]) -> dict[Collection, Json]:
        """The fields that `objects` get when they are created, and that are never repaired."""
        initial = {DEPLOYMENTS: initial_replicas(self._settings, self._options)}
        # Only at first, since a load balancer may not survive a change of its IP families.
        spec = objects[SERVICES]["spec"]
        is_stated = "ipFamilyPolicy" in spec or len(self._settings.service.ip_families or ()) == 1
        if self._options.has_ipv6 and not is_stated:
            initial[SERVICES] = {"spec": {"ipFamilyPolicy": "PreferDualStack"}}
        return initial

    def _with_ownership(self, content: Json) -> Json:
        """Whatever a patch says, an object keeps its name, its owner and Ferrule's labels."""
        owner = {
            "apiVersion": f"{GATEWAY_GROUP}/v1",
            "kind": "Gateway",
            "name": self._gateway.name,
            "uid": self._wanted.gateway_uid,
            "controller": True,
        }
        own = {"name": self._name, "labels": self._own_labels, "ownerReferences": [owner]}
        owned: Json = patched({"metadata": self._metadata()} | content, {"metadata": own})
        return owned

    def _metadata(self, part: PodSettings | ServiceSettings | None = None) -> Json:
        labels, annotations = (part.labels, part.annotations) if part else (None, None)
        given = (self._wanted.labels | (labels or {})).items()
        return {
            # The controller selects objects by its own labels.
            "labels": {key: value for key, value in given if not key.startswith("ferrule.dev/")},
            "annotations": _settable(self._wanted.annotations) | _settable(annotations),
        }

    def _service(self) -> Json:
        wanted, given = self._wanted, self._settings.service
        default_type = "LoadBalancer" if self._settings.network == "Pod" else "ClusterIP"
        spec: Json = {
            "type": self._settings.service_type or default_type,
            "ports": [
                {"name": f"{how.lower()}-{port}", "protocol": how, "port": port, "targetPort": port}
                for port, how in wanted.ports
            ],
            "ipFamilyPolicy": given.ip_family_policy,
            "ipFamilies": list(given.ip_families or ()) or None,
        }
        # The API server refuses the fields that do not go with a Service's type.
        if spec["type"] == "NodePort":
            spec["externalTrafficPolicy"] = given.external_traffic_policy
        if spec["type"] == "LoadBalancer":
            spec |= {
                "externalTrafficPolicy": given.external_traffic_policy or "Local",
                "loadBalancerClass": given.load_balancer_class,
                "loadBalancerSourceRanges": list(given.load_balancer_source_ranges or ()) or None,
                "allocateLoadBalancerNodePorts": given.allocate_load_balancer_node_ports,
                # Never externalIPs, with which a tenant could take any address's traffic.
                "loadBalancerIP": wanted.addresses[0] if len(wanted.addresses) == 1 else None,
            }
        spec = {field: value for field, value in spec.items() if value is not None}
        return _in_turn(
            {"metadata": self._metadata(given), "spec": spec},
            *(patches.service for patches in wanted.patches),
            {"spec": {"selector": {"$patch": "replace"} | self._selector}},
        )

    def _workload(self, config_digest: str, drain_token: str) -> Json:
        wanted, metadata = self._wanted, self._metadata(self._settings.pod)
        for key in filter(_FOR_SERVICES.match, wanted.annotations.keys()):
            metadata["annotations"].pop(key, None)
        # Envoy reads its bootstrap once, so a new one needs new Pods.
        metadata["annotations"]["ferrule.dev/bootstrap"] = config_digest
        spec = pod_spec(self._name, self._selector, wanted, self._options.proxy_image, drain_token)
        # A new Pod is ready before an old one stops, unless both would need the node's ports.
        if self._settings.daemon_set:
            surge = int(self._settings.network == "Pod")
            field, rolling = "updateStrategy", {"maxSurge": surge, "maxUnavailable": 1 - surge}
        else:
            field, rolling = "strategy", {"maxUnavailable": 0}
        strategy = {field: {"type": "RollingUpdate", "rollingUpdate": rolling}}
        selected = {
            "selector": {"$patch": "replace", "matchLabels": self._selector},
            "template": {"metadata": {"labels": self._own_labels}},
        }
        template = {"metadata": metadata, "spec": spec}
        return _in_turn(
            {"metadata": self._metadata(), "spec": strategy | {"template": template}},
            *(patches.workload for patches in wanted.patches),
            {"spec": selected},
        )

    def _budget(self) -> Json | None:
        spec = {
            "selector": {"matchLabels": self._selector},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }
        return None if self._settings.daemon_set else {"spec": spec}

    def _autoscaler(self) -> Json | None:
        if not (scaling := self._settings.autoscaling):
            return None
        target = {"type": "Utilization", "averageUtilization": scaling.target_cpu}
        # Envoy's container alone: a sidecar with no request would leave the Pod's utilisation
        # undefined.
        cpu = {"name": "cpu", "container": "envoy", "target": target}
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self._name},
            "minReplicas": scaling.min_replicas,
            "maxReplicas": scaling.max_replicas,
            "metrics": [{"type": "ContainerResource", "containerResource": cpu}],
        }
        return {"spec": spec}


def _in_turn(original: Json, *patches: Json | None) -> Json:
    result: Json = reduce(patched, filter(None, patches), original)
    return result
