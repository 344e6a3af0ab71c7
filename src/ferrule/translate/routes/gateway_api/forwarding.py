"""Where and how a rule forwards: its backends, timeouts, retries and session persistence."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

from ferrule.core.causes import Cause, Role
from ferrule.incremental import World
from ferrule.model.actions import (
    DEFAULT_FORWARDING,
    NOT_TAKEN,
    Backend,
    ForwardingPolicy,
    Mirror,
    Retry,
    RetryOn,
    Session,
    hops_of,
)
from ferrule.model.hops import Hop, Protocol, Refused
from ferrule.resources.base import Resource
from ferrule.resources.grpc_route import GRPCRoute, GrpcRule
from ferrule.resources.http_route import HTTPRoute, RouteRule, SessionPersistence, Timeouts
from ferrule.resources.references import BackendRef
from ferrule.resources.stream_routes import L4Route, UDPRoute
from ferrule.resources.strings import milliseconds
from ferrule.resources.x_backend import XBackend
from ferrule.translate.base.diagnostics import Diagnostics, hop_problem, unsupported
from ferrule.translate.base.inputs import table
from ferrule.translate.base.sessions import session_of
from ferrule.translate.routes.gateway_api.filters import only_edits_headers
from ferrule.translate.upstreams.hops import resolve_hop
from ferrule.translate.upstreams.tls.resolver import Consumer

_NEEDS_IPS = "Among several UDP backends, each needs endpoints with IP addresses."


class BackendResolver:
    """Resolves one route's backends under one parent. Hops are cached, as rules often share one."""

    def __init__(self, world: World, consumer: Consumer) -> None:
        self.world = world
        self._consumer = consumer
        self._hops: dict[tuple[str | None, BackendRef, Protocol | None, Role], Hop] = {}
        self.owner = consumer.owner
        self.diagnostics = Diagnostics()

    def hop(
        self,
        rule: str | None,
        backend: BackendRef,
        field: str,
        protocol: Protocol | None,
        role: Role = "backend",
    ) -> Hop | Refused:
        if cached := self._hops.get(key := (rule, backend, protocol, role)):
            return cached
        purpose = "auth server" if role == "auth" else None
        consumer = self._consumer._replace(rule=rule, extension_service=purpose)
        hop = resolve_hop(
            self.world,
            consumer,
            backend,
            protocol,
            diagnostics=self.diagnostics,
            field=field,
            role=role,
        )
        if isinstance(hop, Hop):  # a refusal is reported for every field that it affects
            self._hops[key] = hop
        return hop

    def stream_backends(self, route: L4Route, passthrough: bool) -> tuple[Backend, ...]:
        """Older API versions allow several rules. With no matches, they all share the traffic."""
        protocol = Protocol.TLS if passthrough else Protocol.TCP
        protocol = Protocol.UDP if isinstance(route, UDPRoute) else protocol
        rules = route.spec.rules
        needs_ips = protocol is Protocol.UDP and sum(len(rule.backend_refs) for rule in rules) > 1
        backends = []
        for index, rule in enumerate(rules):
            for number, backend in enumerate(rule.backend_refs):
                field = f"spec.rules[{index}].backendRefs[{number}]"
                hop = self.hop(rule.name, backend, field, protocol)
                if needs_ips and isinstance(hop, Hop) and hop.server.dns_names:
                    hop = Refused(None, "UnsupportedValue", _NEEDS_IPS, Cause.SERVER)
                    self.diagnostics.problems.append(hop_problem(hop, field, "backend"))
                if backend.weight:
                    backends.append(Backend(hop, backend.weight))
        return tuple(backends) if hops_of(tuple(backends)) else ()


_NO_TIMEOUTS = Timeouts()


def forwarding_of(
    world: World,
    route: HTTPRoute | GRPCRoute,
    index: int,
    mirrors: tuple[Mirror, ...],
    refusal_status: int,
) -> ForwardingPolicy:
    rule: RouteRule | GrpcRule = route.spec.rules[index]
    timeouts, retry = _NO_TIMEOUTS, None
    if isinstance(rule, RouteRule):
        timeouts, retry = rule.timeouts or timeouts, _retry(rule)
    session = _session(world, rule, route, index)
    return _forwarding(timeouts, retry, session, mirrors, refusal_status)


@lru_cache(maxsize=64)  # most rules have the same few settings, and sharing the result saves memory
def _forwarding(
    timeouts: Timeouts,
    retry: Retry | None,
    session: Session | None,
    mirrors: tuple[Mirror, ...],
    refusal_status: int,
) -> ForwardingPolicy:
    forwarding = ForwardingPolicy(
        timeout=milliseconds(timeouts.request),
        attempt_timeout=milliseconds(timeouts.backend_request),
        retry=retry,
        session=session,
        mirrors=mirrors,
        refusal_status=refusal_status,
        stated=("timeout",) if timeouts.request else (),
    )
    return DEFAULT_FORWARDING if forwarding == DEFAULT_FORWARDING else forwarding


def _retry(rule: RouteRule) -> Retry | None:
    if rule.retry is None:
        return None
    backoff = milliseconds(rule.retry.backoff) or None
    try:
        # Since v1.7, Gateway API repeats no request that a backend may have acted on.
        on, attempts = (*NOT_TAKEN, RetryOn.LISTED_STATUS), rule.retry.attempts
        return Retry(attempts, rule.retry.codes, backoff, on, repeats_safe_methods=attempts > 0)
    except ValueError as error:
        raise unsupported(str(error)) from error


def _sessions(
    world: World, rule: RouteRule | GrpcRule, route: Resource, index: int
) -> Iterator[tuple[SessionPersistence, str]]:
    """The rule's session and then those of its XBackends, each with the name of its owner."""
    if rule.session_persistence:
        yield rule.session_persistence, f"{route.ref}/{rule.name or index}"
    for backend in rule.backend_refs:
        if backend.kind == "XBackend" and backend.weight:
            found = table(XBackend).get(world, backend.seen_from(route.metadata.namespace))
            if found and found.spec.session_persistence:
                yield found.spec.session_persistence, str(found.ref)


def _session(
    world: World, rule: RouteRule | GrpcRule, route: Resource, index: int
) -> Session | None:
    session, owner = next(_sessions(world, rule, route, index), (None, ""))
    if session is None:
        return None
    digest = hashlib.sha256(owner.encode()).hexdigest()
    backends = [backend for backend in rule.backend_refs if backend.weight]
    if len(backends) > 1 and not all(map(only_edits_headers, backends)):
        raise unsupported("With a session, several backends may have only header filters.")
    return session_of(session, digest, len(backends))
