"""What a route does with a request: forward it, redirect it, or refuse it."""

from typing import Any

from ferrule.envoy import clusters, headers, paths
from ferrule.envoy.resource import millionths, seconds
from ferrule.model.actions import Backend, Delivery, Forward, Redirect, ReplacePath
from ferrule.model.edits import UNEDITED, Edits
from ferrule.model.ports import Socket
from ferrule.model.routes import Match

_REFUSAL_CODES = {500: "INTERNAL_SERVER_ERROR", 503: "SERVICE_UNAVAILABLE"}
_DEFAULT_PORTS = {"http": 80, "https": 443}
_REDIRECT_CODES = {
    301: "MOVED_PERMANENTLY",
    302: "FOUND",
    303: "SEE_OTHER",
    307: "TEMPORARY_REDIRECT",
    308: "PERMANENT_REDIRECT",
}


def header_fields(edits: Edits) -> dict[str, Any]:
    if edits == UNEDITED:
        return {}
    return {
        "request_headers_to_remove": edits.request.remove,
        "request_headers_to_add": headers.additions(edits.request),
        "response_headers_to_remove": edits.response.remove,
        "response_headers_to_add": headers.additions(edits.response),
    }


def _substitute(regex: str, text: str) -> dict[str, Any]:
    # A replacement is a URL path, so it holds no backslash that could name a group.
    return {"regex_rewrite": {"pattern": {"regex": regex}, "substitution": text}}


def _path_rewrite(match: Match, path: ReplacePath | None) -> dict[str, Any]:
    if path is None:
        return {}
    if not path.prefix_only:
        return _substitute("^/.*$", path.value)
    old, new = match.path.value.rstrip("/"), path.value.rstrip("/")
    taken = f"^{paths.with_any_parameters(old)}"
    return _substitute(taken, new) if old and new else _substitute(f"{taken}/?", f"{new}/")


def _share(backend: Backend, rule_edits: Edits) -> dict[str, Any]:
    edits = rule_edits.then(backend.edits)
    return {
        "name": clusters.name_for(backend.hop),
        "weight": {"value": backend.weight},
        "host_rewrite_literal": edits.host,
        **header_fields(edits),
    }


def _retry_policy(delivery: Delivery) -> dict[str, Any] | None:
    policy: dict[str, Any] = {}
    if delivery.attempt_timeout:
        policy["per_try_timeout"] = seconds(delivery.attempt_timeout / 1000)
    if retry := delivery.retry:
        policy["retry_on"] = "connect-failure,reset,refused-stream,retriable-status-codes"
        policy["num_retries"] = {"value": retry.attempts}
        policy["retriable_status_codes"] = retry.statuses
        if retry.backoff:
            policy["retry_back_off"] = {"base_interval": seconds(retry.backoff / 1000)}
    return policy or None


def _delivery(delivery: Delivery) -> dict[str, Any]:
    mirrors = [
        {
            "cluster": clusters.cluster_name(mirror.hop),
            "runtime_fraction": millionths(mirror.share),
            "disable_shadow_host_suffix_append": True,
        }
        for mirror in delivery.mirrors
    ]
    return {
        # Always stated: Envoy's default of 15 s would cut downloads and streams.
        "timeout": seconds(delivery.timeout / 1000),
        "retry_policy": _retry_policy(delivery),
        "request_mirror_policies": mirrors,
        "cluster_not_found_response_code": _REFUSAL_CODES[delivery.refusal_status],
    }


def forward(action: Forward, match: Match, edits: Edits) -> dict[str, Any]:
    """The fields of a route."""
    first, *others = action.backends
    target: dict[str, Any]
    if others:
        # Envoy would apply a rule's edits after a share's, so each share carries both.
        target = {"weighted_clusters": {"clusters": [_share(b, edits) for b in action.backends]}}
        edits = UNEDITED
    else:
        edits = edits.then(first.edits)
        target = {"cluster": clusters.name_for(first.hop), "host_rewrite_literal": edits.host}
    fields = {
        **target,
        **_path_rewrite(match, action.path),
        **_delivery(action.delivery),
        "append_x_forwarded_host": True,  # only where Host is rewritten
    }
    return {"route": fields, **header_fields(edits)}


def redirect(action: Redirect, match: Match, socket: Socket, host_has_port: bool) -> dict[str, Any]:
    path = action.path
    whole_path = {"path_redirect": path.value} if path and not path.prefix_only else None
    return {
        "response_code": _REDIRECT_CODES[action.status],
        "scheme_redirect": action.scheme,
        "host_redirect": action.host,
        "port_redirect": _redirect_port(action, socket, host_has_port),
        **(whole_path or _path_rewrite(match, path)),
    }


def _redirect_port(action: Redirect, socket: Socket, host_has_port: bool) -> int | None:
    """A default port is left out, unless it must displace one that the client's Host carries."""
    default = _DEFAULT_PORTS[action.scheme or ("https" if socket.secure else "http")]
    port = action.port or (default if action.scheme else socket.port)
    if port == default and not (host_has_port and not action.host):
        return None
    stays_here = not action.port and not action.host
    return port + socket.offset if stays_here else port
