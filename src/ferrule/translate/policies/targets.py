"""Which policies aim at which objects."""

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
# One read of this spares a route in a namespace without policies all the others.
namespaces_with_policies: Index[str, bool] = Index()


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
    yield namespaces_with_policies.entry(ref.namespace, True)
    for aim in aims_of(find_policy(world, ref)):
        yield aims_at.entry(aim.target, aim)
