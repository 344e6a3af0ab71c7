"""Rolls out a change that Gateways share, such as a new image, to a few at a time. No I/O.

Each Gateway that is rolling holds one of a few turns. One whose new Pods fail keeps its turn, so a
bad change soon uses up the turns. To other namespaces, all the failures in one namespace count as
one, so no tenant can use them up alone.
"""

from itertools import islice

import msgspec

from ferrule import __version__
from ferrule.core.ref import Ref
from ferrule.envoy.resource import digest
from ferrule.kube.api import Json
from ferrule.kube.options import Options
from ferrule.kube.proxy_health import REFUSED, Failure, is_rolled_out
from ferrule.kube.repairs import annotated, annotations_of
from ferrule.translate.assembly.deployments import ProxyDeployment

AT_ONCE = 3
# These annotations of a workload let a new leader carry on.
_REVISION = "ferrule.dev/shared-revision"
_TEMPLATE = "ferrule.dev/template"
_ROLLING = "ferrule.dev/rolling"


def shared_revision(wanted: ProxyDeployment, options: Options) -> str:
    """A hash of what a Gateway's Pods take from the installation and from the class."""
    installation = (__version__, options.proxy_image, options.xds_service, options.has_ipv6)
    return _digest((installation, wanted.class_settings))


def is_rolling(workload: Json | None) -> bool:
    return workload is not None and _ROLLING in annotations_of(workload)


def _digest(value: object) -> str:
    return digest(msgspec.json.encode(value, order="sorted"))


def _turns_of(failing: list[Ref], namespace: str | None) -> int:
    """How many turns these failing Gateways hold, as counted against this namespace."""
    return len({it if it.namespace == namespace else it.namespace for it in failing})


class Rollouts:
    def __init__(self) -> None:
        self._rolling: dict[Ref, Failure | None] = {}
        self._waiting: dict[str, dict[Ref, None]] = {}  # by namespace, in order of arrival

    def pace(
        self, gateway: Ref, wanted: Json, actual: Json | None, revision: str, is_healthy: bool
    ) -> Json | None:
        """The workload to write, or None if the Gateway must wait for its turn.

        A Gateway's own edit takes no turn. Nor does a Gateway whose Pods already fail: the change
        may be the fix, and that failure must not stop the others.
        """
        notes = {_REVISION: revision, _TEMPLATE: _digest(wanted["spec"]["template"])}
        before = annotations_of(actual) if actual else {}
        replaces_pods = before.get(_TEMPLATE) != notes[_TEMPLATE]
        if replaces_pods and before.get(_REVISION) != revision and is_healthy:
            if not (gateway in self._rolling or self._room(gateway.namespace)):
                self._waiting.setdefault(gateway.namespace, {})[gateway] = None
                return None
        elif not (actual and is_rolling(actual) and (replaces_pods or not is_rolled_out(actual))):
            self.leave(gateway)
            return annotated(wanted, notes)
        self.resume(gateway)
        return annotated(wanted, notes | {_ROLLING: "true"})

    def resume(self, gateway: Ref) -> None:
        """Counts a rollout that has begun, perhaps under another leader."""
        self._stop_waiting(gateway)
        self._rolling.setdefault(gateway)

    def leave(self, gateway: Ref) -> None:
        self._stop_waiting(gateway)
        self._rolling.pop(gateway, None)

    def report(self, gateway: Ref, failure: Failure | None) -> None:
        if gateway in self._rolling:
            self._rolling[gateway] = failure

    @property
    def waiting(self) -> list[Ref]:
        return [gateway for queue in self._waiting.values() for gateway in queue]

    @property
    def failing(self) -> list[Ref]:
        return [gateway for gateway, failure in self._blocking().items() if failure]

    def stopped_by(self, gateway: Ref) -> Ref | None:
        """One of the failing Gateways, if this one waits and they have all of the turns."""
        if gateway not in self._waiting.get(gateway.namespace, ()):
            return None
        failing = self.failing
        return failing[-1] if _turns_of(failing, gateway.namespace) >= AT_ONCE else None

    def next_up(self) -> list[Ref]:
        if self._room(namespace=None):
            for namespace, queue in self._waiting.items():
                if room := self._room(namespace):
                    return list(islice(queue, room))
        return []

    def _stop_waiting(self, gateway: Ref) -> None:
        queue = self._waiting.get(gateway.namespace, {})
        queue.pop(gateway, None)
        if not queue:
            self._waiting.pop(gateway.namespace, None)

    def _room(self, namespace: str | None) -> int:
        """The free turns for a namespace. `None` stands for any that has no failure."""
        failing = self.failing
        under_way = len(self._blocking()) - len(failing)
        return max(0, AT_ONCE - under_way - _turns_of(failing, namespace))

    def _blocking(self) -> dict[Ref, Failure | None]:
        """The rollouts that hold up others. One that a full ResourceQuota stops does not."""
        return {
            gateway: failure
            for gateway, failure in self._rolling.items()
            if not (failure and failure.reason == REFUSED and "exceeded quota" in failure.message)
        }
