"""The token with which the kubelet drains a Gateway's Pods. No I/O.

It is random, because many people may read a shared Gateway. A new token replaces the Pods, so both
the Secret and the ConfigMap keep it, and either can be made again from the other.
"""

import re
from base64 import b64decode
from secrets import token_hex

from ferrule.kube.api import Json

TOKEN_KEY = "drain-token"
_TOKEN = re.compile("drain-[0-9a-f]{32}")


def drain_token(secret: Json | None, config_map: Json | None) -> str:
    """The stored token, or else a new one."""
    encoded, plain = ((it or {}).get("data", {}).get(TOKEN_KEY, "") for it in (secret, config_map))
    stored = (b64decode(encoded).decode(errors="replace"), plain)
    return next(filter(_TOKEN.fullmatch, stored), f"drain-{token_hex(16)}")


def without_tokens(message: str) -> str:
    """Redacts an error for a Gateway's status: the API server may quote all that it refuses."""
    return _TOKEN.sub("[redacted]", message)
