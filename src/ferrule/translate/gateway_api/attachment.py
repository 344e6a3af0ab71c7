"""Which listeners a route attaches to, and under which hostnames."""

from collections.abc import Sequence
from typing import NamedTuple

from ferrule.incremental import World
from ferrule.model.hostnames import ANY_HOST, intersection
from ferrule.ref import Ref
from ferrule.resources.base import GATEWAY_GROUP
from ferrule.resources.core import Namespace
from ferrule.resources.gateway import Gateway, RouteKind
from ferrule.resources.references import ParentRef
from ferrule.resources.status import Problem
from ferrule.translate.gateway_api.gateways import Door, doors_of
from ferrule.translate.inputs import absence, table
from ferrule.translate.translation import ListenerId


class Attachment(NamedTuple):
    gateway: Ref
    hostnames: dict[ListenerId, tuple[str, ...]]
    problem: Problem | None = None  # why there are no listeners


def attach(
    world: World, route: Ref, hostnames: Sequence[str], parent: ParentRef, field: str
) -> Attachment | None:
    """`None` where the parent is another controller's business."""
    if (parent.group, parent.kind) != (GATEWAY_GROUP, "Gateway"):
        return None
    gateway = parent.seen_from(route.namespace)

    def refused(reason: str, message: str) -> Attachment:
        return Attachment(gateway, {}, Problem("Accepted", reason, message, field))

    doors = doors_of(world, gateway)
    if not doors:
        exists = table(Gateway).get(world, gateway)
        return None if exists else refused("NoMatchingParent", absence(world, gateway))
    named = [
        door
        for door in doors
        if parent.section_name in (None, door.id.name)
        and parent.port in (None, door.id.entrance.port)
    ]
    if not named:
        return refused("NoMatchingParent", f"{gateway} has no listener of that name and port.")
    admitting = [door for door in named if _admits(world, door, route)]
    if not admitting:
        return refused(
            "NotAllowedByListeners",
            f"No listener of {gateway} admits kind {route.kind} from namespace "
            f"{route.namespace}. See its allowedRoutes.",
        )
    shared = {door.id: names for door in admitting if (names := _shared(door, hostnames))}
    if not shared:
        message = f"No listener of {gateway} shares a hostname with this route."
        return refused("NoMatchingListenerHostname", message)
    return Attachment(gateway, shared)


def _admits(world: World, door: Door, route: Ref) -> bool:
    if RouteKind(route.kind) not in door.kinds:
        return False
    match door.namespaces.from_:
        case "All":
            return True
        case "Same":
            return route.namespace == door.id.entrance.gateway.namespace
    selector = door.namespaces.selector
    return selector is not None and selector.matches(_labels_of(world, route.namespace))


def _labels_of(world: World, name: str) -> dict[str, str]:
    namespace = table(Namespace).get(world, Namespace.named("", name))
    # The API server sets this label on every Namespace.
    return (namespace.labels if namespace else {}) | {"kubernetes.io/metadata.name": name}


def _shared(door: Door, hostnames: Sequence[str]) -> tuple[str, ...]:
    narrowed = (intersection(door.id.hostname, each) for each in hostnames or (ANY_HOST,))
    return tuple(name for name in narrowed if name)
