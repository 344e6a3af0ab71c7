"""Describes what changes for a request when one route, guard or hop replaces another."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, cast

from msgspec.structs import replace

from ferrule.inspect import words
from ferrule.inspect.certificates import certificates_of, is_public
from ferrule.inspect.closed_reasons import broken_guards
from ferrule.inspect.describing import security_of
from ferrule.inspect.fields import changed_fields, settings
from ferrule.inspect.guards import guard_words, loosenings
from ferrule.inspect.overlap import paths_overlap
from ferrule.inspect.traffic_settings import changed_settings, lost_protections
from ferrule.model.actions import Closed, Forward, Redirect
from ferrule.model.certificates import Roots
from ferrule.model.guards import (
    BrokenGuard,
    Check,
    Guard,
    Jwt,
    Oidc,
    Purpose,
    are_alternatives,
    authenticates,
    controls_access,
)
from ferrule.model.hops import Hop, Refused, Tls, Verification
from ferrule.model.hostnames import covers
from ferrule.model.patterns import Pattern
from ferrule.model.routes import Match, Route
from ferrule.model.tls_parameters import TlsParameters
from ferrule.translate.base.access import exemptions, is_guarded, is_skipped
from ferrule.urls.matching import path_covers

Kind = Literal["weaker", "broken", "removed", "changed", "added"]
KINDS: tuple[Kind, ...] = ("weaker", "broken", "removed", "changed", "added")  # most serious first

_SECURITY_WORDS = {
    "tls": "TLS",
    "mutual-tls": "mutual TLS",
    "unverified": "unverified TLS",
    "patched": "patched TLS",
}


class Effect(NamedTuple):
    kind: Kind
    text: str


def other_settings(names: Sequence[str]) -> list[Effect]:
    return [Effect("changed", f"other settings for {', '.join(names)}")] if names else []


def _security(hop: Hop | Refused) -> str:
    return _SECURITY_WORDS.get(security := security_of(hop), security)


def _strength(hop: Hop) -> int:
    """The rank of a hop's security, from plaintext up. Its patches are compared separately."""
    security = security_of(replace(hop, patches=()))
    return ("plaintext", "unverified", "passthrough", "tls", "mutual-tls").index(security)


def _accepts_all_names(wide: Verification, narrow: Verification) -> bool:
    covered = (
        any(covers(pattern, name) for pattern in wide.dns_names) for name in narrow.dns_names
    )
    return all(covered) and {*narrow.uris} <= {*wide.uris}


def trusts_more(old: Roots, new: Roots) -> bool:
    """Whether public CAs replace private ones, or a CA is added. A renewed CA keeps its name."""
    if is_public(old) or is_public(new):
        return not is_public(old)
    before, now = ({ca.subject for ca in certificates_of(roots)} for roots in (old, new))
    return before < now


def tls_parameter_effects(lead: str, old: TlsParameters, new: TlsParameters) -> Iterator[Effect]:
    """Describes a change of TLS parameters.

    It is weaker to allow an older version, or a cipher or a curve that a list left out.
    """
    if old != new:
        lists = ((old.ciphers, new.ciphers), (old.curves, new.curves))
        is_wider = any(before and not (now and {*now} <= {*before}) for before, now in lists)
        kind: Kind = "weaker" if is_wider or new.versions[0] < old.versions[0] else "changed"
        yield Effect(kind, f"{lead} {words.tls_parameter_words(new)}")


def _verification_effects(
    subject: str, before: Verification, now: Verification
) -> Iterator[Effect]:
    if now.pins != before.pins and now.pins:
        kind: Kind = "weaker" if before.pins and {*before.pins} < {*now.pins} else "changed"
        yield Effect(kind, f"{subject} is trusted by its key: {words.listed(now.pins)}")
    if now.roots is None:
        if before.server_name != now.server_name:
            yield Effect("changed", f"{subject} is asked for {now.server_name or 'no name'}")
        return
    if before.roots != now.roots:
        cas = words.listed(ca.subject for ca in certificates_of(now.roots))
        is_wider = trusts_more(before.roots, now.roots) if before.roots else is_public(now.roots)
        yield Effect(
            "weaker" if is_wider else "changed", f"{subject} is checked against other CAs: {cas}"
        )
    if before.roots:
        yield from _name_effects(subject, before, now)


def _name_effects(subject: str, before: Verification, now: Verification) -> Iterator[Effect]:
    names = [words.listed(side.dns_names + side.uris) for side in (before, now)]
    if (before.dns_names, before.uris) != (now.dns_names, now.uris):
        if _accepts_all_names(now, before) and not _accepts_all_names(before, now):
            yield Effect("weaker", f"{subject} may be named {names[1]}, not only {names[0]}")
        else:
            yield Effect("changed", f"{subject} must be named {names[1]}, not {names[0]}")
    elif before.server_name != now.server_name:
        yield Effect("changed", f"{subject} is asked for {now.server_name}")


def _trust_effects(subject: str, old: Tls, new: Tls) -> Iterator[Effect]:
    yield from _verification_effects(subject, old.verification, new.verification)
    if old.identity and new.identity and old.identity != new.identity:
        yield Effect("changed", f"{subject} is shown another client certificate")
    yield from tls_parameter_effects(f"{subject} gets", old.parameters, new.parameters)
    if changed_fields(old, new):
        yield Effect("changed", f"the TLS to {subject} has other settings")


def hop_effects(old: Sequence[Hop], new: Sequence[Hop]) -> Iterator[Effect]:
    """Compares each hop with the old hop to the same server, or else with the weakest old hop."""
    by_server = {str(hop.server): hop for hop in old}
    for hop in new if old else ():
        subject = str(hop.server)
        before = by_server.get(subject) or min(old, key=_strength)
        if _strength(hop) < _strength(before):
            yield Effect("weaker", f"{subject} gets {_security(hop)}, not {_security(before)}")
        if before.server.service != hop.server.service:
            continue
        if _strength(hop) > _strength(before):
            yield Effect("changed", f"{subject} gets {_security(hop)}, not {_security(before)}")
        elif _strength(hop) == _strength(before) and isinstance(hop.security, Tls):
            yield from _trust_effects(subject, cast("Tls", before.security), hop.security)
        if before.server.dns_names != hop.server.dns_names:
            names = words.listed(at.host for at in hop.server.dns_names) or "its endpoints"
            yield Effect("changed", f"{subject} now leads to {names}")
        if changed_fields(before, hop):
            yield Effect("changed", f"the connections to {subject} have other settings")


def _named(guard: Guard) -> str:
    return "{} ({})".format(*guard_words(guard))


def _active_guards(route: Route, matches: Sequence[Match]) -> list[Guard]:
    return [
        guard
        for guard in route.guards
        if not isinstance(guard, BrokenGuard)
        and not any(is_skipped(guard, match) for match in matches)
    ]


def newly_exempt(
    old: Sequence[Pattern], new: Sequence[Pattern], matches: Sequence[Match]
) -> list[Pattern]:
    return [
        path
        for path in new
        if all(paths_overlap(path, match.path) for match in matches)
        and not any(path_covers(exempt, path) for exempt in old)
    ]


def _replacement_effects(old: Guard, new: Guard, matches: Sequence[Match]) -> Iterator[Effect]:
    kind: Kind = "weaker" if controls_access(old) else "changed"
    loosened = [*loosenings(old, new)] + [
        f"no longer covers {words.path_words(path)}"
        for path in newly_exempt(exemptions(old), exemptions(new), matches)
    ]
    yield from (Effect(kind, f"{_named(old)} {loss}") for loss in loosened)
    yield from hop_effects(old.hops, new.hops)
    if _named(old) != _named(new):
        yield Effect("changed", f"{_named(new)} replaces {_named(old)}")
    elif not loosened and settings(old) != settings(new):
        yield Effect("changed", f"{_named(new)} has other settings")


def _pair_guards(
    old: Route, new: Route, matches: Sequence[Match]
) -> tuple[list[Effect], list[Guard], list[Guard]]:
    """Returns the effects of the guards that replace others, the guards lost, and those gained."""
    lost, gained = _active_guards(old, matches), _active_guards(new, matches)
    effects: list[Effect] = []
    similarities = (
        lambda a, b: a == b,
        lambda a, b: _named(a) == _named(b),
        lambda a, b: a.kind == b.kind,
        lambda a, b: authenticates(a) and authenticates(b),
    )
    for is_similar in similarities:
        for guard in [*lost]:
            if successor := next(
                (candidate for candidate in gained if is_similar(guard, candidate)), None
            ):
                lost.remove(guard)
                gained.remove(successor)
                effects += _replacement_effects(guard, successor, matches)
    # Where one of several alternative methods stays, losing another is stricter, and gaining one is
    # weaker.
    for guard in _other_alternatives(old, lost, matches):
        lost.remove(guard)
        effects.append(Effect("changed", f"no longer accepts {_named(guard)}"))
    for guard in _other_alternatives(new, gained, matches):
        gained.remove(guard)
        effects.append(Effect("weaker", f"now also accepts {_named(guard)}"))
    return effects, lost, gained


def _other_alternatives(
    route: Route, unpaired: Sequence[Guard], matches: Sequence[Match]
) -> list[Guard]:
    """The guards in `unpaired` that are alternatives to a guard which both versions have."""
    paired = [guard for guard in _active_guards(route, matches) if guard not in unpaired]
    return [guard for guard in unpaired if any(are_alternatives(guard, other) for other in paired)]


def _action_hops(route: Route) -> list[Hop]:
    return [*replace(route, guards=()).hops()]


def _refused_backends(route: Route) -> int:
    backends = route.action.backends if isinstance(route.action, Forward) else ()
    return sum(isinstance(backend.hop, Refused) for backend in backends)


def _action_effects(old: Route, new: Route) -> Iterator[Effect]:
    before, now = words.action_words(old.action), words.action_words(new.action)
    if before != now:
        is_broken = _refused_backends(new) > _refused_backends(old)
        yield Effect("broken" if is_broken else "changed", f"{now}, not {before}")
    yield from hop_effects(_action_hops(old), _action_hops(new))
    changed = changed_fields(old, new)
    if isinstance(old.action, Forward) and isinstance(new.action, Forward):
        changed += changed_fields(old.action, new.action)
        changed += changed_fields(old.action.forwarding, new.action.forwarding)
        # The same rewrite gives other paths if the match has changed.
        rewrites_other_match = old.action.path and old.match.path != new.match.path
        if old.action.path != new.action.path or rewrites_other_match:
            changed.append("path rewrite")
        if {*settings(old.action.backends)} != {*settings(new.action.backends)}:
            changed.append("backends' headers")
    elif before == now and old.action != new.action:
        changed.append("response")
    if old.edits != new.edits:
        edits = "; ".join(words.edit_words(new.edits)) or "none"
        yield Effect("changed", f"other edits of headers: {edits}")
    yield from (Effect("weaker", text) for text in lost_protections(old, new))
    yield from (Effect("changed", text) for text in changed_settings(old.traffic, new.traffic))
    yield from other_settings(changed)


def losses(effects: Iterable[Effect]) -> list[Effect]:
    return [effect for effect in effects if effect.kind == "weaker"]


def _check_of(guard: Guard) -> Check:
    return Check.ADDRESS if guard.purpose is Purpose.ADDRESS else Check.CREDENTIALS


def _broken_checks(route: Route) -> Counter[Check]:
    return Counter(check for guard in broken_guards(route) for check in guard.checks or ())


def _one_for_each_check(guards: Sequence[Guard]) -> list[Guard]:
    """OIDC that checks claims adds a JWT guard. The two count as one."""
    logins = {guard.decided_by for guard in guards if isinstance(guard, Oidc)}
    checks = filter(controls_access, guards)
    return [
        guard for guard in checks if not (isinstance(guard, Jwt) and guard.decided_by in logins)
    ]


def guard_losses(old: Route, new: Route, matches: Sequence[Match]) -> list[Effect]:
    """The protection that is lost. A broken guard counts as a working guard of its kind."""
    effects, lost, gained = _pair_guards(old, new, matches)
    before, now = _broken_checks(old), _broken_checks(new)
    newly_broken = now - before
    for guard in _one_for_each_check(lost):
        if newly_broken[_check_of(guard)]:
            newly_broken[_check_of(guard)] -= 1
        else:
            effects.append(Effect("weaker", f"loses {_named(guard)}"))
    if before - now - Counter(map(_check_of, _one_for_each_check(gained))):
        effects.append(Effect("weaker", "loses the auth for which it was closed"))
    return losses(effects)


def _served_words(route: Route, behind_certificate: bool) -> str:
    guards = words.listed(map(_named, route.guards), 5)
    hops = words.listed(map(_security, _action_hops(route)))
    has_auth = behind_certificate or is_guarded(route)
    parts = [
        words.action_words(route.action),
        hops and f"over {hops}",
        guards and f"after {guards}",
    ]
    return " ".join(filter(None, parts)) + ("" if has_auth or not hops else ", with no auth")


def route_effects(
    old: Route | None, new: Route | None, matches: Sequence[Match], behind_certificate: bool = False
) -> list[Effect]:
    if new is None:
        return [Effect("removed", "no rule matches any more: 404")]
    if isinstance(new.action, Closed):
        was_closed = old and isinstance(old.action, Closed)
        return [] if was_closed else [Effect("broken", words.action_words(new.action))]
    if old is None:
        return [Effect("added", _served_words(new, behind_certificate))]
    guards, lost, gained = _pair_guards(old, new, matches)
    for guard in lost:
        kind: Kind = "weaker" if controls_access(guard) else "changed"
        guards.append(Effect(kind, f"loses {_named(guard)}"))
    guards += [Effect("changed", f"gains {_named(guard)}") for guard in gained]
    if isinstance(new.action, Redirect) and not new.guards:  # a redirect exposes no content
        guards = [Effect("changed", text) for _, text in guards]
    if isinstance(old.action, Closed):
        served = _served_words(new, behind_certificate)
        return [*losses(guards), Effect("changed", f"no longer closed: {served}")]
    return [*dict.fromkeys([*guards, *_action_effects(old, new)])]
