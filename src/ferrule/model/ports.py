"""Where requests come in."""

from typing import Any, Literal

from ferrule.model.actions import Backend
from ferrule.model.base import Value
from ferrule.model.certificates import Identity, Roots
from ferrule.model.routes import Route
from ferrule.ref import Ref

LogFormat = Literal["text", "json"]


class Entrance(Value, frozen=True):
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


class ClientCheck(Value, frozen=True):
    """Asks clients for a certificate."""

    name: str  # stays when the roots change, so that a rotation cuts no connection
    roots: Roots
    enforced: bool


class Termination(Value, frozen=True):
    certificates: tuple[tuple[Ref, Identity], ...]
    client_check: ClientCheck | None = None


class StreamRoute(Value, frozen=True):
    """Forwards whole connections, or datagrams. With no backend it refuses them."""

    origin: Ref
    precedence: tuple[Any, ...]
    backends: tuple[Backend, ...]


class Listener(Value, frozen=True):
    """What happens to the connections for a hostname."""

    hostname: str
    serves: Literal["http"] | StreamRoute | None  # `None` closes them
    termination: Termination | None = None


class Port(Value, frozen=True):
    socket: Socket
    addresses: tuple[str, ...]
    listeners: tuple[Listener, ...]

    @property
    def serves_http(self) -> bool:
        return any(listener.serves == "http" for listener in self.listeners)


class Host(Value, frozen=True):
    name: str
    listener: str  # the hostname of the only listener that may serve it
    routes: tuple[Route, ...]
