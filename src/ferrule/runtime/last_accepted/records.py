"""How accepted versions are named and written, for a later process to read."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import fields

from ferrule.core.ref import Ref
from ferrule.resources.base import Resource
from ferrule.resources.kinds import KINDS


def record_name(ref: Ref) -> str:
    return f"accepted-{hashlib.sha256(str(ref).encode()).hexdigest()[:32]}"


def from_texts(kind: str, texts: Iterable[str]) -> list[Resource]:
    """Raises `LookupError` or `msgspec.DecodeError` if the record is damaged."""
    return [msgspec.json.decode(text, type=KINDS[kind]) for text in texts if text]


def as_text(version: Resource) -> str:
    """The object as JSON without its defaults, so that a release with fewer fields can read it."""
    return msgspec.json.encode(_without_defaults(version)).decode()


def _without_defaults(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        values = ((field, getattr(value, field.name)) for field in fields(value))
        return {f.encode_name: _without_defaults(v) for f, v in values if v != f.default}
    return [*map(_without_defaults, value)] if isinstance(value, tuple) else value
