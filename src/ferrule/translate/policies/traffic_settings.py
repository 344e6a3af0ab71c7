"""Reads one TrafficPolicy or XBackendTrafficPolicy into settings, in the model's types."""

import hashlib
from collections.abc import Hashable, Iterator
from functools import partial

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model import pools
from ferrule.model.actions import HashKey, HashSource, NewCookie
from ferrule.model.base import Value
from ferrule.model.edits import NO_EDITS, HeaderEdits
from ferrule.model.headers import PRIVATE_PREFIX, asserts_client
from ferrule.model.traffic import Compression, Encoding, ErrorPage, Setting
from ferrule.resources import traffic_settings as spec_of
from ferrule.resources.base import field_value
from ferrule.resources.decode import explain
from ferrule.resources.status import Problem
from ferrule.resources.strings import byte_count, milliseconds
from ferrule.resources.traffic_policy import (
    BODY_LIMIT,
    SalvagedSpec,
    TrafficPolicy,
    TrafficPolicySpec,
    XBackendTrafficPolicy,
)
from ferrule.translate.base.diagnostics import Diagnostics, unsupported
from ferrule.translate.base.headers import editable, header_names
from ferrule.translate.base.inputs import find
from ferrule.translate.base.sessions import session_of

# By a field of `circuitBreakers`: the field of the model.
BREAKERS = {
    "maxConnections": "connections",
    "maxConnectionsPerEndpoint": "connections_per_server",
    "maxPendingRequests": "pending_requests",
    "maxRequests": "requests",
    "maxRetries": "retries",
}
_ALGORITHMS = {
    "RoundRobin": pools.Balancing.ROUND_ROBIN,
    "LeastRequest": pools.Balancing.LEAST_REQUEST,
    "Random": pools.Balancing.RANDOM,
    "Hash": pools.Balancing.HASH,
}
# Not text/event-stream or application/x-ndjson: a compressor would hold their events back.
_TEXT_TYPES = (
    *("text/css", "text/csv", "text/html", "text/javascript", "text/markdown", "text/plain"),
    *("text/xml", "image/svg+xml", "application/atom+xml", "application/graphql-response+json"),
    *("application/javascript", "application/json", "application/ld+json"),
    *("application/manifest+json", "application/problem+json", "application/rss+xml"),
    *("application/wasm", "application/x-javascript", "application/xhtml+xml", "application/xml"),
    "application/yaml",
)
# Envoy reads a limit of 0 as none, so this is the closest to refusing every body.
_NO_BODY = 1

_Fields = Iterator[tuple[str, Hashable]]


class ResolvedTraffic(Value, frozen=True):
    policy: Ref
    settings: tuple[Setting, ...] = ()
    request_headers: HeaderEdits = NO_EDITS
    response_headers: HeaderEdits = NO_EDITS
    problems: tuple[Problem, ...] = ()  # routes are served without the fields that these name
    lost_removals: bool = False  # set if its header removals are unreadable, which closes routes


@derived
def resolve_traffic(world: World, ref: Ref) -> ResolvedTraffic:
    policy, diagnostics = find(world, ref), Diagnostics()
    if isinstance(policy, XBackendTrafficPolicy):
        settings = _settings(ref, _backend_fields(policy, diagnostics))
        return ResolvedTraffic(ref, settings, problems=tuple(diagnostics.problems))
    if not isinstance(policy, TrafficPolicy):
        return ResolvedTraffic(ref)
    spec = policy.spec
    for error in spec.errors if isinstance(spec, SalvagedSpec) else ():
        diagnostics.problems.append(
            Problem("Accepted", "Invalid", *explain(ValueError(error), "spec"))
        )
    return ResolvedTraffic(
        ref,
        _settings(ref, _forwarding_fields(spec), _pool_fields(spec), _filter_fields(spec)),
        _header_edits(spec.request_headers, "spec.requestHeaders", diagnostics),
        _header_edits(spec.response_headers, "spec.responseHeaders", diagnostics),
        tuple(diagnostics.problems),
        isinstance(spec, SalvagedSpec) and spec.lost_removals,
    )


def _settings(policy: Ref, *groups: _Fields) -> tuple[Setting, ...]:
    return tuple(Setting(field, value, policy) for group in groups for field, value in group)


def _backend_fields(policy: XBackendTrafficPolicy, diagnostics: Diagnostics) -> _Fields:
    if constraint := policy.spec.retry_constraint:
        budget, minimum = constraint.budget, constraint.min_retry_rate.count
        interval = milliseconds(budget.interval)
        yield "retryConstraint", pools.RetryBudget(budget.percent, minimum, interval)
    if persistence := policy.spec.session_persistence:
        digest = hashlib.sha256(str(policy.ref).encode()).hexdigest()
        build = partial(session_of, persistence, digest)
        session = diagnostics.attempt(build, field="spec.sessionPersistence")
        if not isinstance(session, Problem):
            yield "sessionPersistence", session


def _forwarding_fields(spec: TrafficPolicySpec) -> _Fields:
    for name in spec_of.Timeouts.__struct_encode_fields__:
        if spec.timeouts and (duration := field_value(spec.timeouts, name)):
            yield f"timeouts.{name}", milliseconds(duration)
    if retry := spec.retry:
        if retry.attempts is not None:
            yield "retry.attempts", retry.attempts
        if retry.codes is not None:
            yield "retry.codes", retry.codes
        if retry.backoff:
            yield "retry.backoff", milliseconds(retry.backoff)
    if isinstance(spec, SalvagedSpec) and spec.lost_body_limit:
        yield BODY_LIMIT, _NO_BODY
    elif spec.max_request_body_size is not None:
        yield BODY_LIMIT, byte_count(spec.max_request_body_size)
    if spec.upgrades is not None:
        yield "upgrades", tuple(sorted({name.lower() for name in spec.upgrades}))


def _pool_fields(spec: TrafficPolicySpec) -> _Fields:
    if spec.load_balancing:
        yield from _balancing_fields(spec.load_balancing)
    for name in BREAKERS:
        if spec.circuit_breakers and (limit := field_value(spec.circuit_breakers, name)):
            yield f"circuitBreakers.{name}", limit
    if check := spec.health_check:
        yield "healthCheck", None if check.disabled else _health_check(check)
    if outliers := spec.outlier_detection:
        time, percent = milliseconds(outliers.ejection_time), outliers.max_ejection_percent
        detection = pools.OutlierDetection(outliers.consecutive_errors, time, percent)
        yield "outlierDetection", None if outliers.disabled else detection
    if spec.proxy_protocol:
        yield "proxyProtocol", {"V1": 1, "V2": 2}.get(spec.proxy_protocol)


def _balancing_fields(balancing: spec_of.LoadBalancing) -> _Fields:
    if balancing.algorithm or balancing.hash_on:
        yield "loadBalancing.algorithm", _ALGORITHMS[balancing.algorithm or "Hash"]
    if balancing.hash_on:
        yield "loadBalancing.hashOn", tuple(map(_hash_key, balancing.hash_on))
    if start := balancing.slow_start:
        ramp = pools.SlowStart(milliseconds(start.window), 1.0, start.min_weight_percent)
        yield "loadBalancing.slowStart", ramp if ramp.window else None
    if balancing.prefer_same_zone is not None:
        yield "loadBalancing.preferSameZone", balancing.prefer_same_zone


def _hash_key(part: spec_of.HashOn) -> HashKey:
    if part.header:
        name = part.header.lower()
        return HashKey(HashSource.HEADER, ":authority" if name == "host" else name)
    if part.query:
        return HashKey(HashSource.QUERY, part.query)
    if cookie := part.cookie:
        new = NewCookie(milliseconds(cookie.ttl)) if cookie.ttl else None
        return HashKey(HashSource.COOKIE, cookie.name, new_cookie=new)
    return HashKey(HashSource.CLIENT_ADDRESS)


def _health_check(check: spec_of.HealthCheck) -> pools.HealthCheck:
    statuses = tuple((code, code + 1) for code in sorted(set(check.codes))) or ((200, 400),)
    return pools.HealthCheck(
        milliseconds(check.interval),
        milliseconds(check.timeout),
        check.unhealthy_threshold,
        check.healthy_threshold,
        check.path,
        check.host or "",
        statuses if check.path else (),
        (check.port, "") if check.port else None,  # each Service has its own name for the port
        grpc_service=(check.grpc.service or "") if check.grpc else None,
    )


def _filter_fields(spec: TrafficPolicySpec) -> _Fields:
    if wanted := spec.compression:
        listed = {Encoding[name.upper()] for name in wanted.algorithms} or {*Encoding}
        encodings = tuple(encoding for encoding in Encoding if encoding in listed)
        types = tuple(map(str.lower, wanted.content_types)) or _TEXT_TYPES
        compression = Compression(encodings, types, wanted.min_length)
        yield "compression", None if wanted.disabled else compression
    for page in spec.error_pages:
        for code in page.codes:
            yield f"errorPages.{code}", ErrorPage(page.content_type, page.body)
    if spec.grpc_web is not None:
        yield "grpcWeb", spec.grpc_web


def _removable(text: str) -> str:
    (name,) = header_names([text])
    if name.startswith(PRIVATE_PREFIX):
        raise unsupported(f"The header {name} is the proxy's to manage.")
    return editable(name)


def _settable(text: str) -> str:
    if asserts_client(name := _removable(text)):
        raise unsupported(f"Backends trust the header {name}, so only the proxy may set it.")
    return name


def _header_edits(
    edits: spec_of.HeaderEdits | None, field: str, diagnostics: Diagnostics
) -> HeaderEdits:
    """Leaves out, and reports, each name that cannot be edited."""
    if edits is None:
        return NO_EDITS

    def values(verb: str, headers: tuple[spec_of.Header, ...]) -> Iterator[tuple[str, str]]:
        for number, header in enumerate(headers):
            where = f"{field}.{verb}[{number}].name"
            name = diagnostics.attempt(partial(_settable, header.name), field=where)
            if isinstance(name, str):
                yield name, header.value

    removed = [
        diagnostics.attempt(partial(_removable, name), field=f"{field}.remove[{number}]")
        for number, name in enumerate(edits.remove)
    ]
    return HeaderEdits(
        tuple(dict.fromkeys(name for name in removed if isinstance(name, str))),
        tuple(dict(values("set", edits.set)).items()),
        tuple(values("add", edits.add)),
    )
