"""When a request is sent again, to another endpoint.

By default that is only when it can have had no effect: no server took it, or its method is safe.
A retry policy cannot depend on the method, so `scope_key.py` marks safe requests, and each virtual
host passes that on in a header which Envoy's router reads and removes. The budget for retries is in
`pools.py`.
"""

from typing import Any

from envoy.extensions.retry.host.previous_hosts.v3.previous_hosts_pb2 import PreviousHostsPredicate
from msgspec.structs import replace

from ferrule.envoy import lifetimes
from ferrule.envoy.headers import SHARD_HEADER
from ferrule.envoy.resource import extension, seconds
from ferrule.model.actions import DEFAULT_RETRY, NOT_TAKEN, ForwardingPolicy, Retry, RetryOn
from ferrule.model.edits import Edits, HeaderEdits

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
IF_SAFE = RetryOn.RESET.value

_RETRY_ON = "x-envoy-retry-on"
# The router ignores the items that are not conditions, such as the scope's key.
BY_METHOD = {
    "header": {"key": _RETRY_ON, "value": f"%REQ({SHARD_HEADER})%"},
    "append_action": "ADD_IF_ABSENT",
}
# A route's headers are set before its virtual host's, so this takes the place of `BY_METHOD`.
NOT_BY_METHOD = Edits(HeaderEdits(set=((_RETRY_ON, "none"),)))


def _policy(retry: Retry) -> dict[str, Any]:
    """The fields that a route's retry policy and that of a call to a server have in common."""
    not_tried = extension("envoy.retry_host_predicates.previous_hosts", PreviousHostsPredicate())
    backoff = {"base_interval": seconds(retry.backoff / 1000)} if retry.backoff else None
    return {
        "retry_on": ",".join(failure.value for failure in dict.fromkeys(retry.on + NOT_TAKEN)),
        "num_retries": {"value": retry.attempts},
        "retry_back_off": backoff,
        "retry_host_predicate": [not_tried],
        # A balancer that picks at random or by hash may need many picks to find a new endpoint.
        # With two of three tried, ten picks would miss the third once in 90 times.
        "host_selection_retry_max_attempts": 100,
    }


# Routes inherit these from their virtual host, so the default makes no route larger.
VIRTUAL_HOST_FIELDS: dict[str, Any] = {
    "retry_policy": _policy(DEFAULT_RETRY),
    # A body is kept for a retry until it is longer than this.
    "request_body_buffer_limit": {"value": 1 << 20},
}


def _call_policy(retry: Retry) -> dict[str, Any]:
    """The policy of a call that a filter makes to a server."""
    policy = _policy(retry)
    # Envoy also uses the longest backoff as the timeout of each attempt.
    policy["retry_back_off"]["max_interval"] = seconds(lifetimes.STREAM_SECONDS)
    return policy


# An auth check only asks a question, so it is safe to repeat whatever the request's method.
AUTH_POLICY = _call_policy(replace(DEFAULT_RETRY, on=(RetryOn.RESET,)))
# For a call that has an effect, such as counting a request or spending a login's code.
IF_NOT_TAKEN = _call_policy(DEFAULT_RETRY)

# Neither the TCP proxy nor a Lua script can avoid the endpoints that it has tried, and other
# requests move the balancer on between its picks. So both need more attempts to find a live one.
CONNECT_ATTEMPTS = 20
# For a script's GET. Envoy waits 25 ms before the first retry, and longer before each later one.
SCRIPT_HEADERS = {
    _RETRY_ON: ",".join(each.value for each in (*NOT_TAKEN, RetryOn.RESET)),
    "x-envoy-max-retries": "5",
}


def route_policy(forwarding: ForwardingPolicy) -> dict[str, Any] | None:
    """The policy that replaces the virtual host's, if the route needs one."""
    if not (forwarding.retry or forwarding.attempt_timeout):
        return None
    retry, timeout = forwarding.retry or DEFAULT_RETRY, forwarding.attempt_timeout
    policy = _policy(retry) | {"retriable_status_codes": retry.statuses} if retry.attempts else {}
    return policy | {"per_try_timeout": seconds(timeout / 1000) if timeout else None}
