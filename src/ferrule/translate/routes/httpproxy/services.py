"""The services of a route or a TCP proxy as backends, with their balancing and health checks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.causes import Cause, Role
from ferrule.incremental import World
from ferrule.model.actions import MILLION, Backend, HashKey, HashSource, Mirror, NewCookie
from ferrule.model.edits import UNEDITED, Edits
from ferrule.model.hops import Hop, Plaintext, Protocol, Refused, Security
from ferrule.model.pools import Balancing, HealthCheck, Pool, SlowStart
from ferrule.resources.contour.common import LoadBalancerPolicy, RequestHashPolicy
from ferrule.resources.contour.routes import (
    HealthCheckPolicy,
    HttpHealthCheckPolicy,
    ProxyService,
    SlowStartPolicy,
)
from ferrule.resources.references import BackendRef
from ferrule.resources.status import Problem
from ferrule.resources.strings import HEADER_NAME
from ferrule.resources.traffic_settings import MAX_CHECK_SECONDS
from ferrule.translate.base.contour_settings import contour_settings_of
from ferrule.translate.base.diagnostics import (
    ANNOTATIONS_HONOURED,
    IGNORED,
    Diagnostics,
    FieldCheck,
    hop_problem,
    reported_as,
    warn_ignored,
)
from ferrule.translate.listeners.httpproxy_hosts import upstream_tls
from ferrule.translate.routes.httpproxy.edits import HOST, default_edits, edits_of, service_edits
from ferrule.translate.upstreams.hops import resolve_hop
from ferrule.translate.upstreams.servers import find_target
from ferrule.translate.upstreams.tls.resolver import Consumer


class Context(NamedTuple):
    world: World
    consumer: Consumer  # the object and rule being translated, and their Gateway
    diagnostics: Diagnostics

    def warn_ignored(self, message: str, field: str) -> None:
        warn_ignored(self.diagnostics, message, field)


_STRATEGIES = {
    "": None,
    "RoundRobin": Balancing.ROUND_ROBIN,
    "WeightedLeastRequest": Balancing.LEAST_REQUEST,
    "Random": Balancing.RANDOM,
}
_AFFINITY = HashKey(HashSource.COOKIE, "X-Contour-Session-Affinity", new_cookie=NewCookie())


def _keys(policy: RequestHashPolicy, check: FieldCheck) -> Iterator[HashKey]:
    if header := policy.header_hash_options:
        name = check.matching(HEADER_NAME, header.header_name.lower(), "a header name")
        yield HashKey(HashSource.HEADER, ":authority" if name == "host" else name, policy.terminal)
    if query := policy.query_parameter_hash_options:
        yield HashKey(HashSource.QUERY, query.parameter_name, policy.terminal)
    if policy.hash_source_ip:
        yield HashKey(HashSource.CLIENT_ADDRESS, terminal=policy.terminal)


def balancing_of(
    policy: LoadBalancerPolicy, field: str, context: Context, sees_requests: bool = True
) -> tuple[Balancing | None, tuple[HashKey, ...]]:
    """The algorithm and its hash keys.

    As in Contour, an unusable policy gives a warning, and falls back to round robin.
    """
    field, strategy = f"{field}.loadBalancerPolicy", policy.strategy
    keys: list[HashKey] = []
    if sees_requests and strategy == "RequestHash":
        for number, hashed in enumerate(policy.request_hash_policies):
            where = f"{field}.requestHashPolicies[{number}]"
            check = FieldCheck("RouteError", "LoadBalancerPolicyNotValid", where)
            if len(named := list(_keys(hashed, check))) == 1:
                keys += named
            else:
                context.warn_ignored("A hash policy must name exactly one thing to hash.", where)
    elif policy.request_hash_policies:
        context.warn_ignored(
            "Only a route's RequestHash strategy has `requestHashPolicies`.", field
        )
    if sees_requests and strategy == "Cookie":
        keys.append(_AFFINITY)
    if keys:
        return Balancing.HASH, tuple(keys)
    if strategy not in _STRATEGIES:
        context.warn_ignored(
            f"The strategy {strategy!r} cannot work here, so RoundRobin is used.", field
        )
    return _STRATEGIES.get(strategy, Balancing.ROUND_ROBIN), ()


def health_check_of(
    policy: HealthCheckPolicy | None, field: str, context: Context
) -> HealthCheck | None:
    if policy is None:
        return None
    check = FieldCheck("RouteError", "HealthCheckPolicyInvalid", f"{field}.healthCheckPolicy")
    if policy.timeout_seconds > MAX_CHECK_SECONDS:
        context.warn_ignored(f"A check times out after {MAX_CHECK_SECONDS} s at most.", check.field)
    timing = (
        1000 * (policy.interval_seconds or 10),
        1000 * min(policy.timeout_seconds or 2, MAX_CHECK_SECONDS),
        policy.unhealthy_threshold_count or 3,
        policy.healthy_threshold_count or 2,
    )
    if not isinstance(policy, HttpHealthCheckPolicy):
        return HealthCheck(*timing)
    statuses = tuple((span.start, span.end) for span in policy.expected_statuses)
    check.require(all(start < end for start, end in statuses), "A range must end after its start.")
    path = check.matching("/[!-~]*", policy.path, "a path")
    host = check.matching(HOST, policy.host or "contour-envoy-healthcheck", "a host")
    return HealthCheck(*timing, path, host, statuses)


def slow_start_of(
    policy: SlowStartPolicy | None, balancing: Balancing | None, field: str
) -> SlowStart | None:
    if policy is None:
        return None
    check = FieldCheck("ServiceError", "SlowStartInvalid", f"{field}.slowStartPolicy")
    can_ramp = balancing not in (Balancing.RANDOM, Balancing.HASH)
    check.require(can_ramp, "Slow start needs RoundRobin or WeightedLeastRequest.")
    decimal = r"[0-9]{1,9}(\.[0-9]{1,9})?|\.[0-9]{1,9}"
    aggression = float(check.matching(decimal, policy.aggression, "a decimal number"))
    check.require(aggression, "`aggression` must be above 0.")
    window = check.duration(policy.window)
    return SlowStart(window, aggression, policy.min_weight_percent) if window else None


_NOT_FOUND = "BackendNotFound"
_REASONS = {
    _NOT_FOUND: "ServiceUnresolvedReference",
    "InvalidAnnotation": "ServiceAnnotationInvalid",
}
_NOTHING_TO_EDIT = (
    "A mirror or a TCP service has no use for `requestHeadersPolicy`, `responseHeadersPolicy` "
    "or `cookieRewritePolicies`."
)
_PROTOCOLS = {"h2": Protocol.HTTP2, "h2c": Protocol.HTTP2, "tls": Protocol.HTTP1}


def as_contour_problem(problem: Problem, kind: str = "ServiceError") -> Problem:
    """Gives a problem from `resolve_hop` the type and reason that Contour would report."""
    if problem.condition == ANNOTATIONS_HONOURED:
        return replace(problem, condition="SpecError", reason=IGNORED)
    return replace(problem, condition=kind, reason=_REASONS.get(problem.reason, problem.reason))


def weights_of(weights: Sequence[int], field: str) -> Sequence[int]:
    """The weights in force: equal if no service has one. Otherwise a weight of 0 gets nothing."""
    check = FieldCheck("ServiceError", "WeightNotValid", field)
    check.require(sum(weights) < 2**32, "The weights add up to too much.")
    return weights if any(weights) else [1] * len(weights)


class Upstreams(NamedTuple):
    """Resolves the services of one route or TCP proxy, with the settings that they share."""

    context: Context
    pool: Pool
    edits: Edits = UNEDITED
    stream: Protocol | None = None

    def resolve(
        self, services: Sequence[ProxyService], field: str
    ) -> tuple[tuple[Backend, ...], tuple[Mirror, ...]]:
        """The backends and the mirrors.

        As in Contour, a missing Service's share goes to the others. A refused one's gets 500.
        """
        found: list[Backend] = []
        mirrors: list[Mirror] = []
        world, consumer, _ = self.context
        settings, namespace = contour_settings_of(world, consumer.gateway), consumer.owner.namespace
        for number, service in enumerate(services):
            where = f"{field}.services[{number}]"
            edits = edits_of(service, namespace, where)
            if edits is not UNEDITED and (self.stream or service.mirror):
                self.context.warn_ignored(_NOTHING_TO_EDIT, where)
            if not (self.stream or service.mirror):
                defaults = default_edits(settings, service, namespace)
                # A Host that the route sets wins over the default one.
                edits = (
                    replace(defaults, host=None) if defaults.host and self.edits.host else defaults
                ).then(edits)
            hop = self._hop(service, edits.host or self.edits.host, where)
            if service.mirror and self.stream:
                self.context.warn_ignored("A TCP proxy has no `mirror`.", where)
            elif service.mirror and isinstance(hop, Hop):
                mirrors.append(Mirror(hop, MILLION * min(service.weight or 100, 100) // 100))
            elif not service.mirror and (isinstance(hop, Hop) or hop.reason != _NOT_FOUND):
                found.append(Backend(hop, service.weight, service_edits(self.edits, edits)))
        weights = weights_of([backend.weight for backend in found], f"{field}.services")
        weighted = zip(found, weights, strict=True)
        return tuple(replace(backend, weight=n) for backend, n in weighted if n), tuple(mirrors)

    def _hop(self, service: ProxyService, host: object, field: str) -> Hop | Refused:
        world, consumer, diagnostics = self.context
        found = Diagnostics()  # in Gateway API's terms, until they are converted below
        backend = BackendRef(name=service.name, port=service.port)
        diagnostics.referenced.add(backend.seen_from(consumer.owner.namespace))
        role: Role = "mirror" if service.mirror else "backend"
        needs_tls = service.protocol in ("h2", "tls")
        security = self._configured_security(service, host, field)
        hop: Hop | Refused
        # As in Contour, the settings of a missing Service are not validated.
        target = find_target(world, consumer, backend)
        pool = target if isinstance(target, Refused) else self._pool(service, backend, field)
        if isinstance(pool, Refused):
            found.problems.append(hop_problem(hop := pool, field, role))
        else:
            protocol = self.stream or _PROTOCOLS.get(service.protocol or "")
            hop = resolve_hop(
                world,
                consumer,
                backend,
                protocol,
                configured=security,
                needs_tls=needs_tls,
                pool=pool,
                diagnostics=found,
                field=field,
                role=role,
            )
        if not (service.protocol or isinstance(target, Refused)):
            needs_tls = target.options.needs_tls
        if self.stream is Protocol.TLS and (service.validation or needs_tls):
            self.context.warn_ignored(
                "The client's own TLS is passed through, with none added.", field
            )
        kind = "TCPProxyError" if self.stream else "ServiceError"
        diagnostics.problems.extend(as_contour_problem(problem, kind) for problem in found.problems)
        return hop

    def _pool(self, service: ProxyService, backend: BackendRef, field: str) -> Pool | Refused:
        """The route's pool settings, with those of this one service."""
        slow_start = slow_start_of(service.slow_start_policy, self.pool.balancing, field)
        health_check, port = self.pool.health_check, service.health_port
        if health_check and port:
            world, consumer, _ = self.context
            target = find_target(world, consumer, replace(backend, port=port))
            if isinstance(target, Refused):
                return target
            health_check = replace(health_check, port=(port, target.server.port_name))
        elif port:
            self.context.warn_ignored("`healthPort` needs a `healthCheckPolicy`.", field)
        return replace(self.pool, slow_start=slow_start, health_check=health_check)

    def _configured_security(
        self, service: ProxyService, host: object, field: str
    ) -> Security | None:
        world, consumer, diagnostics = self.context
        if service.validation is None:
            return Plaintext(consumer.owner) if service.protocol == "h2c" else None
        check = FieldCheck("ServiceError", "TLSUpstreamValidation", f"{field}.validation")
        name = host.partition(":")[0] if isinstance(host, str) else None
        with reported_as(cause=Cause.TLS):
            check.require(service.protocol != "h2c", "h2c is plaintext, so it has no `validation`.")
            return upstream_tls(world, consumer.owner, service.validation, check, diagnostics, name)
