"""What the status of a workload and of its Pods says about a Gateway's proxies. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from ferrule.kube.api import Json

REFUSED = "FailedCreate"
_STARTING = ("ContainerCreating", "PodInitializing")


class Failure(NamedTuple):
    reason: str  # Kubernetes's own
    message: str


class PodHealth(NamedTuple):
    """All that is kept of a Pod."""

    failure: Failure | None
    node_ips: tuple[str, ...]  # empty unless the Pod is ready


def pod_health(pod: Json) -> PodHealth | None:
    """None for a Pod that is stopping, or that was evicted and has been replaced."""
    status = pod.get("status", {})
    if "deletionTimestamp" in pod["metadata"] or status.get("phase") in ("Failed", "Succeeded"):
        return None
    is_ready = _condition(pod, "Ready", "True")
    node_ips = tuple(entry["ip"] for entry in status.get("hostIPs", ()) if is_ready)
    return PodHealth(_pod_failure(pod), node_ips)


def _pod_failure(pod: Json) -> Failure | None:
    name, status = pod["metadata"]["name"], pod.get("status", {})
    if unscheduled := _condition(pod, "PodScheduled", "False"):
        message = f"Pod {name} cannot be scheduled: {unscheduled.get('message', '')}"
        return Failure("Unschedulable", message)
    for container in (
        *status.get("initContainerStatuses", ()),
        *status.get("containerStatuses", ()),
    ):
        waiting = container.get("state", {}).get("waiting", {})
        if (reason := waiting.get("reason")) and reason not in _STARTING:
            message = f"Pod {name} cannot start ({reason}): {waiting.get('message', '')}"
            if ended := container.get("lastState", {}).get("terminated"):
                message += f" It last ended with {ended.get('reason') or ended['exitCode']}."
            return Failure(reason, message)
    return None


def failure_of(workload: Json, pods: Iterable[PodHealth]) -> Failure | None:
    """The most specific cause. A DaemonSet reports a refused Pod only in an Event."""
    if failures := [pod.failure for pod in pods if pod.failure]:
        return min(failures)
    # This may be about an old ReplicaSet, which stays until new Pods are ready.
    if refused := _condition(workload, "ReplicaFailure", "True"):
        return refusal(refused)
    if stalled := _condition(workload, "Progressing", "False"):
        return Failure("ProgressDeadlineExceeded", stalled.get("message", ""))
    if _is_observed(workload) and workload["status"].get("desiredNumberScheduled") == 0:
        return Failure("Unschedulable", "No node suits the DaemonSet's selectors and tolerations.")
    return None


def refusal(report: Json) -> Failure:
    """The failure for a Pod that the API server refused, from a condition or an Event."""
    return Failure(REFUSED, f"A Pod was refused: {report.get('message', '')}")


def lacks_pods(daemon_set: Json) -> bool:
    status = daemon_set.get("status", {})
    return bool(status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 0))


def available(workload: Json | None) -> int:
    status = (workload or {}).get("status", {})
    return int(status.get("availableReplicas") or status.get("numberAvailable") or 0)


def is_rolled_out(workload: Json) -> bool:
    """Whether all Pods are updated and available, as `kubectl rollout status` decides it."""
    status = workload.get("status", {})
    if workload["kind"] == "DaemonSet":
        wanted = status.get("desiredNumberScheduled", 0)
        counts = [status.get("updatedNumberScheduled", 0)]
    else:
        wanted = workload["spec"]["replicas"]
        counts = [status.get("updatedReplicas", 0), status.get("replicas", 0)]
    return _is_observed(workload) and {*counts, available(workload)} == {wanted}


def _is_observed(workload: Json) -> bool:
    observed = workload.get("status", {}).get("observedGeneration", 0)
    return bool(observed >= workload["metadata"]["generation"])


def _condition(raw: Json, type: str, status: str) -> Json | None:
    conditions = raw.get("status", {}).get("conditions", ())
    return next((it for it in conditions if (it["type"], it["status"]) == (type, status)), None)
