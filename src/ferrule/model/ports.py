"""Where requests come in."""

from typing import Literal

from ferrule.model.base import Value
from ferrule.model.certificates import Identity
from ferrule.model.routes import Route
from ferrule.ref import Ref

LogFormat = Literal["text", "json"]


class Entrance(Value, frozen=True):
    """One port of one gateway, by the number that the user wrote."""

    gateway: Ref
    port: int


class Socket(Value, frozen=True):
    """What a route needs to know of its port."""

    port: int
    offset: int  # added to the port to bind it
    secure: bool


class Listener(Value, frozen=True):
    hostname: str
    certificates: tuple[tuple[Ref, Identity], ...]  # empty on a plaintext port


class Port(Value, frozen=True):
    socket: Socket
    addresses: tuple[str, ...]
    listeners: tuple[Listener, ...]


class Host(Value, frozen=True):
    name: str
    listener: str  # the hostname of the only listener that may serve it
    routes: tuple[Route, ...]
