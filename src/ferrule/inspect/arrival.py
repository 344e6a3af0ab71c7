"""Finds the gateway, the port, the listener and the virtual host that a URL reaches."""

import bisect
import difflib
from itertools import chain
from typing import Literal, NamedTuple

import msgspec

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect import Steps
from ferrule.inspect.closed_reasons import listener_problems, problems_of
from ferrule.inspect.paging import in_order, those
from ferrule.inspect.requests import DEFAULT_PORTS, Request
from ferrule.inspect.words import listed
from ferrule.model.hostnames import ANY_HOST, covering
from ferrule.model.ports import FALLBACK, GatewayPort, Host, Listener, Port
from ferrule.translate.assembly.ports import listeners_at, ports
from ferrule.translate.assembly.virtual_hosts import host_at, withheld_hostnames
from ferrule.translate.base.inputs import find
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.index import (
    gateways,
    listener_hostnames,
    listener_over,
    served_hostname,
    served_listeners,
)
from ferrule.translate.routes.index import routes_at
from ferrule.translate.status.problem_counts import problem_counts

Refusal = Literal["closed", "unmatched", "rejected"]

_NEIGHBOURS = 20
_ALIKE = 0.8  # the lowest difflib ratio at which a name is suggested


class NotRoutedError(Exception):
    """The request reaches no route. A status of `None` means that its connection is refused."""

    def __init__(self, outcome: Refusal, status: int | None, summary: str, *advice: str) -> None:
        self.outcome, self.status, self.summary, self.advice = outcome, status, summary, advice


class Arrival(NamedTuple):
    """A request at one port of one gateway."""

    world: World
    request: Request
    gateway_port: GatewayPort
    port: Port

    def listener(self) -> Steps[tuple[ListenerId, Listener]]:
        """SNI selects the listener on a TLS port, and the Host header on any other."""
        request, socket = self.request, self.port.socket
        name = request.server_name if socket.secure else request.host
        is_plain_http = self.port.serves_http and not socket.secure
        if is_plain_http and request.rejection:
            raise NotRoutedError("rejected", 400, request.rejection)
        over = (listeners_at.get(self.world, (self.gateway_port, it)) for it in covering(name))
        listener = next(chain.from_iterable(over), None)
        is_unknown = listener is None and self.port.fallback_for_unknown_names
        if self.port.fallback and (is_unknown or not request.sends_sni):
            id = listener_over(self.world, self.gateway_port, request.host)
            id = id or ListenerId(self.gateway_port, FALLBACK, self.gateway_port.gateway, FALLBACK)
            return id, Listener(FALLBACK, "http", self.port.fallback)
        id = listener_over(self.world, self.gateway_port, name)
        if listener is None or id is None:
            keys = (key for key, _ in listeners_at.items(self.world))
            on_port = yield from those(keys, lambda key: key[0] == self.gateway_port)
            hostnames = yield from in_order([hostname for _, hostname in on_port])
            raise NotRoutedError(
                "unmatched",
                404 if is_plain_http else None,
                f"No listener on port {socket.port} serves {name}.",
                f"Its listeners serve {listed(hostnames, 5)}. Add one for this host.",
                *(yield from self._hints()),
            )
        if listener.serves is None and not is_plain_http:
            causes = listener_problems(self.world, id)
            raise NotRoutedError(
                "closed" if causes else "unmatched",
                None,
                f"Listener {id.name} of {id.parent} closes the connection.",
                *(causes or ["Attach a route to it."]),
            )
        return id, listener

    def host(self, listener: Listener) -> Steps[Host]:
        request = self.request
        if request.rejection:
            raise NotRoutedError("rejected", 400, request.rejection)
        host = host_at(self.world, self.gateway_port, self._virtual_host_name())
        if host is None:
            summary = f"No listener on port {self.gateway_port.port} serves {request.host}."
            if listener.downstream_tls and listener.downstream_tls.refuses_unknown_hosts:
                raise NotRoutedError("rejected", 421, summary, *(yield from self._hints()))
            raise NotRoutedError("unmatched", 404, summary, *(yield from self._hints()))
        if listener.hostname == FALLBACK:
            if not host.sni_binding.fallback_versions:
                summary = f"{request.host} is not served to clients that send no SNI."
                raise NotRoutedError("rejected", 421, summary, "Put its name in the URL.")
        elif self.port.socket.secure and host.listener != listener.hostname:
            raise NotRoutedError(
                "rejected",
                421,
                f"{request.host} belongs to the listener for {host.listener}, but the TLS "
                f"handshake was with the one for {listener.hostname}.",
                "Put the same host in the URL and in the Host header.",
            )
        return host

    def _virtual_host_name(self) -> str:
        """The virtual host that takes the request.

        As in Envoy, a host with no virtual host of its own gets the narrowest wildcard's.
        """
        world, port, host = self.world, self.gateway_port, self.request.host
        id = listener_over(world, port, host)
        for name in covering(host):
            if id and routes_at.get(world, (id, name)):
                return name
            if any(it.get(world, (port, name)) for it in (listener_hostnames, withheld_hostnames)):
                return name
        return host

    def routing_advice(self, id: ListenerId, has_routes: bool) -> Steps[tuple[str, ...]]:
        problems = yield from self._related_problems()
        if has_routes:
            return (*problems, "Add a rule that matches it, or change the request.")
        attach = f"Attach a route for {self.request.host} to {id.parent}."
        return (*problems, *(yield from self._hints()), attach)

    def _related_problems(self) -> Steps[list[str]]:
        """The problems of objects that mention this host, which may explain a missing route."""
        world = self.world
        names = [
            f'"{pattern}"'.encode()
            for pattern in covering(self.request.host)
            if pattern != ANY_HOST
        ]

        def mentions_host(ref: Ref) -> bool:
            text = msgspec.json.encode(find(world, ref))
            return any(name in text for name in names)

        related = yield from those([*problem_counts.counts(world)], mentions_host)
        messages: list[str] = []
        for ref in (yield from in_order(related)):
            messages += (f"{ref}: {problem.message}" for problem in problems_of(world, ref))
            yield
        return messages

    def _hints(self) -> Steps[list[str]]:
        host, elsewhere = self.request.host, []
        names, reversed_names = [], []
        for key, _ in routes_at.items(self.world):
            name = served_hostname(*key)
            if name == host:
                elsewhere.append(key[0].gateway_port.port)
            names.append(name)
            reversed_names.append(name[::-1])
            yield
        if elsewhere:
            return [f"{host} has routes on port {listed(sorted(elsewhere))}."]
        # difflib is too slow for all names, so it gets those that start or end most like the host.
        forwards = yield from _neighbours(host, names)
        backwards = yield from _neighbours(host[::-1], reversed_names)
        scored = []
        for name in {*forwards, *(name[::-1] for name in backwards)}:
            scored.append((difflib.SequenceMatcher(None, name, host).ratio(), name))
            yield
        likeness, name = max(scored, default=(0, ""))
        return [f"Did you mean {name}?"] if likeness >= _ALIKE else []


def _neighbours(name: str, names: list[str]) -> Steps[list[str]]:
    ordered = yield from in_order(names)
    place = bisect.bisect(ordered, name)
    return ordered[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]


def _accepts_scheme(port: Port, request: Request) -> bool:
    if port.socket.udp or request.scheme == "udp":
        return port.socket.udp and request.scheme == "udp"
    if port.socket.secure:
        return request.is_secure
    return request.scheme == "http" or not port.serves_http  # a TCP route takes any bytes


def arrivals(world: World, request: Request, gateway: str | None) -> Steps[list[Arrival]]:
    """The ports that a URL may reach. A URL with no port falls back to any port of its scheme."""
    known = sorted(ref for ref, _ in gateways.items(world))
    asked = {ref for ref in known if gateway in (None, ref.path, ref.name)}
    if known and not asked:
        choice = f"Choose among {listed((ref.path for ref in known), 8)}."
        raise NotRoutedError("unmatched", None, f"No Gateway {gateway} is served.", choice)
    every = sorted(
        (
            Arrival(world, request, gateway_port, port)
            for gateway_port, (port,) in ports.items(world)
            if gateway_port.gateway in asked
        ),
        key=lambda arrival: (
            request.server_name not in arrival.port.addresses,
            arrival.gateway_port.gateway.path,
            arrival.gateway_port.port,
        ),
    )
    number = request.port or DEFAULT_PORTS.get(request.scheme, 0)
    usable = [arrival for arrival in every if _accepts_scheme(arrival.port, request)]
    found = [a for a in usable if a.gateway_port.port in (number, number - a.port.socket.offset)]
    if found:
        return found
    broken = []
    for (gateway_port, _), ids in listener_hostnames.items(world):
        if gateway_port.port == number and gateway_port.gateway in asked:
            broken += [id for id in ids if not served_listeners.get(world, id)]
        yield
    if not (broken or request.port):
        found = [arrival for arrival in usable if arrival.port.scheme == request.scheme]
    if found:
        return found
    causes = []
    for id in (yield from in_order(broken, str)):
        causes += listener_problems(world, id)
        yield
    served = listed(
        (f"{arrival.port.scheme} on {arrival.gateway_port.port}" for arrival in every), 8
    )
    subject = f"Gateway {gateway} does not serve" if gateway else "No gateway serves"
    raise NotRoutedError(
        "closed" if causes else "unmatched",
        None,
        f"{subject} {request.scheme} on port {number}.",
        *dict.fromkeys(causes),
        f"Served now: {served}." if served else "No Gateway is served. See `ferrule check`.",
    )
