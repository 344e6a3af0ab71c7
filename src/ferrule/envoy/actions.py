"""What a route does with a request: forward it, redirect it, or refuse it."""

from functools import lru_cache
from http import HTTPStatus
from typing import Any

from ferrule.envoy import (
    clusters,
    codecs,
    headers,
    internal_redirects,
    lifetimes,
    matchers,
    retries,
)
from ferrule.envoy.filters import cookies
from ferrule.envoy.resource import millionths, seconds
from ferrule.model.actions import (
    MILLION,
    Backend,
    Forward,
    ForwardingPolicy,
    HashKey,
    HashSource,
    Mirror,
    Redirect,
    ReplacePath,
    RewritePath,
)
from ferrule.model.edits import UNEDITED, Edits, RequestHeader
from ferrule.model.patterns import Compare
from ferrule.model.ports import Socket
from ferrule.model.routes import Match
from ferrule.urls.regex_rewrite import with_repeated_slashes
from ferrule.urls.repeated_slashes import spells_its_slashes

_DEFAULT_PORTS = {"http": 80, "https": 443}


def header_fields(edits: Edits) -> dict[str, Any]:
    if edits == UNEDITED:
        return {}
    return {
        "request_headers_to_remove": edits.request.remove,
        "request_headers_to_add": headers.additions(edits.request),
        "response_headers_to_remove": edits.response.remove,
        "response_headers_to_add": headers.additions(edits.response),
    }


def _substitute(regex: str, *replacement: str | int) -> dict[str, Any]:
    text = "".join(
        f"\\{part}" if isinstance(part, int) else part.replace("\\", "\\\\") for part in replacement
    )
    return {"regex_rewrite": {"pattern": {"regex": regex}, "substitution": text}}


def _path_rewrite(match: Match, path: ReplacePath | RewritePath | None) -> dict[str, Any]:
    if path is None:
        return {}
    if isinstance(path, RewritePath):
        return _substitute(path.regex, *path.replacement)
    if not path.prefix_only:
        return _substitute("^/.*$", path.value)
    if match.path.compare is Compare.STARTS:
        start = matchers.start_with_any_parameters(match.path.value)
        start = with_repeated_slashes(start) if match.path.repeats_slashes else start
        return _substitute(f"^{start}", path.value)
    old, new = match.path.value.rstrip("/"), path.value.rstrip("/")
    # Any route may be given a path with repeated slashes, by `merged_paths`.
    spelled = str if spells_its_slashes(match.path) else with_repeated_slashes
    prefix = f"^{spelled(matchers.with_any_parameters(old))}"
    return _substitute(prefix, new) if old and new else _substitute(f"{prefix}/?", f"{new}/")


def _weighted_cluster(backend: Backend, rule_edits: Edits) -> dict[str, Any]:
    edits = rule_edits.then(backend.edits)
    return {
        "name": clusters.name_for(backend.hop),
        "weight": {"value": backend.weight},
        "host_rewrite_literal": edits.host if isinstance(edits.host, str) else None,
        "typed_per_filter_config": cookies.per_route(edits.cookies),
        **header_fields(edits),
    }


def shared_cookie_rules(action: Forward, edits: Edits) -> dict[str, Any]:
    """For the route's `typed_per_filter_config`. With several backends, each has its own."""
    first, *others = action.backends
    return {} if others else cookies.per_route(edits.cookies + first.edits.cookies)


def _host_rewrite(host: str | RequestHeader | None) -> dict[str, Any]:
    if isinstance(host, RequestHeader):
        return {"host_rewrite_header": host.name}
    return {"host_rewrite_literal": host}


def _hash_policy(key: HashKey) -> dict[str, Any]:
    match key.source:
        case HashSource.HEADER:
            return {"header": {"header_name": key.name}}
        case HashSource.QUERY:
            return {"query_parameter": {"name": key.name}}
        case HashSource.CLIENT_ADDRESS:
            return {"connection_properties": {"source_ip": True}}
        case HashSource.COOKIE:
            cookie: dict[str, Any] = {"name": key.name}
            if new := key.new_cookie:
                attributes = [{"name": name, "value": value} for name, value in new.attributes]
                ttl = seconds(new.lifetime // 1000)
                cookie |= {"ttl": ttl, "path": new.path, "attributes": attributes}
            return {"cookie": cookie}


def _idle_timeout(forwarding: ForwardingPolicy, of_listener: int | None) -> dict[str, int] | None:
    """The route's idle timeout, so that the listener's ends no wait that the route allows."""
    if forwarding.idle_timeout is not None:
        return seconds(forwarding.idle_timeout / 1000)
    if of_listener == 0:  # it is turned off
        return None
    inherited = of_listener / 1000 if of_listener else lifetimes.IDLE_STREAM_SECONDS
    if "timeout" in forwarding.stated and not forwarding.timeout:
        # The route has turned its timeout off. The streams of vanished clients must still end.
        return seconds(max(lifetimes.STREAM_SECONDS, inherited))
    longest = max(forwarding.timeout, forwarding.attempt_timeout) / 1000
    return seconds(longest + 1) if longest >= inherited else None


def _mirror_fraction(mirror: Mirror, route_share: int) -> int:
    """The mirror's fraction, scaled by its route's, as Envoy draws one random number for both."""
    return mirror.share_before + mirror.share * (route_share - mirror.share_before) // MILLION


@lru_cache(maxsize=64)  # most routes have the same policy
def _forwarding(
    forwarding: ForwardingPolicy, route_share: int, stream_idle: int | None
) -> dict[str, Any]:
    mirrors = [
        {
            "cluster": clusters.cluster_name(mirror.hop),
            "runtime_fraction": millionths(_mirror_fraction(mirror, route_share)),
            "disable_shadow_host_suffix_append": True,
            "host_rewrite_literal": mirror.host,
        }
        for mirror in forwarding.mirrors
    ]
    keys, redirects = forwarding.hash_keys, forwarding.redirects
    fields = {
        # Always set: Envoy's default of 15 s would cut downloads and streams.
        "timeout": seconds(forwarding.timeout / 1000),
        "idle_timeout": _idle_timeout(forwarding, stream_idle),
        "hash_policy": [_hash_policy(key) | {"terminal": key.terminal} for key in keys],
        "upgrade_configs": codecs.route_upgrades(forwarding.upgrades),
        "retry_policy": retries.route_policy(forwarding),
        "internal_redirect_policy": internal_redirects.policy(redirects) if redirects else None,
        "request_mirror_policies": mirrors,
        "cluster_not_found_response_code": HTTPStatus(forwarding.refusal_status).name,
    }
    return {name: value for name, value in fields.items() if value not in (None, [])}


def forward(
    action: Forward, match: Match, edits: Edits, stream_idle: int | None = None
) -> dict[str, Any]:
    """The fields of a route that forwards. Dicts, since they are faster here than messages."""
    first, *others = action.backends
    target: dict[str, Any]
    if others:
        # Envoy applies a route's edits after a weighted cluster's, so each cluster carries both.
        weighted = [_weighted_cluster(backend, edits) for backend in action.backends]
        target = {"weighted_clusters": {"clusters": weighted}}
        if isinstance(edits.host, RequestHeader):  # a weighted cluster has no field for this
            target |= _host_rewrite(edits.host)
        edits = UNEDITED
    else:
        edits = edits.then(first.edits)
        target = {"cluster": clusters.name_for(first.hop), **_host_rewrite(edits.host)}
    fields = {
        **target,
        **_path_rewrite(match, action.path),
        **_forwarding(action.forwarding, match.share, stream_idle),
        "append_x_forwarded_host": True,  # Envoy does this only if it rewrites Host
    }
    retry = action.forwarding.retry
    # A route's own policy is the same for every method, unless it says otherwise.
    if fields.get("retry_policy") and not (retry and retry.repeats_safe_methods):
        edits = edits.then(retries.NOT_BY_METHOD)
    return {"route": fields, **header_fields(edits)}


def redirect(action: Redirect, match: Match, socket: Socket, host_has_port: bool) -> dict[str, Any]:
    path = action.path
    full_path = None
    if isinstance(path, ReplacePath) and not path.prefix_only:
        full_path = {"path_redirect": path.value}
    return {
        "response_code": HTTPStatus(action.status).name,
        "scheme_redirect": action.scheme,
        "host_redirect": action.host,
        "port_redirect": _redirect_port(action, socket, host_has_port),
        "strip_query": not action.keeps_query,
        **(full_path or _path_rewrite(match, path)),
    }


def _redirect_port(action: Redirect, socket: Socket, host_has_port: bool) -> int | None:
    """Omits the scheme's default port, unless it must replace a port in the client's Host."""
    if not action.infers_port:
        return action.port
    default = _DEFAULT_PORTS[action.scheme or ("https" if socket.secure else "http")]
    port = action.port or (default if action.scheme else socket.port)
    if port == default and not (host_has_port and not action.host):
        return None
    stays_here = not action.port and not action.host
    return port + socket.offset if stays_here else port
