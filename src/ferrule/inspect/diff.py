"""What changes for traffic between two configurations."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ferrule.incremental import World
from ferrule.inspect import words
from ferrule.inspect.arrival import scheme_of
from ferrule.inspect.describing import causes_of, endpoints_of, is_closed_for_auth, security_of
from ferrule.inspect.effects import (
    KINDS,
    Effect,
    Kind,
    checks_clients,
    hop_effects,
    route_effects,
    termination_effects,
)
from ferrule.inspect.guards import controls_access
from ferrule.inspect.hops import placed_routes, uses
from ferrule.inspect.overlap import Move, moves
from ferrule.inspect.requests import DEFAULT_PORTS
from ferrule.inspect.views import VERIFIED, View
from ferrule.model.actions import Closed, Forward, Redirect
from ferrule.model.hops import Hop
from ferrule.model.hostnames import covering
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import Entrance, StreamRoute, Termination
from ferrule.model.routes import Match, Route
from ferrule.ref import Ref
from ferrule.translate.proxies import host_at, ports, withheld_hostnames

Place = tuple[Entrance, str]

_ALL = Match(Pattern(Compare.PREFIX, "/"))


class Change(View):
    kind: Kind
    where: list[str]
    requests: str | None
    old_rule: str | None
    new_rule: str | None
    effects: list[str]


class _Site(NamedTuple):
    """What the clients of one hostname find on one port."""

    scheme: str
    termination: Termination | None
    routes: tuple[Route, ...]

    def protects(self, route: Route) -> bool:
        return checks_clients(self.termination) or any(map(controls_access, route.guards))


class _Traffic:
    """All that is compared of one configuration."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.sites: dict[Place, _Site] = {}
        names: defaultdict[Entrance, set[str]] = defaultdict(set)
        for id, hostname, _ in placed_routes(world):
            names[id.entrance].add(hostname)
        for (entrance, hostname), _flags in withheld_hostnames.items(world):
            names[entrance].add(hostname)
        for entrance, (port,) in ports.items(world):
            listeners, scheme = {each.hostname: each for each in port.listeners}, scheme_of(port)
            for name in names[entrance] | listeners.keys():
                listener = next((listeners[p] for p in covering(name) if p in listeners), None)
                routes: tuple[Route, ...] = ()
                if listener and isinstance(listener.serves, StreamRoute):
                    routes = (_as_route(listener.serves),)
                elif listener and listener.serves and (host := host_at(world, entrance, name)):
                    routes = host.routes
                termination = listener.termination if listener else None
                self.sites[entrance, name] = _Site(scheme, termination, routes)

        self.telemetry: defaultdict[Ref, list[Hop]] = defaultdict(list)
        self.has_endpoints: dict[str, bool] = {}
        for consumer, role, hop in uses(world):
            if isinstance(hop, Hop):
                self.has_endpoints[words.server_words(hop)] = bool(endpoints_of(world, hop))
                if role == "telemetry":
                    self.telemetry[consumer.gateway].append(hop)

    def site_at(self, entrance: Entrance, name: str) -> _Site | None:
        found = (self.sites.get((entrance, pattern)) for pattern in covering(name))
        return next(filter(None, found), None)


def _as_route(stream: StreamRoute) -> Route:
    action = Forward(stream.backends) if stream.backends else Closed("NoBackends")
    return Route(stream.origin, "0", (), _ALL, (), action)


def _url(site: _Site, entrance: Entrance, name: str) -> str:
    port = "" if DEFAULT_PORTS.get(site.scheme) == entrance.port else f":{entrance.port}"
    return f"{site.scheme}://{name}{port}"


class _Comparison:
    def __init__(self, old: _Traffic, new: _Traffic) -> None:
        self._old, self._new = old, new
        # By object and match: whether every way to its servers had auth or a client certificate.
        self._protected: dict[tuple[Ref, Match], bool] = {}
        for site in old.sites.values():
            for route in site.routes:
                if not isinstance(route.action, Redirect):
                    key = route.origin, route.match
                    had_auth = site.protects(route) or is_closed_for_auth(old.world, route)
                    self._protected[key] = self._protected.get(key, True) and had_auth

    def differences(self) -> Iterator[tuple[str, Move | None, list[Effect]]]:
        old, new = self._old, self._new
        for entrance, name in old.sites.keys() | new.sites.keys():
            before, now = old.site_at(entrance, name), new.site_at(entrance, name)
            if before != now and (site := now or before):
                where = _url(site, entrance, name)
                if before and now and before.routes and now.routes:
                    yield where, None, [*_entry_effects(before, now)]
                for move in moves(before.routes if before else (), now.routes if now else ()):
                    yield where, move, self._effects(move, site)
        for gateway in old.telemetry.keys() | new.telemetry.keys():
            hops = old.telemetry[gateway], new.telemetry[gateway]
            effects = [*hop_effects(*hops)]
            servers = [words.listed(sorted(map(words.server_words, each))) for each in hops]
            if servers[0] != servers[1]:
                effects.append(Effect("changed", f"go to {servers[1] or 'no server'}"))
            yield f"logs and traces of {gateway}", None, effects
        for server, has_endpoints in new.has_endpoints.items():
            if old.has_endpoints.get(server) and not has_endpoints:
                yield server, None, [Effect("broken", "has no ready endpoint any more: 503")]

    def _effects(self, move: Move, site: _Site) -> list[Effect]:
        old, new = move
        effects = route_effects(old, new, move.matches)
        if not (new and effects):
            return effects
        if isinstance(new.action, Closed):
            causes = (each.message for each in causes_of(self._new.world, new))
            return effects + [Effect("broken", cause) for cause in dict.fromkeys(causes)]
        if isinstance(new.action, Forward) and all(each.kind != "weaker" for each in effects):
            effects += [Effect("weaker", text) for text in self._openings(old, new, site)]
        return effects

    def _openings(self, old: Route | None, new: Route, site: _Site) -> Iterator[str]:
        """The losses that do not show in two routes' guards and hops."""
        before = old.action if old else None
        if not site.protects(new):
            if old and is_closed_for_auth(self._old.world, old):
                yield "opens with no auth, where it was closed for its auth"
            elif self._protected.get((new.origin, new.match)):
                yield "opens a way without auth to a rule that needed it"
        is_verified = all(security_of(hop) in VERIFIED for hop in new.hops())
        if isinstance(before, Closed) and "TLS" in before.reason and not is_verified:
            yield "opens in plaintext, where it was closed for its TLS"
        if isinstance(before, Redirect) and (site.scheme, before.scheme) == ("http", "https"):
            yield "is served in plaintext, where it was sent to https://"


def _entry_effects(old: _Site, new: _Site) -> Iterator[Effect]:
    if old.scheme != new.scheme:
        is_downgrade = old.scheme in ("https", "tls") and new.scheme in ("http", "tcp")
        yield Effect("weaker" if is_downgrade else "changed", f"{new.scheme}, not {old.scheme}")
    yield from termination_effects(old.termination, new.termination)


def diff(old: World, new: World) -> list[Change]:
    """The gravest first. A change that is the same on several hosts or ports is one change."""
    changes: dict[object, Change] = {}
    for where, move, effects in _Comparison(_Traffic(old), _Traffic(new)).differences():
        if not effects:
            continue
        effects.sort(key=lambda each: KINDS.index(each.kind))
        was, now = (words.rule_words(each) if each else None for each in move or (None, None))
        requests = " and ".join(map(words.match_words, move.matches)) if move else None
        change = Change(effects[0].kind, [], requests, was, now, [each.text for each in effects])
        changes.setdefault((requests, was, now, *effects), change).where.append(where)
    for change in changes.values():
        change.where = sorted({*change.where})
    return sorted(changes.values(), key=lambda c: (KINDS.index(c.kind), c.where, repr(c)))
