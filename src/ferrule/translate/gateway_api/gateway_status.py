"""A Gateway's status: its plan, the routes that attached, and what its proxy accepted."""

from collections.abc import Iterator

from ferrule.incremental import Entry, World, for_each
from ferrule.model.hops import Refused
from ferrule.model.hostnames import intersection
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway, GatewayAddress
from ferrule.resources.status import (
    Condition,
    GatewayStatus,
    ListenerStatus,
    Problem,
    Report,
    condition,
)
from ferrule.translate.gateway_api.classes import find_class
from ferrule.translate.gateway_api.gateways import GatewayPlan, ListenerPlan, plan_of
from ferrule.translate.inputs import ProxyState, proxy_states, settings_of, table
from ferrule.translate.reports import reports
from ferrule.translate.routing import attached_routes
from ferrule.translate.tls.identities import gateway_identity

_PENDING = Condition("Programmed", "Unknown", "Pending", "Waiting for the proxy.")


@for_each(table(Gateway))
def _report_gateway(world: World, ref: Ref) -> Iterator[Entry]:
    gateway = table(Gateway).require(world, ref)
    generation, class_name = gateway.metadata.generation, gateway.spec.gateway_class_name
    if plan := plan_of(world, ref):
        yield reports.entry(ref, Report(generation, *_status(world, ref, plan)))
    elif find_class(world, class_name) is None:
        message = f"GatewayClass {class_name} is not defined, so no controller serves this."
        unclaimed = Condition("Accepted", "Unknown", "Pending", message)
        yield reports.entry(ref, Report(generation, GatewayStatus((unclaimed,))))


def _status(world: World, ref: Ref, plan: GatewayPlan) -> tuple[GatewayStatus, tuple[Problem, ...]]:
    proxy = proxy_states.get(world, ref) or ProxyState()
    by_listener = [(each, [*each.problems, *_refusal(each, proxy)]) for each in plan.listeners]
    listeners = tuple(
        _listener_status(world, plan, listener, problems, proxy)
        for listener, problems in by_listener
    )
    own = [*plan.problems, *_identity_problems(world, ref)]
    own += [Problem("Programmed", "Invalid", each) for each in proxy.other_refusals]
    conditions = (
        _accepted(own, listeners),
        _programmed(own, listeners),
        _resolved_refs(own, listeners),
    )
    addresses = () if plan.problems else tuple(GatewayAddress(value=ip) for ip in plan.addresses)
    problems = dict.fromkeys([*own, *(each for _, some in by_listener for each in some)])
    return GatewayStatus(conditions, addresses, listeners), tuple(problems)


def _identity_problems(world: World, gateway: Ref) -> Iterator[Problem]:
    identity = gateway_identity(world, gateway)
    if isinstance(identity, Refused):
        field = "spec.tls.backend.clientCertificateRef"
        yield Problem("ResolvedRefs", identity.reason, identity.message, field)


def _refusal(listener: ListenerPlan, proxy: ProxyState) -> Iterator[Problem]:
    if message := dict(proxy.refused_ports).get(listener.door.id.entrance.port):
        yield Problem("Accepted", "PortUnavailable", message, f"{listener.field}.port")


def _listener_status(
    world: World,
    plan: GatewayPlan,
    listener: ListenerPlan,
    problems: list[Problem],
    proxy: ProxyState,
) -> ListenerStatus:
    accepted = condition("Accepted", problems)
    if plan.problems or not listener.served or accepted.status == "False":
        programmed = Condition("Programmed", "False", "Invalid", "This listener is not served.")
    elif settings_of(world).runs_proxies and listener.door.id.entrance.port not in proxy.open_ports:
        programmed = _PENDING
    else:
        programmed = condition("Programmed", ())
    conflicted = Condition("Conflicted", "False", "NoConflicts")
    if accepted.reason == "ProtocolConflict":
        conflicted = Condition("Conflicted", "True", accepted.reason, accepted.message)
    conditions = [accepted, programmed, condition("ResolvedRefs", problems), conflicted]
    if others := _overlapping(plan, listener):
        message = f"Its hostname overlaps that of {', '.join(others)}."
        conditions.append(
            Condition("OverlappingTLSConfig", "True", "OverlappingHostnames", message)
        )
    door = listener.door
    attached = len(attached_routes.get(world, door.id))
    return ListenerStatus(door.id.name, door.kinds, attached, tuple(conditions))


def _overlapping(plan: GatewayPlan, listener: ListenerPlan) -> list[str]:
    this = listener.door.id
    others = (each.door.id for each in plan.listeners if each.secure and listener.secure)
    return [
        other.name
        for other in others
        if other != this
        and other.entrance == this.entrance
        and intersection(other.hostname, this.hostname)
    ]


def _with(listeners: tuple[ListenerStatus, ...], type: str, status: str) -> list[str]:
    return [
        listener.name
        for listener in listeners
        if any((each.type, each.status) == (type, status) for each in listener.conditions)
    ]


def _accepted(problems: list[Problem], listeners: tuple[ListenerStatus, ...]) -> Condition:
    accepted = condition("Accepted", problems)
    refused = _with(listeners, "Accepted", "False")
    if accepted.status == "False" or not refused:
        return accepted
    message = f"Not accepted: {', '.join(refused)}."
    some_serve = len(refused) < len(listeners)
    return Condition("Accepted", "True" if some_serve else "False", "ListenersNotValid", message)


def _programmed(problems: list[Problem], listeners: tuple[ListenerStatus, ...]) -> Condition:
    if _with(listeners, "Programmed", "Unknown"):
        return _PENDING
    if not _with(listeners, "Programmed", "True"):
        return Condition("Programmed", "False", "Invalid", "No listener is served.")
    return condition("Programmed", problems)


def _resolved_refs(problems: list[Problem], listeners: tuple[ListenerStatus, ...]) -> Condition:
    if unresolved := _with(listeners, "ResolvedRefs", "False"):
        message = f"Listeners with unresolved references: {', '.join(unresolved)}."
        problems = [*problems, Problem("ResolvedRefs", "ListenersNotResolved", message)]
    return condition("ResolvedRefs", problems)
