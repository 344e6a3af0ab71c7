"""The Gateways and ListenerSets of this controller, and how routes attach to their listeners."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.hostnames import ANY_HOST, intersection
from ferrule.model.ports import GatewayPort
from ferrule.resources.base import GATEWAY_GROUP
from ferrule.resources.core import Namespace
from ferrule.resources.gateway import (
    Gateway,
    Listener,
    ListenerNamespaces,
    RouteKind,
    RouteNamespaces,
)
from ferrule.resources.listener_set import ListenerSet
from ferrule.resources.references import ParentRef
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.inputs import find, find_gateway, settings_of, table, why_missing
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.gateway_classes import find_class, is_ours

_HTTP_KINDS = (RouteKind("HTTPRoute"), RouteKind("GRPCRoute"))
ROUTE_KINDS = {
    "HTTP": _HTTP_KINDS,
    "HTTPS": _HTTP_KINDS,
    "TLS": (RouteKind("TLSRoute"),),
    "TCP": (RouteKind("TCPRoute"),),
    "UDP": (RouteKind("UDPRoute"),),
}


def our_gateway(world: World, ref: Ref) -> Gateway | None:
    gateway = find_gateway(world, ref)
    gateway_class = gateway and find_class(world, gateway.spec.gateway_class_name)
    return gateway if gateway_class and is_ours(world, gateway_class) else None


def gateway_problems(world: World, gateway: Gateway) -> Iterator[Problem]:
    """The problems that keep the whole Gateway from serving."""
    yield from configs_of(world, gateway.ref).problems
    yield from unsupported_settings(gateway)


def unsupported_settings(gateway: Gateway) -> Iterator[Problem]:
    spec = gateway.spec
    if spec.default_scope != "None":
        message = "Ferrule has no default Gateways. Name this one in its routes' parentRefs."
        yield Problem("Accepted", "Invalid", message, "spec.defaultScope")
    for index, address in enumerate(spec.addresses):
        if address.type != "IPAddress":
            message = f"An address must be of type IPAddress, not {address.type}."
            yield Problem("Accepted", "UnsupportedAddress", message, f"spec.addresses[{index}]")


def admits_namespace(
    world: World, rule: RouteNamespaces | ListenerNamespaces, own_namespace: str, name: str
) -> bool:
    if rule.from_ != "Selector":
        return rule.from_ == "All" or (rule.from_ == "Same" and name == own_namespace)
    namespace = table(Namespace).get(world, Namespace.named("", name))
    # The API server sets this label on every Namespace.
    labels = (namespace.labels if namespace else {}) | {"kubernetes.io/metadata.name": name}
    return rule.selector is not None and rule.selector.matches(labels)


class Parent(NamedTuple):
    """A Gateway or a ListenerSet, with the Gateway that serves its listeners."""

    resource: Gateway | ListenerSet
    gateway: Gateway
    allowed: bool = True  # by the Gateway's `allowedListeners`


def find_parent(world: World, ref: Ref) -> Parent | None:
    """`None` unless the Gateway is ours."""
    if ref.kind == "Gateway":
        gateway = our_gateway(world, ref)
        return Parent(gateway, gateway) if gateway else None
    listener_set = table(ListenerSet).get(world, ref)
    if listener_set is None or listener_set.spec.parent_ref.group != GATEWAY_GROUP:
        return None
    gateway = our_gateway(world, listener_set.spec.parent_ref.seen_from(ref.namespace))
    if gateway is None:
        return None
    rule = gateway.spec.allowed_listeners.namespaces
    allowed = admits_namespace(world, rule, gateway.metadata.namespace, ref.namespace)
    return Parent(listener_set, gateway, allowed)


class AttachableListener(NamedTuple):
    """What routes read of a listener. It omits certificates, so a renewal retranslates no route."""

    id: ListenerId
    kinds: tuple[RouteKind, ...]
    namespaces: RouteNamespaces
    passthrough: bool
    protocol: str

    @property
    def serves_http(self) -> bool:
        return self.protocol in ("HTTP", "HTTPS")


def as_attachable(parent: Parent, listener: Listener) -> AttachableListener:
    supported, allowed = ROUTE_KINDS.get(listener.protocol, ()), listener.allowed_routes.kinds
    port = GatewayPort(parent.gateway.ref, listener.port, udp=listener.protocol == "UDP")
    return AttachableListener(
        ListenerId(port, listener.hostname or ANY_HOST, parent.resource.ref, listener.name),
        tuple(kind for kind in supported if kind in allowed or not allowed),
        listener.allowed_routes.namespaces,
        passthrough=bool(listener.tls and listener.tls.mode == "Passthrough"),
        protocol=listener.protocol,
    )


@derived
def attachable_listeners_of(world: World, ref: Ref) -> tuple[AttachableListener, ...] | None:
    """`None` unless the parent is ours, and empty for a ListenerSet that is not allowed."""
    parent = find_parent(world, ref)
    if parent is None:
        return None
    listeners = parent.resource.spec.listeners if parent.allowed else ()
    return tuple(as_attachable(parent, listener) for listener in listeners)


class Attachment(NamedTuple):
    parent: Ref
    gateway: Ref
    # Each listener comes with those of the route's hostnames that intersect its own.
    listeners: Sequence[tuple[AttachableListener, tuple[str, ...]]]
    problem: Problem | None = None  # why the route attaches to no listener


def attach(
    world: World, route: Ref, hostnames: tuple[str, ...], parent_ref: ParentRef, field: str
) -> Attachment | None:
    """Returns `None` if the parent is not, or may not be, this controller's."""
    if parent_ref.group != GATEWAY_GROUP or parent_ref.kind not in ("Gateway", "ListenerSet"):
        return None
    parent = parent_ref.seen_from(route.namespace)
    listeners = attachable_listeners_of(world, parent)
    gateway = listeners[0].id.gateway_port.gateway if listeners else parent

    def refused(reason: str, message: str) -> Attachment:
        return Attachment(parent, gateway, (), Problem("Accepted", reason, message, field))

    if listeners is None:
        # In a cluster, a missing parent may be meant for another controller.
        foreign = settings_of(world).in_cluster or find(world, parent)
        return None if foreign else refused("NoMatchingParent", why_missing(world, parent))
    named = [
        listener
        for listener in listeners
        if parent_ref.section_name in (None, listener.id.name)
        and parent_ref.port in (None, listener.id.gateway_port.port)
    ]
    if not named:
        return refused("NoMatchingParent", f"{parent} serves no listener of that name and port.")
    admitting = [
        listener
        for listener in named
        if RouteKind(route.kind) in listener.kinds
        and admits_namespace(world, listener.namespaces, parent.namespace, route.namespace)
    ]
    if not admitting:
        return refused(
            "NotAllowedByListeners",
            f"No listener of {parent} admits kind {route.kind} from namespace "
            f"{route.namespace}. See its allowedRoutes.",
        )
    shared = [
        (listener, names)
        for listener in admitting
        if (names := _intersecting_hostnames(listener, hostnames))
    ]
    if not shared:
        message = f"No listener of {parent} shares a hostname with this route."
        return refused("NoMatchingListenerHostname", message)
    return Attachment(listeners[0].id.parent, gateway, shared)


def _intersecting_hostnames(
    listener: AttachableListener, hostnames: tuple[str, ...]
) -> tuple[str, ...]:
    """Hostnames are not narrowed to the listener's, because the route's own decide precedence."""
    names = dict.fromkeys(hostnames or (ANY_HOST,))
    shared = tuple(name for name in names if intersection(listener.id.hostname, name))
    return hostnames if shared == hostnames else shared  # one copy is enough
