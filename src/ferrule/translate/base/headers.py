"""The headers that a route of any API may name and edit."""

import re
from collections.abc import Iterable

from ferrule.core.copies import one_copy
from ferrule.model.headers import CONTROL_HEADERS
from ferrule.resources.strings import HEADER_NAME
from ferrule.translate.base.diagnostics import unsupported

# Editing these would let the proxy and the next server disagree on where a message ends.
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


def header_names(names: Iterable[str]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(HEADER_NAME, name):
            raise unsupported(f"{name!r} is not a header name.")
    return tuple(dict.fromkeys(name.lower() for name in names))


def copyable(name: str) -> str:
    """The name of a header that an auth server may set for the backend."""
    if name in CONTROL_HEADERS:
        raise unsupported(f"An auth server cannot set the control header {name}.")
    return name


def editable(name: str) -> str:
    if name == "host":
        raise unsupported("The Host header can only be set, and only on a request.")
    if name in _FRAMING_HEADERS:
        raise unsupported(f"The header {name} is the proxy's to manage.")
    return one_copy(name)
