"""Gateway API v1.7 renamed an XBackend's port, and its CRD hides the port of a stored one."""

import contextlib

import msgspec

from ferrule.kube.api import Json

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def with_hidden_port(raw: Json) -> Json:
    """Takes the port from the manifest that `kubectl apply` recorded, if there is one."""
    if raw.get("kind") != "XBackend" or raw.get("spec", {}).get("port") != {}:
        return raw
    with contextlib.suppress(LookupError, TypeError, ValueError, RecursionError):
        applied = msgspec.json.decode(raw["metadata"]["annotations"][_LAST_APPLIED])["spec"]
        spec = raw["spec"] | {"port": {"port": applied["port"]["port"]}}
        # The new CRD fills in `mode: None`. With the old form of the port, that would be taken for
        # the author's choice of plaintext.
        if spec.get("tls") == {"mode": "None"} != applied.get("tls"):
            del spec["tls"]
        return raw | {"spec": spec}
    return raw
