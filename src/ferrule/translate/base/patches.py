"""Finds the EnvoyPatches that count for a Gateway, and puts them in order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.patches import Patch, Patches, ordered
from ferrule.resources.envoy_patch import EnvoyPatch
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.inputs import decode_errors, find, settings_of, table
from ferrule.translate.base.merge_rules import Level, PolicyAttachment
from ferrule.translate.base.policy_targets import attachments_of, has_section, of_kind

INVALID_PATCH = "InvalidEnvoyPatch"

_any: Index[None, bool] = Index("any_patches")
# By target: the EnvoyPatches that name a section which it lacks.
_misdirected: Index[Ref, PolicyAttachment] = Index("misdirected_patches")


class Outcome(NamedTuple):
    """A patch on a Gateway, with the fields that it changed or its error."""

    gateway: Ref
    patch: Patch


outcomes: Index[Ref, Outcome] = Index("patch_outcomes")  # by EnvoyPatch
places: Index[Outcome, str] = Index("patched_places")
OUTCOME_INDEXES = (outcomes, places)


def outcome_entries(gateway: Ref, place: str, patches: Patches) -> Iterator[Entry]:
    for patch in patches:
        yield outcomes.entry(patch.source, Outcome(gateway, patch))
        yield places.entry(Outcome(gateway, patch), place)


@for_each(table(EnvoyPatch), writes=[_any, _misdirected])
def _note_patch(world: World, ref: Ref) -> Iterator[Entry]:
    yield _any.entry(None, True)
    for each in attachments_of(table(EnvoyPatch).require(world, ref)):
        if each.section and not has_section(find(world, each.target), each.section):
            yield _misdirected.entry(each.target, each)


def has_patches(world: World) -> bool:
    return bool(_any.get(world, None))


def with_unknown_section(world: World, target: Ref) -> Level:
    """The EnvoyPatches that name a section which their target lacks."""
    return sorted(_misdirected.get(world, target))


@derived
def prohibition(world: World, key: tuple[Ref, Ref]) -> str | None:
    """Why an EnvoyPatch is not allowed on a Gateway. A patch can read the proxy's private keys."""
    patch, gateway = key
    if not settings_of(world).in_cluster:
        return None
    if patch.namespace != gateway.namespace:
        return f"Only an EnvoyPatch in the namespace of {gateway} counts for it."
    configs = configs_of(world, gateway)
    if not (configs.of_class and configs.of_class.spec.allow.envoy_patches):
        return f"The class of {gateway} does not set `allow.envoyPatches`."
    if configs.of_gateway and configs.of_gateway.spec.allow.envoy_patches is False:
        return f"{configs.of_gateway.ref} turns `allow.envoyPatches` off."
    return None


@derived
def _items(world: World, ref: Ref) -> Patches:
    found = table(EnvoyPatch).get(world, ref)
    if found is None:
        return ()
    rank = found.spec.priority, found.age
    return tuple(
        Patch(ref, index, rank, item.apply_to, item.text, "route" in item.fields)
        for index, item in enumerate(found.spec.patches)
    )


class Attached(NamedTuple):
    patches: Patches
    refusals: list[Problem]  # any of these closes the route or the hop


def attached(world: World, gateway: Ref, levels: Sequence[Level]) -> Attached:
    """The patches at these levels, and a problem for each EnvoyPatch that closes its target.

    A patch may be a guard, so a broken one closes any target but a Gateway.
    """
    patches: list[Patch] = []
    refusals = []
    for each in (each for level in of_kind(EnvoyPatch, levels) for each in level):
        if prohibition(world, (each.policy, gateway)):
            continue
        problem = decode_errors.get(world, each.policy)  # also set if Envoy refused it
        if each.target.kind == "Gateway":
            items = () if problem else _items(world, each.policy)
            patches += (replace(patch, on_gateway=True) for patch in items)
        elif problem:
            refusals.append(broken(each.policy, problem.message))
        elif each in _misdirected.get(world, each.target):
            refusals.append(broken(each.policy, f"{each.target} has no part named {each.section}."))
        else:
            patches += _items(world, each.policy)
    return Attached(ordered(patches), refusals)


def broken(patch: Ref, why: str) -> Problem:
    return Problem("ResolvedRefs", INVALID_PATCH, f"{patch} is broken: {why}")


def failure_words(patch: Patch) -> str:
    return f"patches[{patch.index}] does not apply: {patch.error}."
