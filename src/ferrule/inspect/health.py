"""Finds what makes a rule's requests fail, although the rule itself may be configured well."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Literal

from msgspec import Struct

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect import Steps
from ferrule.inspect.certificates import certificates_of
from ferrule.inspect.closed_reasons import listener_problems
from ferrule.inspect.describing import endpoints_of
from ferrule.inspect.words import server_words
from ferrule.model.actions import Closed, Forward
from ferrule.model.hops import Hop, Refused, Tls
from ferrule.model.hostnames import covering
from ferrule.model.ports import GatewayPort, StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.base.host_claims import claims_its_host
from ferrule.translate.base.inputs import nack_problems, proxy_state_of
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.index import listener_hostnames, listener_over, served_listeners
from ferrule.translate.routes.rule_states import closed_listener
from ferrule.translate.upstreams.tls.key_pairs import date_problems

FaultKind = Literal[
    "broken-listener",
    "refused-port",
    "expired-certificate",
    "no-endpoints",
    "broken-backend",
    "refused-by-proxy",
]


class Fault(Struct, frozen=True, order=True, gc=False):
    kind: FaultKind
    message: str


def needed_hops(route: Route | StreamRoute) -> list[Hop | Refused]:
    """The hops that a request waits for. Mirrors are not among them."""
    if isinstance(route, StreamRoute):
        return [backend.hop for backend in route.backends]
    if isinstance(route.action, Closed):
        return []
    backends = route.action.backends if isinstance(route.action, Forward) else ()
    return [*(hop for guard in route.guards for hop in guard.hops), *(to.hop for to in backends)]


class Health:
    """Finds faults for one listing of the rules. It examines each listener and certificate once."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._certificates = cache(certificates_of)
        self._of_listener: dict[ListenerId, tuple[Fault, ...]] = {}
        # By gateway and hostname: the port on which the TLS of an Ingress or HTTPProxy is broken.
        self._broken_hosts: dict[tuple[Ref, str], GatewayPort] = {}

    def prepare(self) -> Steps[None]:
        for (port, hostname), ids in listener_hostnames.items(self._world):
            if any(not (id.name or served_listeners.get(self._world, id)) for id in ids):
                self._broken_hosts[port.gateway, hostname] = port
            yield

    def faults(self, id: ListenerId, hostname: str, route: Route | StreamRoute) -> Iterator[Fault]:
        yield from self._listener_faults(id)
        if self._broken_hosts and claims_its_host(route):
            yield from self._host_faults(id.gateway_port.gateway, hostname)
        for hop in needed_hops(route):
            yield from self._hop_faults(hop)
        for problem in nack_problems(self._world, route.origin):
            yield Fault("refused-by-proxy", problem.message)

    def _host_faults(self, gateway: Ref, hostname: str) -> Iterator[Fault]:
        """A host with broken TLS has no routes on HTTPS, so its plaintext routes show the fault."""
        for pattern in covering(hostname):
            port = self._broken_hosts.get((gateway, pattern))
            if port and (secure := listener_over(self._world, port, hostname)):
                yield from self._listener_faults(secure)

    def _listener_faults(self, id: ListenerId) -> tuple[Fault, ...]:
        if id not in self._of_listener:
            self._of_listener[id] = tuple(self._examine(id))
        return self._of_listener[id]

    def _examine(self, id: ListenerId) -> Iterator[Fault]:
        world, port = self._world, id.gateway_port
        name = f"Listener {id.name} of {id.parent}" if id.name else f"HTTPS for {id.hostname}"
        if closed := closed_listener(world, id):
            causes = listener_problems(world, id) or closed.messages
            yield Fault("broken-listener", " ".join((f"{name} serves no requests.", *causes)))
        for number, message in proxy_state_of(world, port.gateway).refused_ports:
            if number == port.port:
                yield Fault("refused-port", message)
        for listener in served_listeners.get(world, id):
            for secret, _ in (
                listener.downstream_tls.certificates if listener.downstream_tls else ()
            ):
                for problem in date_problems(world, secret, "", for_server=True):
                    yield Fault("expired-certificate", problem.message)

    def _hop_faults(self, hop: Hop | Refused) -> Iterator[Fault]:
        if isinstance(hop, Refused):
            yield Fault("broken-backend", hop.message)
            return
        if not endpoints_of(self._world, hop):
            yield Fault("no-endpoints", f"{server_words(hop)} has no ready endpoint.")
        if isinstance(hop.security, Tls) and hop.security.identity:
            for subject, expires in self._certificates(hop.security.identity):
                if expires and expires <= datetime.now(UTC):
                    message = f"The client certificate {subject} for {hop.server} has expired."
                    yield Fault("expired-certificate", message)
