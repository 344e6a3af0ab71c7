"""Rates, what requests are counted by, and the server that counts. Times are in milliseconds."""

from enum import Enum

from ferrule.model.base import Value
from ferrule.model.hops import Hop
from ferrule.model.patterns import Pattern


class Unit(Enum):
    """The period of a limit, in seconds."""

    SECOND = 1
    MINUTE = 60
    HOUR = 3600
    DAY = 86400


class Rate(Value, frozen=True):
    requests: int
    unit: Unit


class Constant(Value, frozen=True):
    key: str
    value: str


class PerClientAddress(Value, frozen=True):
    """Counts each client address apart. The descriptor's key is remote_address."""


class PerHeader(Value, frozen=True):
    key: str
    header: str
    shared_when_absent: bool = True  # false: a request without the header is not counted


class PerClaim(Value, frozen=True):
    """A claim of a token that an earlier guard verified. Requests without it share a count."""

    key: str
    claim: str


class WhenHeaders(Value, frozen=True):
    """Envoy's header_value_match: counts a request if "all tests pass" equals `expected`."""

    value: str
    tests: tuple[tuple[str, Pattern], ...]
    expected: bool = True


Entry = Constant | PerClientAddress | PerHeader | PerClaim | WhenHeaders


class LocalLimit(Value, frozen=True):
    rate: Rate
    per: tuple[PerClientAddress | PerHeader | PerClaim, ...] = ()
    burst: int = 0  # requests on top of the rate's own
    max_keys: int = 50_000  # the least recently used key is evicted


class Descriptor(Value, frozen=True):
    entries: tuple[Entry, ...]
    rate: Rate | None = None  # `None`: the rate that the server is configured with


class Limiter(Value, frozen=True):
    """A server that speaks Envoy's rate-limit protocol."""

    hop: Hop
    domain: str
    timeout: int = 1000
    fail_open: bool = False
    sends_headers: bool = True  # x-ratelimit-*
