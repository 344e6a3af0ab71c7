"""Header edits, and the private headers with which the proxy talks to itself."""

import re
from typing import Any

from ferrule.model.edits import HeaderEdits
from ferrule.model.headers import PRIVATE_PREFIX

SHARD_HEADER = f"{PRIVATE_PREFIX}shard"
LISTENER_HEADER = f"{PRIVATE_PREFIX}listener"

# Envoy respells three old commands even where they are escaped, unless their names are split.
_LEGACY_COMMAND = re.compile("%(?:PER|UPSTREAM|DYNAMIC)(?=_)")
_NOTHING = f"%REQ({PRIVATE_PREFIX}absent)%"


def literal(text: str) -> str:
    """Envoy reads a header's value as a format string."""
    return _LEGACY_COMMAND.sub(rf"\g<0>{_NOTHING}", text.replace("%", "%%"))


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
