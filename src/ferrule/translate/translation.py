"""What each API makes of one of its routing objects. From here on, the APIs are alike."""

from typing import NamedTuple

from ferrule.model.ports import Entrance, StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.status import Report


class ListenerId(NamedTuple):
    entrance: Entrance
    hostname: str
    parent: Ref  # the Gateway, or one of its ListenerSets
    name: str


class Placement(NamedTuple):
    listener: ListenerId
    hostnames: tuple[str, ...]
    routes: tuple[Route, ...] | StreamRoute
    attached: bool  # counts in the listener's status


class Translation(NamedTuple):
    placements: list[Placement]
    services: set[tuple[Ref, Ref]]  # (gateway, backend) for every reference, also a refused one
    report: Report | None
