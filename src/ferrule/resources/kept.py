"""The kinds whose last accepted version stays in force through an invalid edit."""

from typing import Any

from msgspec.structs import astuple

from ferrule.resources.kinds import Invalid

KEPT_KINDS = ("GatewayClass", "Gateway", "ListenerSet", "GatewayConfig")


class InvalidEdit(Invalid, frozen=True, kw_only=True):
    """An invalid object with its manifest, in which some protection may still be readable."""

    manifest: dict[str, Any]


def with_manifest(invalid: Invalid, raw: dict[str, Any]) -> Invalid:
    if invalid.ref.kind not in KEPT_KINDS:
        return invalid
    return InvalidEdit(*astuple(invalid), manifest=raw)
