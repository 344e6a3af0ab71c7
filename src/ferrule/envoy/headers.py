"""Header edits, and the private headers with which the proxy talks to itself."""

from typing import Any

from ferrule.model.routes import HeaderEdits

PRIVATE_PREFIX = "x-ferrule-"
SHARD_HEADER = f"{PRIVATE_PREFIX}shard"
LISTENER_HEADER = f"{PRIVATE_PREFIX}listener"


def literal(text: str) -> str:
    """Envoy reads a header's value as a format string."""
    return text.replace("%", "%%")


def overwrite(name: str, format_string: str) -> dict[str, Any]:
    header = {"key": name, "value": format_string}
    return {"header": header, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"}


def additions(edits: HeaderEdits) -> list[dict[str, Any]]:
    return [overwrite(name, literal(value)) for name, value in edits.set] + [
        {"header": {"key": name, "value": literal(value)}} for name, value in edits.add
    ]


def mutations(edits: HeaderEdits) -> list[dict[str, Any]]:
    removals: list[dict[str, Any]] = [{"remove": name} for name in edits.remove]
    return removals + [{"append": addition} for addition in additions(edits)]
