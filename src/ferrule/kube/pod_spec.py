"""The spec of a proxy's Pod. No I/O."""

import msgspec

from ferrule.envoy import pod
from ferrule.envoy.admin_access import UID_VARIABLE
from ferrule.envoy.bootstrap import FLAGS, in_zone
from ferrule.envoy.overload import within_memory
from ferrule.kube.api import Json
from ferrule.translate.assembly.deployments import ProxyDeployment

_USER = 65532
_FIRST_UNPRIVILEGED_PORT = 1024
_EXIT_SECONDS = 15  # for Envoy to end once it has drained
_REQUESTS = {"requests": {"cpu": "100m", "memory": "128Mi"}}
_LOW_PORTS = {"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}
# Kubernetes 1.35 and later copy this label from the Pod's node. Without it, the zone is empty.
_ZONE = {"apiVersion": "v1", "fieldPath": "metadata.labels['topology.kubernetes.io/zone']"}
# A LimitRange may have set it. With no limit, this is the memory of the node.
_MEMORY_LIMIT = {"resource": "limits.memory", "divisor": "1"}
_OF_THIS_POD = in_zone("$(ZONE)") | within_memory("$(MEMORY_LIMIT)")
_UID = {"apiVersion": "v1", "fieldPath": "metadata.uid"}
_ARGUMENTS = (
    *("--config-path", f"{pod.CONFIG_FOLDER}/{pod.BOOTSTRAP_FILE}"),
    *FLAGS,
    # Only the kubelet knows these values, so this part of the bootstrap cannot be in the file.
    *("--config-yaml", msgspec.json.encode(_OF_THIS_POD).decode()),
    *("--log-level", "warn"),
    *("--file-flush-interval-msec", "1000"),
)


def pod_spec(
    name: str, selector: Json, wanted: ProxyDeployment, default_image: str, drain_token: str
) -> Json:
    """`name` is that of the Pod's ServiceAccount, ConfigMap and Secret."""
    spec = {
        "serviceAccountName": name,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": pod.longest_stop(wanted.settings.drain_seconds)
        + _EXIT_SECONDS,
        "securityContext": _pod_security(wanted),
        "containers": [_container(wanted, default_image, drain_token)],
        "volumes": [
            {"name": "config", "configMap": {"name": name}},
            {"name": "xds", "secret": {"secretName": name}},
            {"name": "run", "emptyDir": {}},
        ],
    }
    if wanted.settings.network == "Host":
        spec |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    return spec | _placement(selector, wanted)


def _placement(selector: Json, wanted: ProxyDeployment) -> Json:
    """The defaults, under the fields of `proxy.pod`.

    Nodes are kept apart by anti-affinity. As a second spread constraint it would do nothing in a
    cluster without zones, since the scheduler scores only nodes that have every constraint's label.
    """
    given = msgspec.json.decode(msgspec.json.encode(wanted.settings.pod))
    del given["labels"], given["annotations"]
    placement: Json = {}
    if not wanted.settings.daemon_set:
        peers = {"labelSelector": {"matchLabels": selector}}
        zones = {
            "topologyKey": "topology.kubernetes.io/zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "matchLabelKeys": ["pod-template-hash"],  # ignores the Pods that a rollout replaces
        }
        nodes = {
            "weight": 100,
            "podAffinityTerm": peers | {"topologyKey": "kubernetes.io/hostname"},
        }
        apart = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [nodes]}}
        placement["topologySpreadConstraints"] = [peers | zones]
        given["affinity"] = apart | (given["affinity"] or {})
    return placement | {field: value for field, value in given.items() if value is not None}


def _needs_root(wanted: ProxyDeployment) -> bool:
    """Whether the proxy binds a low port of the node.

    A Pod cannot set a sysctl of the node's network, and only root gets added capabilities.
    """
    has_low_port = any(port < _FIRST_UNPRIVILEGED_PORT for port, _ in wanted.ports)
    return wanted.settings.network == "Host" and has_low_port


def _pod_security(wanted: ProxyDeployment) -> Json:
    context: Json = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    if wanted.settings.network != "Host":
        context["sysctls"] = [_LOW_PORTS]
    if _needs_root(wanted):
        return context | {"runAsNonRoot": False, "runAsUser": 0, "runAsGroup": _USER}
    if wanted.platform_assigns_user:
        return context
    return context | {"runAsUser": _USER, "runAsGroup": _USER}


def _container(wanted: ProxyDeployment, default_image: str, drain_token: str) -> Json:
    settings, port = wanted.settings, wanted.probe_port
    configured = msgspec.to_builtins(settings.resources) or _REQUESTS
    resources = {
        bound: {name: str(amount) for name, amount in amounts.items()}
        for bound, amounts in configured.items()
        if amounts
    }
    added = {"add": ["NET_BIND_SERVICE"]} if _needs_root(wanted) else {}
    ready = {"httpGet": {"path": "/ready", "port": port}}
    token = {"name": pod.DRAIN_HEADER, "value": drain_token}
    drain = {"httpGet": {"path": "/drain", "port": port, "httpHeaders": [token]}}
    return {
        "name": "envoy",
        "image": settings.image or default_image,
        "command": ["envoy"],
        "args": list(_ARGUMENTS),
        "env": [
            {"name": "ZONE", "valueFrom": {"fieldRef": _ZONE}},
            {"name": UID_VARIABLE, "valueFrom": {"fieldRef": _UID}},
            {"name": "MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": _MEMORY_LIMIT}},
        ],
        "ports": [{"name": "metrics", "containerPort": port}, *_host_ports(wanted)],
        "resources": resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]} | added,
        },
        "startupProbe": ready | {"periodSeconds": 1, "failureThreshold": 600},
        "readinessProbe": ready | {"periodSeconds": 2, "timeoutSeconds": 5},
        "livenessProbe": ready | {"timeoutSeconds": 5, "failureThreshold": 6},
        "lifecycle": {"preStop": drain},
        "volumeMounts": [
            {"name": "config", "mountPath": pod.CONFIG_FOLDER, "readOnly": True},
            {"name": "xds", "mountPath": pod.CERTIFICATES_FOLDER, "readOnly": True},
            {"name": "run", "mountPath": pod.RUN_FOLDER},
        ],
    }


def _host_ports(wanted: ProxyDeployment) -> list[Json]:
    """The container's ports, only for `HostPorts`. Listing one replaces the Pods."""
    ports = wanted.ports if wanted.settings.network == "HostPorts" else ()
    return [{"containerPort": port, "hostPort": port, "protocol": how} for port, how in ports]
