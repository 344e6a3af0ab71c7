"""Why traffic is closed, in terms that all APIs share. Status reasons differ from API to API."""

from enum import Enum, auto
from typing import Literal

# What the server of a hop is for.
Role = Literal[
    "backend", "mirror", "auth", "extension", "JWKS", "token endpoint", "rate limit", "telemetry"
]

# The reason of a route that is closed until its OIDC provider first answers.
DISCOVERY_PENDING = "DiscoveryPending"


class Cause(Enum):
    """The causes, in order from the most serious."""

    AUTH = auto()  # a guard or client certificate validation is broken, or required and absent
    TLS = auto()  # a hop's TLS is broken, or required and absent
    SERVER = auto()  # a hop's server is missing, or the reference to it is not permitted
    OTHER = auto()  # any other configuration error

    # These are not errors, so status does not report them.
    NO_BACKENDS = auto()
    PASSTHROUGH = auto()  # the host passes TLS through to its backend, so it serves no HTTP
    PLAINTEXT = auto()  # the request is plaintext, and the host asks for client certificates
    AMBIGUOUS = auto()  # a backend could parse the request differently than Envoy does

    __hash__ = object.__hash__  # `Enum` hashes in Python, and every closed route has a cause

    def __lt__(self, other: "Cause") -> bool:
        return self.value < other.value
