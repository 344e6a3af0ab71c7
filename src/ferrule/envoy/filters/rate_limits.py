"""Rate limits. They count in an internal listener, which gets the descriptor values as headers."""

from collections.abc import Iterable
from typing import Any

from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from envoy.extensions.filters.http.ratelimit.v3 import rate_limit_pb2
from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import SourceIPInput
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip
from google.protobuf.message import Message

from ferrule.envoy import retries
from ferrule.envoy.client_address import ranges
from ferrule.envoy.clusters import authority, cluster_name
from ferrule.envoy.filters.internal_authz import (
    ALLOW,
    BASE_TIMEOUT,
    CLIENT_HEADER,
    AuthzRequest,
    internal_listener,
)
from ferrule.envoy.filters.newer_api import new_message, with_new_fields
from ferrule.envoy.filters.parts import (
    CLIENT_ADDRESS,
    Parts,
    edit_request,
    lua_filter,
    request_header,
)
from ferrule.envoy.filters.skipping import skipped_if
from ferrule.envoy.headers import literal, overwrite
from ferrule.envoy.matchers import header_matchers
from ferrule.envoy.metrics import ext_authz_prefix
from ferrule.envoy.resource import digest, extension, seconds
from ferrule.model.guards import GlobalRateLimit, LocalRateLimit, Network
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.rate_limits import (
    Constant,
    Entry,
    LocalLimit,
    PerClaim,
    PerClientAddress,
    PerHeader,
    Rate,
    WhenHeaders,
)

_ABSENT = "-"  # the descriptor value of requests that lack the header
_MAX_KEY_LENGTH = 2048
_QUOTA_HEADERS = ("x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset")
_ALWAYS = {"default_value": {"numerator": 100}}
# Envoy calls a rate-limit server only on a route to a cluster. This answers before the router.
_ANSWER_200 = HTTPFault(abort={"http_status": 200, "percentage": {"numerator": 100}})

# ext_authz reads a 5xx as a failure. So the internal listener always refuses with 429, and puts
# the configured status in this header, for a script on the route.
_STATUS_HEADER = f"{PRIVATE_PREFIX}status"
_SET_STATUS = lua_filter("limit_status", header=_STATUS_HEADER)


def claim_header(claim: str) -> str:
    """The header in which a JWT guard passes this claim to a rate limit."""
    return f"{PRIVATE_PREFIX}claim-{digest(claim.encode())}"


class _Keys:
    """Assigns a private header to each value that a limit counts by."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self._shared_when_absent: list[str] = []

    def actions(self, entries: Iterable[Entry]) -> list[dict[str, Any]]:
        return [self._action(entry) for entry in entries]

    def filters(self) -> list[Message]:
        return edit_request([_by_default(name, _ABSENT) for name in self._shared_when_absent])

    def _action(self, entry: Entry) -> dict[str, Any]:
        match entry:
            case Constant():
                return self._keyed(entry.key, literal(entry.value))
            case PerClientAddress():
                return self._keyed("remote_address", CLIENT_ADDRESS)
            case PerHeader():
                return self._keyed(entry.key, _truncated(entry.header), entry.shared_when_absent)
            case PerClaim():
                return self._keyed(entry.key, _truncated(claim_header(entry.claim)))
            case WhenHeaders():
                tests = [
                    (self._header_for(request_header(name)), test) for name, test in entry.tests
                ]
                when = {
                    "descriptor_value": literal(entry.value),
                    "expect_match": entry.expected,
                    "headers": header_matchers(tests),
                }
                return {"header_value_match": when}

    def _keyed(self, key: str, value: str, shared_when_absent: bool = True) -> dict[str, Any]:
        header = self._header_for(value)
        self._shared_when_absent += [header] * shared_when_absent
        return {"request_headers": {"header_name": header, "descriptor_key": key}}

    def _header_for(self, value: str) -> str:
        header = f"{PRIVATE_PREFIX}key-{len(self.headers)}"
        self.headers[header] = value
        return header


def _by_default(header: str, value: str) -> dict[str, Any]:
    return {"append": overwrite(header, value) | {"append_action": "ADD_IF_ABSENT"}}


def _truncated(header: str) -> str:
    return f"{request_header(header)[:-1]}:{_MAX_KEY_LENGTH}%"


def local(guard: LocalRateLimit, reports_quota: bool) -> Parts:
    keys = _Keys()
    limit = _local_ratelimit(guard, keys)
    unbounded = " ".join(name for name, value in keys.headers.items() if value != CLIENT_ADDRESS)
    shortening = [lua_filter("short_keys", headers=unbounded)] if unbounded else []
    if guard.except_networks:
        keys.headers[CLIENT_HEADER] = CLIENT_ADDRESS
        limit = _skipped_for(guard.except_networks, limit)
    request = AuthzRequest(
        keys.headers, BASE_TIMEOUT, to_client=_QUOTA_HEADERS if reports_quota else ()
    )
    identity = f"{guard.decided_by} {guard.name} {keys.headers}"
    parts = internal_listener(
        "local_limit", [*keys.filters(), *shortening, limit], ALLOW, request, identity=identity
    )
    return parts if guard.status == 429 else parts._replace(filters=[_SET_STATUS, *parts.filters])


def remote(guard: GlobalRateLimit, reports_quota: bool) -> Parts:
    keys, to_client = _Keys(), _QUOTA_HEADERS if reports_quota else ()
    limit = _ratelimit(guard, keys)
    return internal_listener(
        "global_limit",
        [*keys.filters(), *_default_retry_after(guard), limit, _ANSWER_200],
        {"route": {"cluster": cluster_name(guard.limiter.hop)}},
        AuthzRequest(keys.headers, guard.limiter.timeout + BASE_TIMEOUT, to_client=to_client),
        stat_prefix=ext_authz_prefix("rate_limit", guard),
        failure_mode_allow=guard.fail_open,
    )


def _skipped_for(networks: Iterable[Network], limit: Message) -> Message:
    within = extension("within", Ip(cidr_ranges=ranges(networks), stat_prefix="spared"))
    test = {"input": extension("client", SourceIPInput()), "custom_match": within}
    return skipped_if({"single_predicate": test}, limit)


def _bucket(limit: LocalLimit) -> dict[str, Any]:
    return {
        "max_tokens": limit.rate.requests + limit.burst,
        "tokens_per_fill": limit.rate.requests,
        "fill_interval": f"{limit.rate.unit.value}s",
    }


def _local_ratelimit(guard: LocalRateLimit, keys: _Keys) -> Message:
    rules, buckets = [], []
    status = [(_STATUS_HEADER, str(guard.status))] * (guard.status != 429)
    for number, limit in enumerate(guard.limits):
        per = keys.actions(limit.per)
        rules.append({"actions": [{"generic_key": {"descriptor_value": str(number)}}, *per]})
        # An entry without a value gets a bucket for each value.
        entries = [{"key": action["request_headers"]["descriptor_key"]} for action in per]
        entries.insert(0, {"key": "generic_key", "value": str(number)})
        buckets.append({"entries": entries, "token_bucket": _bucket(limit)})
    return new_message(
        "envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit",
        enable_retry_after_header=True,
        stat_prefix="local_limit",
        filter_enabled=_ALWAYS,
        filter_enforced=_ALWAYS,
        rate_limits=rules,
        descriptors=buckets,
        max_dynamic_descriptors=min(limit.max_keys for limit in guard.limits),
        enable_x_ratelimit_headers="DRAFT_VERSION_03",
        response_headers_to_add=[
            overwrite(name, literal(value)) for name, value in (*guard.refusal_headers, *status)
        ],
    )


def _default_retry_after(guard: GlobalRateLimit) -> list[Message]:
    """Limitador does not say when a count resets, so Retry-After is the shortest window."""
    windows = [rule.rate.unit.value for rule in guard.descriptors if rule.rate]
    if not windows:
        return []
    edit = _by_default("retry-after", str(min(windows)))
    return [HeaderMutation(mutations={"response_mutations": [edit]})]


def _ratelimit(guard: GlobalRateLimit, keys: _Keys) -> Message:
    limiter = guard.limiter
    rules = [_rule(keys.actions(rule.entries), rule.rate) for rule in guard.descriptors]
    server = {"cluster_name": cluster_name(limiter.hop), "authority": authority(limiter.hop)}
    service = {"envoy_grpc": server, "retry_policy": retries.IF_NOT_TAKEN}
    config = rate_limit_pb2.RateLimit(
        domain=limiter.domain,
        rate_limit_service={"grpc_service": service},
        timeout=seconds(limiter.timeout / 1000),
        failure_mode_deny=True,  # the route decides what a failure means, and counts it
        enable_x_ratelimit_headers="DRAFT_VERSION_03" if limiter.sends_headers else "OFF",
        disable_x_envoy_ratelimited_header=True,
    )
    return with_new_fields(config, rate_limits=rules, enable_retry_after_header=True)


def _rule(actions: list[dict[str, Any]], rate: Rate | None) -> dict[str, Any]:
    if rate is None:
        return {"actions": actions}
    limit = {"requests_per_unit": rate.requests, "unit": rate.unit.name}
    return {"actions": actions, "limit": {"rate_limit": limit}}
