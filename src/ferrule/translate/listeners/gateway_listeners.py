"""Decides which listeners of a Gateway or a ListenerSet are served, and with what TLS."""

from collections.abc import Iterator
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.certificates import Identity
from ferrule.model.hops import Refused
from ferrule.model.ports import DownstreamTls
from ferrule.resources.gateway import Listener
from ferrule.resources.listener_set import PlaceholderListener
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import probe_port_of
from ferrule.translate.base.inputs import settings_of
from ferrule.translate.listeners.conflicts import conflict_of, keeps_hostname
from ferrule.translate.listeners.filters import listener_filters
from ferrule.translate.listeners.gateways import (
    ROUTE_KINDS,
    AttachableListener,
    Parent,
    as_attachable,
    find_parent,
    gateway_problems,
)
from ferrule.translate.listeners.tls_parameters import with_listener_options
from ferrule.translate.upstreams.tls.client_validation import frontend_check
from ferrule.translate.upstreams.tls.key_pairs import date_problems, find_identity


class ListenerPlan(NamedTuple):
    attachable: AttachableListener
    owns_hostname: bool  # even if broken, so that its hosts do not fall through to a wider listener
    is_served: bool
    downstream_tls: DownstreamTls | None
    problems: tuple[Problem, ...]
    field: str


class Plan(NamedTuple):
    gateway: Ref
    listeners: tuple[ListenerPlan, ...]
    problems: tuple[Problem, ...]  # any of these keeps every listener from serving


@derived
def plan_of(world: World, ref: Ref) -> Plan | None:
    """`ref` is a Gateway or a ListenerSet. Returns `None` if it is another controller's."""
    parent = find_parent(world, ref)
    if parent is None:
        return None
    gateway = parent.gateway.ref
    if not parent.allowed:
        message = f"{gateway} admits no ListenerSet from here. See its allowedListeners."
        return Plan(gateway, (), (Problem("Accepted", "NotAllowed", message, "spec.parentRef"),))
    problems = tuple(gateway_problems(world, parent.gateway))
    if problems and ref != gateway:
        message = f"{gateway} is not accepted."
        problems = (Problem("Accepted", "ParentNotAccepted", message, "spec.parentRef"),)
    listeners = tuple(
        _plan_listener(world, parent, listener, f"spec.listeners[{index}]")
        for index, listener in enumerate(parent.resource.spec.listeners)
    )
    return Plan(gateway, listeners, problems)


def _plan_listener(world: World, parent: Parent, listener: Listener, field: str) -> ListenerPlan:
    attachable, is_known = as_attachable(parent, listener), listener.protocol in ROUTE_KINDS
    conflict = conflict_of(world, attachable.id, listener.protocol) if is_known else None
    refusals = [conflict] if conflict else _refusals(world, parent, listener)
    problems = [Problem("Accepted", reason, message, field) for reason, message in refusals]
    for kind in listener.allowed_routes.kinds:
        if kind not in attachable.kinds:
            message = f"Listener {listener.name} cannot serve routes of kind {kind.kind}."
            where = f"{field}.allowedRoutes"
            problems.append(Problem("ResolvedRefs", "InvalidRouteKinds", message, where))
    problems += listener_filters(world, parent, listener, field).problems

    tls = None
    if listener.tls and not attachable.passthrough:
        certificates = _certificates(world, parent.resource.ref, listener, field, problems)
        validation = None
        if listener.protocol == "HTTPS":
            validation, validation_problems = frontend_check(world, attachable.id.gateway_port)
            problems += validation_problems
        tls = DownstreamTls(certificates, validation)
        options, where = listener.tls.options or {}, f"{field}.tls.options"
        tls, option_problems = with_listener_options(world, parent, tls, options, where)
        problems += option_problems
    is_accepted = all(problem.condition != "Accepted" for problem in problems)
    is_served = is_accepted and (tls is None or bool(tls.certificates))
    owns_hostname = is_known and keeps_hostname(world, attachable.id, listener.protocol)
    return ListenerPlan(attachable, owns_hostname, is_served, tls, tuple(problems), field)


def _refusals(world: World, parent: Parent, listener: Listener) -> Iterator[tuple[str, str]]:
    """Yields the reason and the message of each error that keeps the listener from serving."""
    name = f"Listener {listener.name}"
    if isinstance(listener, PlaceholderListener):
        owner = parent.resource.ref.kind
        yield "Invalid", f"{name} only keeps its hostname, since its {owner} is invalid."
        return
    if listener.protocol not in ROUTE_KINDS:
        yield "UnsupportedProtocol", f"{name} must be one of {', '.join(ROUTE_KINDS)}."
    if listener.port + settings_of(world).port_offset > 65535:
        yield "PortUnavailable", f"{name} is past port 65535 once the offset is added."
    if settings_of(world).in_cluster and listener.port == probe_port_of(parent.gateway):
        yield "PortUnavailable", f"{name} is on the port of the proxies' probes and metrics."
    tls = listener.tls
    terminates = tls.mode == "Terminate" if tls else listener.protocol == "HTTPS"
    if terminates and not (tls and tls.certificate_refs):
        yield "UnsupportedValue", f"{name} needs `tls.certificateRefs`."
    if tls and tls.options and not terminates:
        yield "UnsupportedValue", f"{name} passes TLS through, so it cannot have `tls.options`."


def _certificates(
    world: World, owner: Ref, listener: Listener, field: str, problems: list[Problem]
) -> tuple[tuple[Ref, Identity], ...]:
    """The listener's usable certificates.

    Envoy ignores validity dates, so it gets an expired certificate only if no other is valid.
    """
    valid: dict[Ref, Identity] = {}
    outside_dates: dict[Ref, Identity] = {}
    for number, secret in enumerate(listener.tls.certificate_refs if listener.tls else ()):
        found = find_identity(world, owner, secret, for_server=True)
        ref, where = secret.seen_from(owner.namespace), f"{field}.tls.certificateRefs[{number}]"
        if isinstance(found, Refused):
            problems.append(Problem("ResolvedRefs", found.reason, found.message, where))
        elif expiry := date_problems(world, ref, where, for_server=True):
            problems += expiry
            outside_dates[ref] = found
        else:
            valid[ref] = found
    return tuple((valid or outside_dates).items())
