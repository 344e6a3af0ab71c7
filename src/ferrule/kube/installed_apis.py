"""Follows which release of Gateway API a cluster has, and whether it has ClusterTrustBundles."""

from collections.abc import Callable, Sequence
from typing import Any

from ferrule.core.ref import Ref
from ferrule.incremental import Table
from ferrule.kube.api import CRDS, Api, Json
from ferrule.kube.watch import MetadataWatch, Watch
from ferrule.resources.base import GATEWAY_GROUP
from ferrule.translate.base.inputs import gateway_api_release, lacks_trust_bundles


def installed_api_watches(
    api: Api, others: Sequence[Watch], put: Callable[[Table[None, Any], object], None]
) -> list[Watch]:
    """Watches of the installed APIs, to run beside `others`. They pass each finding to `put`."""

    def see_crd(_: Ref, raw: Json | None) -> None:
        notes = raw["metadata"].get("annotations", {}) if raw else {}
        keys = (f"{GATEWAY_GROUP}/bundle-version", f"{GATEWAY_GROUP}/channel")
        put(gateway_api_release, tuple(notes.get(key, "unknown") for key in keys))

    for watch in others:
        if watch.kind == "ClusterTrustBundle":
            watch.on_listed = lambda is_installed: put(lacks_trust_bundles, not is_installed)
    selector = f"metadata.name=gateways.{GATEWAY_GROUP}"
    return [MetadataWatch(api, [CRDS], "", see_crd, fieldSelector=selector)]
