"""Indexes policies by target, and finds those that apply to a route."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.routes import Route
from ferrule.resources.base import Resource
from ferrule.resources.core import Service
from ferrule.translate.base.inputs import find, table
from ferrule.translate.base.merge_rules import MERGE_RULES, Level, PolicyAttachment
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.base.refused_edits import renamed_in_edit

POLICY_TABLES = [table(kind) for kind in MERGE_RULES]


def bucket_of(target: Ref) -> int:
    """The object's bucket among 256, so that a new policy makes only one bucket's routes stale."""
    return zlib.crc32(f"{target.namespace}/{target.name}".encode()) % 256


attachments_by_target: Index[Ref, PolicyAttachment] = Index("attachments", sparse_by=bucket_of)


def attachments_of(policy: Any) -> Iterator[PolicyAttachment]:
    """One for each of the policy's `targetRefs`."""
    ref = policy.ref
    for target in policy.spec.target_refs:
        section = target.section_name or ""
        yield PolicyAttachment(policy.age, ref, target.seen_from(ref.namespace), section)


@for_each(*POLICY_TABLES, writes=[attachments_by_target])
def _index_policy(world: World, ref: Ref) -> Iterator[Entry]:
    for attachment in attachments_of(find(world, ref)):
        yield attachments_by_target.entry(attachment.target, attachment)


def has_section(target: Resource | None, name: str) -> bool:
    if isinstance(target, Service):
        return any(port.name == name for port in target.spec.ports)
    return target is not None and name in target.sections()


def levels_of(world: World, target: Ref, section: str = "") -> list[Level]:
    """The policies on a section of an object, and then those on the whole object."""
    attachments = sorted(attachments_by_target.get(world, target))
    on_section = [policy for policy in attachments if section and policy.section == section]
    # An unnamed rule is known by its index, which a `sectionName` must not match.
    if on_section and not has_section(find(world, target), section):
        on_section = []
    on_object = [policy for policy in attachments if not policy.section]
    return [level for level in (on_section, on_object) if level]


@derived
def listener_levels(world: World, listener: ListenerId) -> list[Level]:
    """The policies on a listener, on its ListenerSet if it has one, and on its Gateway."""
    gateway = listener.gateway_port.gateway
    outer = levels_of(world, gateway) if listener.parent != gateway else []
    levels = levels_of(world, listener.parent, listener.name)
    if new_name := renamed_in_edit(world, listener.parent).get(listener.name):
        attachments = sorted(attachments_by_target.get(world, listener.parent))
        if moved := [policy for policy in attachments if policy.section == new_name]:
            levels.insert(sum(bool(level[0].section) for level in levels), moved)
    return levels + outer


def levels_over(
    world: World, listener: ListenerId, targets: Iterable[tuple[Ref, str]]
) -> list[Level]:
    """The levels of these objects and sections, most specific first, and then the listener's."""
    own = [level for target, section in targets for level in levels_of(world, target, section)]
    return own + listener_levels(world, listener)


def filter_attachments(world: World, route: Route) -> Level:
    """The policies that a route's ExtensionRef filters name, in the order of the filters."""
    policies = filter(None, (find(world, ref) for ref in route.named_policies))
    return [PolicyAttachment(p.age, p.ref, route.origin, route.rule, True) for p in policies]


def route_levels(world: World, route: Route) -> list[Level]:
    """The policies that a route names, those on its rule and its object, and its includers'."""
    named = [filter_attachments(world, route)] if route.named_policies else []
    targets = [(route.origin, route.rule), *((parent, "") for parent in route.within)]
    return named + [level for target in targets for level in levels_of(world, *target)]


def of_kind(kind: type[Resource], levels: Sequence[Level]) -> list[Level]:
    name = kind.__name__
    filtered = ([found for found in level if found.policy.kind == name] for level in levels)
    return [level for level in filtered if level]


def merged(world: World, kind: type[Resource], levels: Sequence[Level]) -> list[PolicyAttachment]:
    """The policies of one kind that apply, in the order that its merge rule gives them."""
    own = of_kind(kind, levels)
    return MERGE_RULES[kind](world, own) if own else []


def conflicting_policy(
    world: World, kind: type[Resource], attachment: PolicyAttachment
) -> Ref | None:
    """The policy that wins instead, if the merge rule drops this one even on its own target."""
    on_target = attachments_by_target.get(world, attachment.target)
    level = sorted(rival for rival in on_target if rival.section == attachment.section)
    applied = merged(world, kind, [level])
    return None if attachment in applied else applied[-1].policy
