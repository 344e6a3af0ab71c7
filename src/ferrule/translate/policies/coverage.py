"""Which policies cover a route, and what they come to together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ferrule.causes import Cause
from ferrule.incremental import World, derived
from ferrule.model.guards import Addresses, Authentication, ExternalAuth, Guard, Oidc
from ferrule.ref import Ref
from ferrule.resources.status import Problem
from ferrule.translate.configs import limits_of
from ferrule.translate.inputs import find, flaws
from ferrule.translate.policies.certificates import NEEDS_TLS, certificate_refusal
from ferrule.translate.policies.rulings import Ruling, ruling_of
from ferrule.translate.policies.targets import Aim, aimed_lots, aims_at, lot_of
from ferrule.translate.translation import ListenerId

Level = list[Aim]  # the policies with one target, the oldest first


class Coverage(NamedTuple):
    auth: list[Ruling]  # in order: the mandatory ones, and then the most specific
    overridden: list[Ruling]
    limits: list[Ruling]
    refusals: list[Problem]  # any of these closes the route
    is_exempt: bool = False  # from every AuthPolicy that is not mandatory

    @property
    def opts_out(self) -> bool:
        return self.is_exempt or any(each.disabled for each in self.auth)

    def is_waived_for(self, gateway: Ref) -> bool:
        """Whether the Gateway's own namespace has opted out."""
        return any(r.disabled and r.policy.namespace == gateway.namespace for r in self.auth)


def _levels(world: World, target: Ref, section: str) -> list[Level]:
    """Those for the section, and then those for the whole object."""
    has_any = aimed_lots.get(world, lot_of(target))
    aims = sorted(aims_at.get(world, target)) if has_any else []
    narrow = [aim for aim in aims if section and aim.section == section]
    # An unnamed rule goes by its index, which is no name to aim at.
    if narrow and not ((found := find(world, target)) and section in found.sections()):
        narrow = []
    return [level for level in (narrow, [aim for aim in aims if not aim.section]) if level]


@derived
def inherited(world: World, listener: ListenerId) -> list[Level]:
    gateway = listener.entrance.gateway
    outer = _levels(world, gateway, "") if listener.parent != gateway else []
    return _levels(world, listener.parent, listener.name) + outer


@derived
def is_unconcerned(world: World, key: tuple[ListenerId, int]) -> bool:
    """The one read that policies cost a route, where neither its listener nor its lot has any."""
    listener, lot = key
    return not (
        inherited(world, listener)
        or aimed_lots.get(world, lot)
        or limits_of(world, listener.entrance.gateway).require.auth
    )


def levels_over(
    world: World, listener: ListenerId, origin: Ref, rule: str = "", within: Sequence[Ref] = ()
) -> list[Level]:
    """The most specific first."""
    including = [level for owner in within for level in _levels(world, owner, "")]
    return [*_levels(world, origin, rule), *including, *inherited(world, listener)]


def competing(aims: Iterable[Aim]) -> Level:
    """Those of which only one can apply."""
    return [aim for aim in aims if aim.policy.kind == "AuthPolicy" and not aim.mandatory]


def coverage_of(
    world: World, listener: ListenerId, levels: Sequence[Level], is_exempt: bool = False
) -> Coverage:
    gateway = listener.entrance.gateway

    def rulings(aims: Iterable[Aim]) -> list[Ruling]:
        return list(dict.fromkeys(ruling_of(world, (aim, gateway)) for aim in aims))

    outermost_first = [aim for level in reversed(levels) for aim in level]
    contests = [*filter(None, map(competing, levels))]
    rivals = contests[0] if contests and not is_exempt else []
    # An invalid one may have been meant to replace the oldest, so it closes their target.
    chosen = rivals[:1] + [aim for aim in rivals[1:] if flaws.get(world, aim.policy)]
    auth = rulings([aim for aim in outermost_first if aim.mandatory] + chosen)
    overridden = rulings(contest[0] for contest in contests if contest is not rivals)
    limits = rulings(aim for aim in outermost_first if aim.policy.kind == "RateLimitPolicy")
    refusals = [*_broken(auth, Cause.AUTH), *_broken(limits, Cause.OTHER), *_shared_callbacks(auth)]
    coverage = Coverage(auth, overridden, limits, refusals, is_exempt)
    for ruling in (*auth, *([] if coverage.opts_out else overridden)):
        refusal = ruling.certificate and certificate_refusal(world, listener, ruling.policy)
        # A route's own policy does not open to plaintext a host that asks for certificates.
        if refusal and (ruling in auth or refusal == NEEDS_TLS):
            refusals.append(refusal)
    return coverage


def _broken(rulings: Iterable[Ruling], cause: Cause) -> Iterator[Problem]:
    for ruling in rulings:
        for problem in ruling.problems:
            message = f"{ruling.policy} is broken: {problem.message}"
            yield Problem("ResolvedRefs", f"Invalid{ruling.policy.kind}", message, cause=cause)


def _shared_callbacks(rulings: Iterable[Ruling]) -> Iterator[Problem]:
    """The first of two logins would take the other's callback for its own, and refuse it."""
    owners: dict[str, Ref] = {}
    for ruling in rulings:
        for path in (each.redirect_path for each in ruling.guards if isinstance(each, Oidc)):
            if (first := owners.setdefault(path, ruling.policy)) != ruling.policy:
                message = f"{ruling.policy} needs a `redirectPath` of its own: {first} has {path}."
                yield Problem("ResolvedRefs", "InvalidAuthPolicy", message, cause=Cause.AUTH)


def _is_airtight(guard: Guard) -> bool:
    fails_open = isinstance(guard, ExternalAuth) and guard.fail_open
    return isinstance(guard, Authentication) and not (fails_open or guard.except_paths)


def has_auth(coverage: Coverage, guards: Iterable[Guard], origin: Ref, gateway: Ref) -> bool:
    """For `require.auth`. What may let a stranger in counts only from the Gateway's namespace."""
    for guard in guards:
        is_trusted = (guard.decided_by or origin).namespace == gateway.namespace
        if _is_airtight(guard) or (is_trusted and isinstance(guard, Authentication | Addresses)):
            return True
    certified = (each.certificate and not each.certificate.optional for each in coverage.auth)
    return coverage.is_waived_for(gateway) or any(certified)
