"""Gives up the proxies' default requests where a LimitRange refuses them. No I/O.

A LimitRange has defaults for whatever it bounds, so a Pod that asks for nothing fits it.
"""

import re

from msgspec.structs import replace

from ferrule.kube.api import Json
from ferrule.kube.proxy_health import REFUSED, Failure
from ferrule.kube.repairs import annotations_of
from ferrule.resources.proxy_settings import Patches
from ferrule.translate.assembly.deployments import ProxyDeployment

# An annotation that records the refusal. The refusal itself ends once the Pods request nothing.
_NOTE = "ferrule.dev/requests-from"
_REFUSAL = re.compile(
    r"(cpu|memory) (usage|max limit to request ratio) per Container"
    r"|must be less than or equal to (cpu|memory) limit"
)
_NO_REQUESTS = {"containers": [{"name": "envoy", "resources": {"requests": None}}]}
_PATCH = Patches(
    workload={
        "metadata": {"annotations": {_NOTE: "LimitRange"}},
        "spec": {"template": {"spec": _NO_REQUESTS}},
    }
)


def within_limit_range(
    wanted: ProxyDeployment, workload: Json, failure: Failure | None
) -> ProxyDeployment:
    """Drops default requests that a LimitRange refuses. Stated ones stay, and show in status."""
    is_refused = failure and failure.reason == REFUSED and _REFUSAL.search(failure.message)
    if wanted.settings.resources or not (is_refused or _NOTE in annotations_of(workload)):
        return wanted
    return replace(wanted, patches=(_PATCH, *wanted.patches))
