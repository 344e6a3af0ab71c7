"""What TrafficPolicies do to a route's requests and responses, and which policy set what."""

from collections.abc import Hashable
from enum import Enum

from ferrule.core.ref import Ref
from ferrule.model.base import Value
from ferrule.model.edits import NO_EDITS, HeaderEdits


class Encoding(Enum):
    """The compressions of a response, in order of preference."""

    ZSTD = "zstd"
    BROTLI = "brotli"
    GZIP = "gzip"


class Compression(Value, frozen=True):
    encodings: tuple[Encoding, ...]
    content_types: tuple[str, ...]
    min_length: int


class ErrorPage(Value, frozen=True):
    content_type: str
    body: str


class Setting(Value, frozen=True):
    """One field of a policy, or what a route or a Service itself says in its place."""

    field: str  # its path in a TrafficPolicy's spec, such as timeouts.request
    value: Hashable  # of the model's types. `None` turns the feature off
    set_by: Ref
    backend: Ref | None = None  # set if the route has other backends, to which it does not apply


class Traffic(Value, frozen=True):
    """The settings that filters carry out. Timeouts and pools are in the route's action.

    They are apart from the route's own edits, so that routes under one policy can share them.
    """

    compression: Compression | None = None
    error_pages: tuple[tuple[int, ErrorPage], ...] = ()  # by status
    grpc_web: bool = False
    request_headers: HeaderEdits = NO_EDITS  # after the guards, and before the route's own edits
    response_headers: HeaderEdits = NO_EDITS  # without headers that the route itself edits
    backend_headers: tuple[str, ...] = ()  # those that policies set in the edits of single backends
    # Identity headers that policies tried to set, and were not allowed to.
    forgeries: tuple[str, ...] = ()
    settings: tuple[Setting, ...] = ()  # all that are in force, for `explain`
