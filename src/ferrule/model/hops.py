"""A hop is a connection from the proxy to a server. Its security must always be stated."""

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.model.base import Choice, Value
from ferrule.model.certificates import Identity, Roots
from ferrule.model.patches import Patches
from ferrule.model.pools import UNSET_POOL, Pool
from ferrule.model.tls_parameters import DEFAULT_PARAMETERS, TlsParameters


class Plaintext(Value, frozen=True):
    decided_by: Ref | None  # None if no policy or setting covers the hop


PLAINTEXT_BY_DEFAULT = Plaintext(None)


class Verification(Value, frozen=True):
    """The server's certificate must chain to the roots, and have one of the names as a SAN.

    With no roots, its public key must be one of the pins. With neither, nothing is checked.
    """

    server_name: str  # for SNI; it may be empty if there are no roots
    roots: Roots | None
    dns_names: tuple[str, ...]
    uris: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()  # the SHA-256 of each key's SubjectPublicKeyInfo, in base64


UNVERIFIED = Verification("", None, ())


class Tls(Value, frozen=True):
    decided_by: Ref
    verification: Verification
    identity: Identity | None  # the client certificate, for mutual TLS
    parameters: TlsParameters = DEFAULT_PARAMETERS

    @property
    def is_verified(self) -> bool:
        return bool(self.verification.roots or self.verification.pins)


class Refused(Value, frozen=True):
    """Takes the place of a hop that cannot be built. Its requests get a 5xx."""

    decided_by: Ref | None
    reason: str
    message: str
    cause: Cause


Security = Plaintext | Tls | Refused


class Protocol(Choice):
    HTTP1 = "http1"
    HTTP2 = "http2"
    TCP = "tcp"
    TLS = "tls"  # passthrough of the client's own TLS
    UDP = "udp"


class Address(Value, frozen=True, order=True):
    host: str
    port: int
    zone: str = ""  # of an endpoint, if its EndpointSlice says
    pod: str = ""  # the endpoint's Pod, if its EndpointSlice says

    @property
    def authority(self) -> str:
        """host:port, as it is written in a URL."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Server(Value, frozen=True):
    """One port of a Service or host. Endpoints change often, so they are kept separately."""

    service: Ref
    port: int
    port_name: str
    dns_names: tuple[Address, ...] = ()  # if set, Envoy resolves these and uses no endpoints

    def __str__(self) -> str:
        return f"{self.service.path}:{self.port}"


class Hop(Value, frozen=True):
    server: Server
    protocol: Protocol
    security: Plaintext | Tls
    pool: Pool = UNSET_POOL  # without the defaults, so that a policy can tell what is unset
    # If several Services share one cluster: all of them, including `server`, with their weights.
    shares: tuple[tuple[Server, int], ...] = ()
    patches: Patches = ()
