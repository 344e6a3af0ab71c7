"""Finds what changes for traffic between two configurations."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.inspect import patches, words
from ferrule.inspect.closed_reasons import broken_guards, is_closed_for_auth
from ferrule.inspect.describing import security_of
from ferrule.inspect.effects import (
    KINDS,
    Effect,
    Kind,
    guard_losses,
    hop_effects,
    losses,
    newly_exempt,
    other_settings,
    route_effects,
)
from ferrule.inspect.fields import changed_fields
from ferrule.inspect.listener_diff import address_effects, checks_clients, downstream_tls_effects
from ferrule.inspect.overlap import Move, moves
from ferrule.inspect.requests import DEFAULT_PORTS
from ferrule.inspect.sharing import sharing_losses
from ferrule.inspect.traffic import Site, Traffic
from ferrule.inspect.views import VERIFIED, View
from ferrule.model.actions import Closed, Forward, Redirect, Respond, hops_of
from ferrule.model.guards import controls_access
from ferrule.model.ports import GatewayPort
from ferrule.model.routes import Match, Route
from ferrule.translate.base.access import exemptions, is_guarded


class Change(View):
    kind: Kind
    where: list[str]
    requests: str | None
    old_rule: str | None
    new_rule: str | None
    effects: list[str]


def _url(site: Site, gateway_port: GatewayPort, name: str) -> str:
    port = "" if DEFAULT_PORTS.get(site.scheme) == gateway_port.port else f":{gateway_port.port}"
    return f"{site.scheme}://{name}{port}"


def _identities(route: Route) -> list[Hashable]:
    """Keys by which a moved rule is recognised, the most reliable first."""
    hops = hops_of(route.action.backends) if isinstance(route.action, Forward) else []
    servers = frozenset(hop.server.service for hop in hops)
    named = route.origin, route.rule
    return [(route.origin, servers), named, servers] if servers else [named]


def _non_redirects(traffic: Traffic) -> Iterator[tuple[Site, Route]]:
    """Omits redirects: they reach no backend, and a moved rule often leaves one behind."""
    for site in traffic.sites.values():
        yield from (
            (site, route) for route in site.routes if not isinstance(route.action, Redirect)
        )


class _Comparison:
    def __init__(self, old: Traffic, new: Traffic) -> None:
        self._old, self._new = old, new
        # The old routes by object and match, and whether each had auth or client validation.
        self._old_routes: defaultdict[tuple[Ref, Match], dict[Route, bool]] = defaultdict(dict)
        for site, route in _non_redirects(old):
            earlier_routes = self._old_routes[route.origin, route.match]
            had_auth = site.protects(route) or is_closed_for_auth(route)
            earlier_routes[route] = earlier_routes.get(route, True) and had_auth
        # Those among them whose match is gone from the new side, by their `_identities`.
        self._gone: defaultdict[Hashable, dict[Route, bool]] = defaultdict(dict)
        kept = {(route.origin, route.match) for _, route in _non_redirects(new)}
        for key in self._old_routes.keys() - kept:
            for route, had_auth in self._old_routes[key].items():
                for identity in _identities(route):
                    self._gone[identity][route] = had_auth
        # A wildcard's move recurs on every host under it, and only a site's TLS alters its effects.
        self._known_effects: dict[tuple[Move, str, bool], list[Effect]] = {}

    def _earlier_routes(self, new: Route) -> dict[Route, bool]:
        if earlier_routes := self._old_routes.get((new.origin, new.match)):
            return earlier_routes
        return next(
            (self._gone[identity] for identity in _identities(new) if identity in self._gone), {}
        )

    def differences(self) -> Iterator[tuple[str, Move | None, list[Effect]]]:
        old, new = self._old, self._new
        for gateway_port, name in old.sites.keys() | new.sites.keys():
            before, now = old.site_at(gateway_port, name), new.site_at(gateway_port, name)
            if before != now and (site := now or before):
                where = _url(site, gateway_port, name)
                empty = Site(site.scheme, None, ())
                for move, effects in self._site_differences(before or empty, now or empty):
                    yield where, move, effects
        for gateway in old.proxy_options.keys() & new.proxy_options.keys():
            options = old.proxy_options[gateway], new.proxy_options[gateway]
            effects = [*address_effects(*options, gateway in new.with_ip_filters)]
            if old.telemetry[gateway] == new.telemetry[gateway]:  # or else it is reported below
                effects += other_settings(changed_fields(*options))
            yield str(gateway), None, effects
        for gateway, text in patches.differences(old.patches, new.patches):
            yield str(gateway), None, [Effect("weaker", text)]
        for gateway in new.sharing_hosts - old.sharing_hosts:
            text = "`allow.sharedHosts` lets any namespace serve another's hosts"
            yield str(gateway), None, [Effect("weaker", text)]
        for gateway in old.telemetry.keys() | new.telemetry.keys():
            hops = old.telemetry[gateway], new.telemetry[gateway]
            effects = [*hop_effects(*hops)]
            servers = [words.listed(sorted(map(words.server_words, group))) for group in hops]
            if servers[0] != servers[1]:
                effects.append(Effect("changed", f"go to {servers[1] or 'no server'}"))
            yield f"logs and traces of {gateway}", None, effects
        for server, has_endpoints in new.has_endpoints.items():
            if old.has_endpoints.get(server) and not has_endpoints:
                yield server, None, [Effect("broken", "has no ready endpoint any more: 503")]

    def _site_differences(self, old: Site, new: Site) -> Iterator[tuple[Move | None, list[Effect]]]:
        if old.routes and new.routes:
            yield None, [*_listener_effects(old, new)]
        yield (
            None,
            [Effect("weaker", text) for text in sharing_losses(old.ownership, new.ownership)],
        )
        for move in moves(old.routes, new.routes):
            key = move, new.scheme, checks_clients(new.downstream_tls)
            if key not in self._known_effects:
                self._known_effects[key] = self._effects(move, new)
            yield move, self._known_effects[key]

    def _effects(self, move: Move, site: Site) -> list[Effect]:
        old, new = move
        effects = route_effects(old, new, move.matches, checks_clients(site.downstream_tls))
        if new and isinstance(new.action, Closed):
            effects += [
                Effect("broken", message) for message in self._new.closed[new].messages if effects
            ]
            return effects + self._latent_losses(move, new)
        if not (new and effects):
            return effects
        if isinstance(new.action, Forward) and not losses(effects):
            others = [Effect("weaker", text) for text in self._other_losses(old, new, site)]
            has_moved = (new.origin, new.match) not in self._old_routes
            effects += others or (self._losses_from_move(new) if not old or has_moved else [])
        return effects

    def _latent_losses(self, move: Move, new: Route) -> list[Effect]:
        """Guards that a closed rule loses now. A later diff that fixes the rule would miss them."""
        if move.old and (lost := self._losses_while_closed(move.old, new, move.matches)):
            return lost
        if move.old and (new.origin, new.match) in self._old_routes:
            return []
        earlier_routes = self._earlier_routes(new)
        return _fewest(
            self._losses_while_closed(earlier, new, [new.match]) for earlier in earlier_routes
        )

    def _losses_while_closed(
        self, old: Route, new: Route, matches: Sequence[Match]
    ) -> list[Effect]:
        before, now = self._old.closed.get(old), self._new.closed[new]
        # The same errors hide the same guards on both sides, so the others can be compared.
        has_same_errors = before and now.messages and before.messages == now.messages
        if not (now.has_all_guards or has_same_errors):
            return []
        lost = guard_losses(old, new, matches)
        if any(map(controls_access, old.guards)):
            exempt = [path for guard in old.guards for path in exemptions(guard)]
            still_exempt = [path for guard in broken_guards(new) for path in exemptions(guard)]
            lost += [
                Effect("weaker", f"its auth no longer covers {words.path_words(path)}")
                for path in newly_exempt(exempt, still_exempt, matches)
            ]
        loses_auth = is_closed_for_auth(old) and not is_closed_for_auth(new)
        if loses_auth or _drops_broken_guard(old, new):
            return lost or [Effect("weaker", "loses the auth for which it was closed")]
        return lost

    def _other_losses(self, old: Route | None, new: Route, site: Site) -> Iterator[str]:
        """Losses of protection that a comparison of two routes' guards and hops would miss."""
        before = old.action if old else None
        if not site.protects(new):
            earlier_routes = self._earlier_routes(new)
            if old and is_closed_for_auth(old):
                yield "opens with no auth, where it was closed for its auth"
            elif isinstance(before, Respond) and before.status in (401, 403):
                yield f"opens with no auth, where it was denied with {before.status}"
            elif earlier_routes and all(earlier_routes.values()):
                yield "opens a way without auth to a rule that needed it"
        elif old and is_guarded(new) and _opens_with_fewer_guards(old, new):
            yield "opens without the auth for which it was closed"
        securities = set(map(security_of, new.hops()))
        is_verified = securities.issubset(VERIFIED)
        if isinstance(before, Closed) and before.cause is Cause.TLS and not is_verified:
            how = "unverified" if "unverified" in securities else "in plaintext"
            yield f"opens {how}, where it was closed for its TLS"
        if isinstance(before, Redirect) and (site.scheme, before.scheme) == ("http", "https"):
            yield "is served in plaintext, where it was sent to https://"

    def _losses_from_move(self, new: Route) -> list[Effect]:
        """Compares a rule that moved to another path, host or port with its weakest old route."""
        earlier_routes = self._earlier_routes(new)
        return _fewest(
            losses(route_effects(earlier, new, [new.match])) for earlier in earlier_routes
        )


def _fewest(lost: Iterable[list[Effect]]) -> list[Effect]:
    return min(lost, key=lambda effects: (len(effects), effects), default=[])


def _drops_broken_guard(old: Route, new: Route) -> bool:
    """Whether a broken guard, such as one whose Secret is missing, is removed and not replaced."""
    broken = len(broken_guards(old))
    working = sum(map(controls_access, old.guards)) - broken
    return broken > 0 and sum(map(controls_access, new.guards)) <= working


def _opens_with_fewer_guards(old: Route, new: Route) -> bool:
    if not isinstance(old.action, Closed):
        return False
    return _drops_broken_guard(old, new) or bool(guard_losses(old, new, [new.match]))


def _listener_effects(old: Site, new: Site) -> Iterator[Effect]:
    if old.is_open and not new.is_open:
        yield Effect("broken", "its listener closes connections: `ferrule check` says why")
        return
    if new.is_open and not old.is_open:
        yield Effect("added", "its listener now takes connections")
    if old.scheme != new.scheme:
        is_downgrade = old.scheme in ("https", "tls") and new.scheme in ("http", "tcp")
        yield Effect("weaker" if is_downgrade else "changed", f"{new.scheme}, not {old.scheme}")
    yield from downstream_tls_effects(old.downstream_tls, new.downstream_tls)


def diff(old: Traffic, new: Traffic) -> list[Change]:
    """Lists the most serious changes first. Equal changes on several hosts or ports are merged."""
    places: defaultdict[tuple[Move | None, tuple[Effect, ...]], list[str]] = defaultdict(list)
    for where, move, found in _Comparison(old, new).differences():
        if found:
            places[move, tuple(found)].append(where)
    changes: dict[object, Change] = {}
    for (move, unsorted), wheres in places.items():
        effects = sorted(unsorted, key=lambda effect: KINDS.index(effect.kind))
        was, now = (words.rule_words(route) if route else None for route in move or (None, None))
        requests = " and ".join(map(words.match_words, move.matches)) if move else None
        change = Change(
            effects[0].kind, [], requests, was, now, [effect.text for effect in effects]
        )
        changes.setdefault((requests, was, now, *effects), change).where.extend(wheres)
    for change in changes.values():
        change.where = sorted({*change.where})
    return sorted(changes.values(), key=lambda c: (KINDS.index(c.kind), c.where, repr(c)))
