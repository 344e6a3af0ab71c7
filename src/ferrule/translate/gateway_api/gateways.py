"""A Gateway's listeners, in two views: what routes attach to, and what a proxy can serve.

They are apart so that a renewed certificate translates no route again.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ferrule.incremental import World, derived
from ferrule.model import ports
from ferrule.model.certificates import Identity
from ferrule.model.hops import Refused
from ferrule.model.hostnames import ANY_HOST
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway, Listener, RouteKind, RouteNamespaces
from ferrule.resources.status import Problem
from ferrule.translate.gateway_api.classes import class_problems, find_class, is_ours
from ferrule.translate.inputs import settings_of, table
from ferrule.translate.tls.identities import find_identity
from ferrule.translate.translation import ListenerId

_ROUTE_KINDS = {"HTTP": (RouteKind("HTTPRoute"),), "HTTPS": (RouteKind("HTTPRoute"),)}


def our_gateway(world: World, ref: Ref) -> Gateway | None:
    gateway = table(Gateway).get(world, ref)
    gateway_class = gateway and find_class(world, gateway.spec.gateway_class_name)
    return gateway if gateway_class and is_ours(world, gateway_class) else None


class Door(NamedTuple):
    """A listener as routes see it."""

    id: ListenerId
    kinds: tuple[RouteKind, ...]
    namespaces: RouteNamespaces


def _door(gateway: Ref, listener: Listener) -> Door:
    possible = _ROUTE_KINDS.get(listener.protocol, ())
    asked = listener.allowed_routes.kinds
    entrance = ports.Entrance(gateway, listener.port)
    return Door(
        ListenerId(entrance, listener.hostname or ANY_HOST, listener.name),
        tuple(kind for kind in possible if kind in asked or not asked),
        listener.allowed_routes.namespaces,
    )


@derived
def doors_of(world: World, ref: Ref) -> tuple[Door, ...]:
    """Empty unless the Gateway is ours."""
    gateway = our_gateway(world, ref)
    return tuple(_door(ref, listener) for listener in gateway.spec.listeners) if gateway else ()


class ListenerPlan(NamedTuple):
    door: Door
    secure: bool
    owns_hostname: bool  # also when broken, so that its hosts do not fall to a wider listener
    served: ports.Listener | None
    problems: tuple[Problem, ...]
    field: str


class GatewayPlan(NamedTuple):
    listeners: tuple[ListenerPlan, ...]
    addresses: tuple[str, ...]
    problems: tuple[Problem, ...]  # any of these keeps the whole Gateway from serving


@derived
def plan_of(world: World, ref: Ref) -> GatewayPlan | None:
    gateway = our_gateway(world, ref)
    if gateway is None:
        return None
    protocols = defaultdict(set)
    for listener in gateway.spec.listeners:
        if listener.protocol in _ROUTE_KINDS:
            protocols[listener.port].add(listener.protocol)
    listeners = tuple(
        _plan_listener(world, gateway, index, conflicted=len(protocols[listener.port]) > 1)
        for index, listener in enumerate(gateway.spec.listeners)
    )
    bind = settings_of(world).bind
    addresses = dict.fromkeys(address.value or bind for address in gateway.spec.addresses)
    return GatewayPlan(
        listeners, tuple(addresses) or (bind,), tuple(_gateway_problems(world, gateway))
    )


def _gateway_problems(world: World, gateway: Gateway) -> Iterator[Problem]:
    spec = gateway.spec
    gateway_class = find_class(world, spec.gateway_class_name)
    if gateway_class and class_problems(gateway_class):
        message = f"{gateway_class.ref} is not accepted."
        yield Problem("Accepted", "InvalidParameters", message, "spec.gatewayClassName")
    if parameters := spec.infrastructure.parameters_ref:
        message = f"Ferrule takes no parameters of kind {parameters.kind}."
        yield Problem("Accepted", "InvalidParameters", message, "spec.infrastructure.parametersRef")
    if spec.default_scope != "None":
        message = "Ferrule has no default Gateways. Name this one in its routes' parentRefs."
        yield Problem("Accepted", "Invalid", message, "spec.defaultScope")
    for index, address in enumerate(spec.addresses):
        if address.type != "IPAddress":
            message = f"An address must be of type IPAddress, not {address.type}."
            yield Problem("Accepted", "UnsupportedAddress", message, f"spec.addresses[{index}]")


def _plan_listener(world: World, gateway: Gateway, index: int, conflicted: bool) -> ListenerPlan:
    listener, field = gateway.spec.listeners[index], f"spec.listeners[{index}]"
    door, secure = _door(gateway.ref, listener), listener.protocol == "HTTPS"
    problems = [
        Problem("Accepted", reason, message, field)
        for reason, message in _refusals(world, gateway, listener, conflicted)
    ]
    accepted = not problems
    for kind in listener.allowed_routes.kinds:
        if kind not in door.kinds:
            message = f"Listener {listener.name} cannot serve routes of kind {kind.kind}."
            problems.append(
                Problem("ResolvedRefs", "InvalidRouteKinds", message, f"{field}.allowedRoutes")
            )

    certificates: dict[Ref, Identity] = {}
    for number, secret in enumerate(listener.tls.certificate_refs if listener.tls else ()):
        found = find_identity(world, gateway.ref, secret, for_server=True)
        if isinstance(found, Refused):
            where = f"{field}.tls.certificateRefs[{number}]"
            problems.append(Problem("ResolvedRefs", found.reason, found.message, where))
        else:
            certificates[secret.seen_from(gateway.metadata.namespace)] = found

    servable = accepted and (certificates or not secure)
    served = ports.Listener(door.id.hostname, tuple(certificates.items())) if servable else None
    owns_hostname = listener.protocol in _ROUTE_KINDS and not conflicted
    return ListenerPlan(door, secure, owns_hostname, served, tuple(problems), field)


def _refusals(
    world: World, gateway: Gateway, listener: Listener, conflicted: bool
) -> Iterator[tuple[str, str]]:
    name = f"Listener {listener.name}"
    if listener.protocol not in _ROUTE_KINDS:
        yield "UnsupportedProtocol", f"{name} must be HTTP or HTTPS, not {listener.protocol}."
    elif conflicted:
        yield "ProtocolConflict", f"Port {listener.port} cannot be both HTTP and HTTPS."
    if listener.port + settings_of(world).port_offset > 65535:
        yield "PortUnavailable", f"{name} is past port 65535 once the offset is added."
    if listener.protocol == "HTTPS":
        if listener.tls is None:
            yield "UnsupportedValue", f"{name} needs `tls.certificateRefs`."
        elif listener.tls.options:
            yield "UnsupportedValue", f"{name} has TLS options, and Ferrule knows none."
        if gateway.spec.tls.frontend.validation_on(listener.port):
            yield "UnsupportedValue", f"{name} is closed: Ferrule cannot check client certificates."
