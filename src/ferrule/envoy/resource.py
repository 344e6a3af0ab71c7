"""A serialised xDS resource, and helpers for the fields that many of Envoy's messages share."""

import hashlib
from enum import StrEnum
from typing import Any

from google.protobuf.message import Message
from msgspec import Struct
from msgspec.structs import force_setattr

_API = "type.googleapis.com/envoy"


class XdsType(StrEnum):
    CLUSTER = f"{_API}.config.cluster.v3.Cluster"
    ENDPOINTS = f"{_API}.config.endpoint.v3.ClusterLoadAssignment"
    SECRET = f"{_API}.extensions.transport_sockets.tls.v3.Secret"
    ROUTES = f"{_API}.config.route.v3.RouteConfiguration"
    SCOPE = f"{_API}.config.route.v3.ScopedRouteConfiguration"
    CHAIN = f"{_API}.config.listener.v3.FilterChain"
    LISTENER = f"{_API}.config.listener.v3.Listener"


Key = tuple[XdsType, str]

INTERNAL_AUTHZ_PREFIX = "internal_authz/"  # starts the names of the listeners that guards call
CHAIN_PREFIX = "tls/"  # starts the names of the filter chains that are sent by FCDS
CLIENT_CAS_PREFIX = "clients/"  # starts the names of the secrets that hold or list client CAs
FCDS_WARMUP = "fcds_warmup"  # the name of the listener that loads new filter chains


def opens_port(kind: XdsType, name: str) -> bool:
    """Whether this is a listener with a socket.

    The name, `PORT@ADDRESS`, decides, since a reconnecting proxy reports only names.
    """
    return kind is XdsType.LISTENER and name.partition("@")[0].isdigit()


class XdsResource(Struct, frozen=True, gc=False):
    kind: XdsType
    name: str
    content: bytes | tuple[bytes, ...]  # in pieces where those are cached, so as not to copy them
    needs: tuple[Key, ...] = ()  # what Envoy will ask for before this can serve
    warms_slowly: bool = False  # a cluster that resolves DNS names or runs health checks
    is_internal: bool = False  # a listener that routes call, so it must exist before they do
    is_patched: bool = False  # a cluster that Envoy may refuse, and that would then be withdrawn
    is_provisional: bool = False  # a route table in which a route waits for its OIDC provider
    # A hash of the content, so a restarted controller resends nothing that a proxy has.
    version: str = ""

    def __post_init__(self) -> None:
        hashed = hashlib.sha256(self.body)  # on megabytes, twice as fast as `digest`
        force_setattr(self, "version", hashed.hexdigest()[:24])

    @property
    def body(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else b"".join(self.content)

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else sum(map(len, self.content))

    def __repr__(self) -> str:
        return f"XdsResource({self.kind.name}, {self.name}, {self.version})"


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def serialise(message: Message) -> bytes:
    """Equal messages give equal bytes: Envoy drains a listener whose bytes change."""
    return message.SerializeToString(deterministic=True)


def merged(*messages: bytes) -> bytes:
    """Merges serialised messages of one type without parsing them, so that parts can be cached.

    Protobuf defines this: https://protobuf.dev/programming-guides/encoding/#last-one-wins.
    """
    return b"".join(messages)


def varint(number: int) -> bytes:
    rest, lowest = divmod(number, 128)
    return bytes([128 | lowest]) + varint(rest) if rest else bytes([lowest])


def packed(message: Message) -> dict[str, Any]:
    """The fields of an `Any` that holds the message."""
    type_url = f"type.googleapis.com/{message.DESCRIPTOR.full_name}"
    return {"type_url": type_url, "value": serialise(message)}


def extension(name: str, config: Message) -> dict[str, Any]:
    return {"name": name, "typed_config": packed(config)}


def seconds(amount: float) -> dict[str, int]:
    return {"seconds": int(amount), "nanos": round(amount % 1 * 1e9)}


def millionths(share: int) -> dict[str, Any]:
    return {"default_value": {"numerator": share, "denominator": "MILLION"}}


def socket_address(host: str, port: int) -> dict[str, Any]:
    return {"socket_address": {"address": host, "port_value": port}}


def from_sds(secret_name: str) -> dict[str, Any]:
    return {"name": secret_name, "sds_config": FROM_ADS}


ON = {"value": True}
OFF = {"value": False}
FROM_ADS: dict[str, Any] = {"ads": {}}
# No fetch timeout: a proxy that started without its routes would answer 404 for hosts that exist.
FROM_ADS_PATIENTLY = FROM_ADS | {"initial_fetch_timeout": seconds(0)}
