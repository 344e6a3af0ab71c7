"""Which policies aim at which objects."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from ferrule.incremental import Entry, Index, World, for_each
from ferrule.ref import Ref
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.base import Age
from ferrule.resources.rate_limit_policy import RateLimitPolicy
from ferrule.translate.inputs import find, table

Policy = AuthPolicy | RateLimitPolicy


class Aim(NamedTuple):
    """One of a policy's targets. Sorts the oldest first."""

    age: Age
    policy: Ref
    target: Ref
    section: str  # empty for the whole object
    mandatory: bool


aims_at: Index[Ref, Aim] = Index()
# One read of this spares most routes a cell of their own in `aims_at`.
aimed_lots: Index[int, bool] = Index()


def lot_of(target: Ref) -> int:
    """Objects are dealt into lots, so that a first policy has few routes translated again."""
    return zlib.crc32(f"{target.namespace}/{target.name}".encode()) % 256


def find_policy(world: World, ref: Ref) -> Policy:
    policy = find(world, ref)
    assert isinstance(policy, Policy)
    return policy


def aims_of(policy: Policy) -> Iterator[Aim]:
    ref = policy.ref
    mandatory = isinstance(policy, AuthPolicy) and policy.spec.mandatory
    for each in policy.spec.target_refs:
        target, section = each.seen_from(ref.namespace), each.section_name or ""
        yield Aim(policy.age, ref, target, section, mandatory and each.has_listeners)


@for_each(table(AuthPolicy), table(RateLimitPolicy))
def _index_policy(world: World, ref: Ref) -> Iterator[Entry]:
    for aim in aims_of(find_policy(world, ref)):
        yield aimed_lots.entry(lot_of(aim.target), True)
        yield aims_at.entry(aim.target, aim)
