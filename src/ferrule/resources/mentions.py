"""Finds the identity headers and the backends that a manifest names, even an invalid one.

An invalid route or policy is closed, but its backends still trust the headers that it used to set.
A placeholder is decoded strictly, because a wrong guess would close the wrong traffic. This search
is lenient, because a wrong guess only strips one more header until the object is fixed: a field may
be misspelled or misplaced, and a list may be a single value.
"""

import difflib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ferrule.core.ref import Ref

# How a header's name is matched. Only an HTTPProxy can match part of a name.
NamePart = Literal["exact", "prefix", "suffix", "contains"]
_PARTS: tuple[NamePart, ...] = ("prefix", "suffix", "contains")

_Holds = Literal["headers", "backends", "includes"]
_HEADER_FIELDS = (
    *("userheader", "clientheader", "headerstobackend", "claimtoheaders"),  # AuthPolicy
    *("allowedresponseheaders", "allowedupstreamheaders", "authresponseheaders"),
)
_FIELDS: dict[str, _Holds] = {
    **dict.fromkeys(_HEADER_FIELDS, "headers"),
    **dict.fromkeys(("backendrefs", "backend", "services", "servicename"), "backends"),
    "includes": "includes",
}
# More than a valid AuthPolicy can name. There must be a limit, since the cost of stripping is
# headers times backends.
_MAX_HEADERS = 256
_MAX_HEADER_LENGTH = 256


class Mentions(NamedTuple):
    headers: frozenset[tuple[NamePart, str]] = frozenset()
    backends: frozenset[Ref] = frozenset()
    includes: frozenset[Ref] = frozenset()  # HTTPProxies


def mentions_in(manifest: Any, namespace: str) -> Mentions:
    headers: dict[tuple[NamePart, str], None] = {}
    backends: set[Ref] = set()
    includes: set[Ref] = set()
    for holds, value in _known_fields(manifest):
        if holds == "headers":
            headers |= dict.fromkeys(_headers(value))
        elif holds == "backends":
            backends.update(_references(value, "Service", namespace))
        else:
            includes.update(_references(value, "HTTPProxy", namespace))
    return Mentions(frozenset([*headers][:_MAX_HEADERS]), frozenset(backends), frozenset(includes))


@lru_cache(maxsize=512)
def _holds(key: str) -> _Holds | None:
    """What a field or an annotation holds, going by the known name that is closest to its own."""
    letters = re.sub("[^a-z]", "", key.rpartition("/")[2].lower())
    closest = difflib.get_close_matches(letters, _FIELDS, n=1, cutoff=0.8)
    return _FIELDS[closest[0]] if closest else None


def _known_fields(manifest: Any) -> Iterator[tuple[_Holds, Any]]:
    """The value of each known field at any depth, or its items if it is a list."""
    pending: list[tuple[_Holds | None, Any]] = [(None, manifest)]
    while pending:
        holds, value = pending.pop()
        if isinstance(value, list | tuple):
            pending += ((holds, item) for item in value)
            continue
        if holds:
            yield holds, value
        if isinstance(value, dict):
            pending += ((_holds(str(key)[:256]), item) for key, item in value.items() if item)


def _headers(value: Any) -> Iterator[tuple[NamePart, str]]:
    """Reads a list of names, an entry of `claimToHeaders`, or Contour's header name matcher."""
    for key, text in value.items() if isinstance(value, dict) else [("exact", value)]:
        if key != "claim" and isinstance(text, str):
            part: NamePart = key if key in _PARTS else "exact"
            names = text.lower().replace(",", " ").split()
            yield from ((part, name) for name in names if len(name) <= _MAX_HEADER_LENGTH)


def _references(value: Any, kind: str, namespace: str) -> Iterator[Ref]:
    reference = value if isinstance(value, dict) else {"name": value}
    if name := reference.get("name"):
        parts = (reference.get("kind") or kind, reference.get("namespace") or namespace, name)
        yield Ref(*map(str, parts))
