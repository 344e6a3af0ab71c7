"""A proxy's ports, their listeners and downstream TLS, and the hosts that they serve."""

from typing import Literal

from ferrule.core.ref import Ref
from ferrule.model.actions import Backend
from ferrule.model.base import Value
from ferrule.model.certificates import AltName, Identity, Revocations, Roots
from ferrule.model.hops import Refused
from ferrule.model.patches import Patches
from ferrule.model.proxy_options import ProxyOptions
from ferrule.model.routes import Route
from ferrule.model.tls_parameters import DEFAULT_PARAMETERS, TlsParameters, TlsVersion

FALLBACK = "(fallback)"  # stands for the hostname where a client sends no SNI

ForwardedDetail = Literal["subject", "cert", "chain", "dns", "uri"]
# "certificate" is URL-encoded PEM. "verdict" is nginx's $ssl_client_verify: SUCCESS or NONE.
HeaderDetail = Literal["certificate", "subject", "issuer", "verdict"]


class GatewayPort(Value, frozen=True):
    """One port of one gateway, by the number that the user wrote."""

    gateway: Ref
    port: int
    udp: bool = False


class Socket(Value, frozen=True):
    """What a route needs to know of its port."""

    port: int
    offset: int  # added to the port to bind it
    secure: bool  # clients speak TLS, and SNI picks the listener
    udp: bool = False
    stream_idle_timeout: int | None = None  # in milliseconds, if a GatewayConfig sets it

    def scheme(self, serves_http: bool) -> str:
        if serves_http:
            return "https" if self.secure else "http"
        return "tls" if self.secure else "udp" if self.udp else "tcp"


class ClientValidation(Value, frozen=True):
    """Requests a certificate from clients, and validates it."""

    name: str  # identifies the port or the host that validates
    holder: Ref  # the Secret that holds the CAs, or else the object that refers to them
    roots: Roots | None  # may be `None` only if `enforced` is false
    enforced: bool = True  # a certificate that does not verify ends the handshake
    optional: bool = False  # a client may have none
    per_host: bool = False  # set by one host, which then refuses plaintext and any other SNI
    names: tuple[AltName, ...] = ()  # if not empty, the certificate must have one of these SANs
    revocations: Revocations | None = None
    max_depth: int | None = None  # the most CAs in a chain, the root included
    forwarded: tuple[ForwardedDetail, ...] = ()  # in x-forwarded-client-cert
    headers: tuple[tuple[str, HeaderDetail], ...] = ()  # those that carry certificate details
    needs_any: bool = False  # though it is not enforced, a client with no certificate is refused

    @property
    def required(self) -> bool:
        return self.enforced and not self.optional


class DownstreamTls(Value, frozen=True):
    certificates: tuple[tuple[Ref, Identity], ...]  # each with the Secret that holds it
    client_validation: ClientValidation | Refused | None = None  # a refused one closes the host
    parameters: TlsParameters = DEFAULT_PARAMETERS
    allows_fallback: bool = True  # its hosts also serve clients without SNI
    refuses_unknown_hosts: bool = False  # a Host that nothing serves gets 421, and not 404


class StreamRoute(Value, frozen=True):
    """Forwards TCP connections or UDP datagrams. With no backend it refuses them."""

    origin: Ref
    age: tuple[float, str]  # of the routes for one hostname, the oldest is served
    backends: tuple[Backend, ...]
    patches: Patches = ()  # the patches that failed on its hops


class Listener(Value, frozen=True):
    """What happens to the connections for a hostname."""

    hostname: str
    serves: Literal["http"] | StreamRoute | None  # `None` closes them
    downstream_tls: DownstreamTls | None = None
    patches: Patches = ()  # of its connection manager

    @property
    def suits_http3(self) -> bool:
        """Whether QUIC can do all that this listener's TLS asks for.

        QUIC needs TLS 1.3. With it, Envoy ignores a list of curves and signs with few types of key.
        The revocation of client certificates relies on a network filter for TCP.
        """
        tls = self.downstream_tls
        if tls is None or self.serves != "http" or tls.client_validation:
            return False
        has_keys = all(identity.key_type in ("RSA", "P-256") for _, identity in tls.certificates)
        return has_keys and "1.3" in tls.parameters.versions and not tls.parameters.curves


class Port(Value, frozen=True):
    """What a port's listeners share. There may be thousands of those, so they are stored apart."""

    socket: Socket
    addresses: tuple[str, ...]
    serves_http: bool
    proxy_options: ProxyOptions
    fallback: DownstreamTls | None = None  # for clients without SNI
    http3_port: int = 0  # as clients are told it, or 0 if the port has no HTTP/3
    patches: Patches = ()  # of its Envoy listeners, and of its plaintext or fallback filter chain
    fallback_for_unknown_names: bool = False

    def also_takes_ipv4(self, address: str) -> bool:
        return address == "::" and "0.0.0.0" not in self.addresses

    @property
    def scheme(self) -> str:
        return self.socket.scheme(self.serves_http)


class SniBinding(Value, frozen=True):
    """Which TLS connections may carry requests for a listener's hosts."""

    client_validation: ClientValidation | Refused | None = None  # only if it is per host
    fallback_versions: tuple[TlsVersion, ...] = ()  # empty if clients without SNI are refused
    enforced_validation: ClientValidation | None = None  # the host's or the port's


DEFAULT_BINDING = SniBinding()


class Host(Value, frozen=True):
    name: str
    listener: str  # the hostname of the only listener that may serve it
    routes: tuple[Route, ...]
    sni_binding: SniBinding = DEFAULT_BINDING
    patches: Patches = ()
    awaits_discovery: bool = False  # a route is closed until its OIDC provider first answers
