from msgspec import Struct


class Value(Struct, frozen=True, cache_hash=True, gc=False):
    """Immutable and free of cycles, so that it can be a key and be compared cheaply."""
