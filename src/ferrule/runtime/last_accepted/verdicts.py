"""Decides which version of a class, a Gateway, a ListenerSet or a GatewayConfig is in force.

A valid edit is served and becomes the last accepted version. An invalid one leaves that version in
force. The referrers of a GatewayConfig are the classes and Gateways whose `parametersRef` names it.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeVar, get_type_hints

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Output, Table, World, derived, for_each
from ferrule.resources.base import Metadata, Resource
from ferrule.resources.gateway import Gateway, GatewayClass
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.kept import InvalidEdit
from ferrule.resources.kinds import KINDS, Decoded, Invalid, in_force
from ferrule.resources.listener_set import ListenerSet
from ferrule.resources.status import Problem
from ferrule.runtime.last_accepted.listeners import broken_listener
from ferrule.runtime.last_accepted.protection import with_protection_of
from ferrule.runtime.last_accepted.repair import readable_part, without_harmless_errors
from ferrule.translate.base.gateway_config import (
    annotation_problem,
    fields_not_allowed,
    forbidden_settings,
)
from ferrule.translate.base.inputs import settings_of
from ferrule.translate.base.parameters import invalid_parameters, named_config
from ferrule.translate.base.proxy_settings import without_fields
from ferrule.translate.base.refused_edits import RefusedEdit
from ferrule.translate.listeners.gateway_classes import IMPLICIT_CLASS, is_ours
from ferrule.translate.listeners.gateways import unsupported_settings

R = TypeVar("R", bound=Resource)

KEPT = "Its last accepted version stays in force."
_IGNORED = "The other settings are in force."


class Verdict(Struct, frozen=True):
    """Which version of one object is served, and why the written one is not."""

    served: Decoded | None = None  # what translation sees
    accepted: Resource | None = None  # what to fall back on after a later edit
    refused: RefusedEdit | None = None
    is_kept: bool = False  # whether `served` is an earlier version
    earlier: tuple[Resource, ...] = ()  # what to fall back on if Envoy refuses `accepted`

    @property
    def record(self) -> tuple[Resource, ...]:
        """The versions that another process needs, the newest first."""
        return (self.accepted, *self.earlier) if self.accepted else ()

    def __hash__(self) -> int:
        """A weak hash, since resources that hold dicts have none. Each key has only one verdict."""
        return hash(self.refused is None)


written: Table[Ref, Decoded] = Table("written")  # each object as it is now in the source
accepted_here: Table[Ref, Resource] = Table("accepted_here")  # by this process
accepted_elsewhere: Table[Ref, Resource] = Table("accepted_elsewhere")  # from a saved record
verdicts: Output[Ref, Verdict] = Output("verdicts")

_referrers: Index[Ref, Ref] = Index("referrers")  # by GatewayConfig


def _last_accepted(world: World, kind: type[R], ref: Ref) -> R | None:
    """The newest accepted version of the object.

    A deleted GatewayConfig keeps its last version. Any other object loses it when it is deleted,
    even if one of the same name is then created.
    """
    known = (accepted_here.get(world, ref), accepted_elsewhere.get(world, ref))
    versions = [version for version in known if isinstance(version, kind)]
    if not versions:
        return None
    last = max(versions, key=lambda version: (version.age, version.metadata.generation))
    current = written.get(world, ref)
    if kind is GatewayConfig:
        return last
    created = last.metadata.creation_timestamp
    return (
        last if current and _current_metadata(current, last).creation_timestamp == created else None
    )


def _current_metadata(current: Decoded | None, last: Resource) -> Metadata:
    """The edit's metadata, since status must name the generation that it is about."""
    if resource := in_force(current):
        return resource.metadata
    with contextlib.suppress(ValidationError, LookupError):
        if isinstance(current, InvalidEdit):
            metadata: Metadata = convert(
                current.manifest["metadata"], get_type_hints(type(last))["metadata"]
            )
            return metadata
    return last.metadata


def _keep_last(current: Decoded | None, last: Resource, problem: Problem) -> Verdict:
    """Refuses the edit, and serves the last accepted version with any protection that it adds."""
    served = replace(last, metadata=_current_metadata(current, last))
    if edit := readable_part(current, last):
        served = with_protection_of(served, edit)
    return Verdict(served, last, RefusedEdit((problem, replace(problem, message=KEPT))), True)


@for_each(accepted_here, accepted_elsewhere, writes=[_referrers])
def _note_config_in_use(world: World, ref: Ref) -> Iterator[Entry]:
    referrer = _last_accepted(world, KINDS[ref.kind], ref)
    if isinstance(referrer, Gateway | GatewayClass) and isinstance(
        config := named_config(referrer), Ref
    ):
        yield _referrers.entry(config, ref)


def _class_config(world: World, gateway: Gateway) -> GatewayConfig | None:
    """The last accepted GatewayConfig of the Gateway's class."""
    class_ref = GatewayClass.named("", gateway.spec.gateway_class_name)
    gateway_class = _last_accepted(world, GatewayClass, class_ref)
    ref = named_config(gateway_class) if gateway_class else None
    return _last_accepted(world, GatewayConfig, ref) if isinstance(ref, Ref) else None


def _forbidden_by_class(world: World, gateway: Gateway | None, config: GatewayConfig) -> str | None:
    """An error message if the GatewayConfig sets what the Gateway's class does not allow."""
    return forbidden_settings(config, _class_config(world, gateway)) if gateway else None


@derived
def _judge_config(world: World, ref: Ref) -> Verdict:
    """Judges the GatewayConfig's edit, and then checks it against its Gateways' classes.

    If a class stops allowing a field that was being served, only that field is dropped.
    """
    referrers = sorted(_referrers.get(world, ref))
    last = _last_accepted(world, GatewayConfig, ref) if referrers else None
    verdict = _judge_config_edit(world, ref, referrers, last)
    config, gateways = (
        verdict.served,
        [_last_accepted(world, Gateway, referrer) for referrer in referrers],
    )
    if not (isinstance(config, GatewayConfig) and gateways and all(gateways)):
        return verdict
    classes = [_class_config(world, gateway) for gateway in gateways if gateway]
    if not all(messages := [forbidden_settings(config, of_class) for of_class in classes]):
        return verdict
    if last is None:
        return replace(verdict, accepted=None)
    fields = {field for of_class in classes for field in fields_not_allowed(config, of_class)}
    if (proxy := without_fields(config.spec.proxy, fields)) is None:
        return verdict
    problem = Problem("Accepted", "Invalid", f"{messages[0]} {_IGNORED}", "spec.proxy")
    refused = RefusedEdit((*(verdict.refused.problems if verdict.refused else ()), problem))
    served = replace(config, spec=replace(config.spec, proxy=proxy))
    return replace(verdict, served=served, refused=refused)


def _judge_config_edit(
    world: World, ref: Ref, referrers: Sequence[Ref], last: GatewayConfig | None
) -> Verdict:
    """Keeps the last version if the new one is missing, invalid or newly forbidden by a class."""
    current = written.get(world, ref)
    config, refused = current, None
    if isinstance(current, Invalid) and (repaired := without_harmless_errors(current)):
        config, problem = repaired
        refused = RefusedEdit((problem, replace(problem, message=_IGNORED)))
    if not isinstance(config, GatewayConfig):
        missing = Problem("Accepted", "Deleted", f"{ref} does not exist.")
        problem = current.problem if isinstance(current, Invalid) else missing
        return _keep_last(current, last, problem) if last else Verdict(current)
    for gateway in (_last_accepted(world, Gateway, referrer) for referrer in referrers):
        message = _forbidden_by_class(world, gateway, config)
        if message and last and not _forbidden_by_class(world, gateway, last):
            return _keep_last(config, last, Problem("Accepted", "Invalid", message, "spec.proxy"))
    return Verdict(config, config if referrers else None, refused)


def _config_problem(world: World, referrer: Gateway | GatewayClass) -> Problem | None:
    """Why no version of the GatewayConfig that the object names can be served."""
    ref = named_config(referrer)
    if not isinstance(ref, Ref):
        return ref
    if isinstance(_judge_config(world, ref).served, GatewayConfig):
        return None
    return invalid_parameters(referrer, _why_unusable(world, ref))


def _why_unusable(world: World, config: Ref) -> str:
    if isinstance(current := written.get(world, config), Invalid):
        return f"{config} is invalid: {current.problem.message}"
    return f"{config} is not accepted." if current else f"{config} does not exist."


def _newly_forbidden(world: World, gateway: Gateway, last: Gateway) -> Problem | None:
    """The problem of an edit whose new annotations or GatewayConfig the class does not allow."""
    if gateway.spec.infrastructure.annotations != last.spec.infrastructure.annotations:
        of_class = _class_config(world, gateway)
        if problem := annotation_problem(gateway, of_class):
            return problem
    ref = named_config(gateway)
    if not isinstance(ref, Ref) or ref == named_config(last):
        return None
    config = _judge_config(world, ref).served
    message = (
        _forbidden_by_class(world, gateway, config) if isinstance(config, GatewayConfig) else None
    )
    return invalid_parameters(gateway, message) if message else None


def _accept_referrer(world: World, referrer: Gateway | GatewayClass) -> Verdict:
    """Accepts a class or a Gateway, and reports on it if its GatewayConfig is an old version.

    The GatewayConfig may have been deleted, and then has no status of its own.
    """
    ref = named_config(referrer)
    if isinstance(ref, Ref) and _judge_config(world, ref).is_kept:
        problem = invalid_parameters(referrer, f"{_why_unusable(world, ref)} {KEPT}")
        return Verdict(referrer, referrer, RefusedEdit((problem,)))
    return Verdict(referrer, referrer)


def _keep_last_referrer(
    world: World, current: Decoded, last: Gateway | GatewayClass, problem: Problem
) -> Verdict:
    """Like `_keep_last`. If the edit names another GatewayConfig, its protection applies too."""
    verdict, edit = _keep_last(current, last, problem), readable_part(current, last)
    old_ref = named_config(last)
    new_ref = named_config(edit) if isinstance(edit, Gateway | GatewayClass) else None
    if not isinstance(new_ref, Ref) or new_ref == old_ref or verdict.refused is None:
        return verdict
    old = _judge_config(world, old_ref).served if isinstance(old_ref, Ref) else None
    if not isinstance(old, GatewayConfig):
        old = GatewayConfig(Metadata(new_ref.name, new_ref.namespace))
    new = readable_part(_judge_config(world, new_ref).served, old)
    if new is None or (config := with_protection_of(old, new)) == old:
        return verdict
    return replace(verdict, refused=replace(verdict.refused, config=config))


@derived
def _judge_class(world: World, ref: Ref) -> Verdict:
    current = written.get(world, ref)
    if isinstance(current, GatewayClass):
        if not is_ours(world, current):
            return Verdict(current)
        if not (problem := _config_problem(world, current)):
            return _accept_referrer(world, current)
    elif isinstance(current, Invalid):
        problem = current.problem
    else:
        return Verdict()
    last = _last_accepted(world, GatewayClass, ref)
    return _keep_last_referrer(world, current, last, problem) if last else Verdict(current)


def _is_our_class(world: World, name: str) -> bool | None:
    """`None` if there is no such class."""
    found = in_force(_judge_class(world, GatewayClass.named("", name)).served)
    if isinstance(found, GatewayClass):
        return is_ours(world, found)
    return True if name == IMPLICIT_CLASS and not settings_of(world).in_cluster else None


def _gateway_problem(world: World, gateway: Gateway, last: Gateway | None) -> Problem | None:
    """Why this version of the Gateway cannot be accepted, if so."""
    problem = _config_problem(world, gateway) or next(unsupported_settings(gateway), None)
    if problem or last is None:
        return problem
    listeners = last.spec.listeners, gateway.spec.listeners
    return _newly_forbidden(world, gateway, last) or broken_listener(*listeners)


@derived
def _judge_gateway(world: World, ref: Ref) -> Verdict:
    current, last = written.get(world, ref), _last_accepted(world, Gateway, ref)
    gateway = in_force(current) or last
    if current is None or not isinstance(gateway, Gateway):
        return Verdict(current)
    name = gateway.spec.gateway_class_name
    match _is_our_class(world, name), current:
        case False, _:
            return Verdict(current)
        case None, _ if not (last and _is_our_class(world, last.spec.gateway_class_name)):
            return Verdict(current, last)  # its class was deleted, and may come back
        case _, Invalid():
            problem: Problem | None = current.problem
        case None, _:
            message = f"GatewayClass {name} does not exist."
            problem = Problem("Accepted", "Invalid", message, "spec.gatewayClassName")
        case _:
            problem = _gateway_problem(world, gateway, last)
    if problem is None:
        return _accept_referrer(world, gateway)
    return _keep_last_referrer(world, current, last, problem) if last else Verdict(current)


def _judge_listener_set(world: World, ref: Ref) -> Verdict:
    current, last = written.get(world, ref), _last_accepted(world, ListenerSet, ref)

    def parent_of(listener_set: ListenerSet) -> Verdict:
        parent = listener_set.spec.parent_ref.seen_from(ref.namespace)
        return _judge_gateway(world, parent) if parent.kind == "Gateway" else Verdict()

    can_stay = last is not None and parent_of(last).accepted is not None
    if isinstance(current, ListenerSet):
        parent = parent_of(current)
        if last and can_stay and parent.served is None:
            message = f"{current.spec.parent_ref.seen_from(ref.namespace)} does not exist."
            problem = Problem("Accepted", "ParentNotAccepted", message, "spec.parentRef")
            return _keep_last(current, last, problem)
        if last and (broken := broken_listener(last.spec.listeners, current.spec.listeners)):
            return _keep_last(current, last, broken)
        return Verdict(current, current if parent.accepted else None)
    if isinstance(current, Invalid) and last:
        return _keep_last(current, last, current.problem)
    return Verdict(current)


@for_each(written, accepted_here, accepted_elsewhere, writes=[verdicts])
def _judge(world: World, ref: Ref) -> Iterator[Entry]:
    match ref.kind:
        case "GatewayConfig":
            verdict = _judge_config(world, ref)
        case "GatewayClass":
            verdict = _judge_class(world, ref)
        case "Gateway":
            verdict = _judge_gateway(world, ref)
        case _:
            verdict = _judge_listener_set(world, ref)
    yield verdicts.entry(ref, verdict)
