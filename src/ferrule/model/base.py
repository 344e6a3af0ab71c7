from enum import Enum

from msgspec import Struct


class Value(Struct, frozen=True, cache_hash=True, gc=False):
    """Immutable and free of cycles, so that it can be a key and be compared cheaply."""


class Choice(Enum):
    """For one that is part of every route's key. `Enum` would compute its hash in Python."""

    __hash__ = object.__hash__
