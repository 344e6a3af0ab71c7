"""Durations as Go writes them."""

import math
import re

_MILLISECONDS = {"h": 3.6e6, "ms": 1, "m": 6e4, "s": 1e3, "us": 1e-3, "µs": 1e-3, "ns": 1e-6}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_MILLISECONDS)})")
_LONGEST = 2**32 * 1000  # Envoy refuses much more, and nobody waits 136 years


def go_milliseconds(text: str) -> int | None:
    """Rounded up, with 0 for "infinity". `None` if the text is no duration."""
    if text in ("0", "infinity", "infinite"):
        return 0
    if not text or len(text) > 64 or _TERM.sub("", text):
        return None
    total = sum(float(number) * _MILLISECONDS[unit] for number, unit in _TERM.findall(text))
    return math.ceil(round(total, 6)) if total <= _LONGEST else None
