"""How an Ingress forwards: timeouts, retries, size limits, affinity, added headers and CORS."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.actions import (
    DEFAULT_FORWARDING,
    DEFAULT_RETRY,
    MAX_ATTEMPTS,
    NO_RETRIES,
    NOT_TAKEN,
    Forward,
    ForwardingPolicy,
    HashKey,
    HashSource,
    NewCookie,
    Retry,
    RetryOn,
    Session,
)
from ferrule.model.edits import (
    CookieEdit,
    Edits,
    HeaderEdits,
    RequestHeader,
    Template,
    Text,
    Variable,
)
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.pools import Balancing, Pool
from ferrule.model.routes import Cors, Route
from ferrule.translate.base.annotations import contour, nginx
from ferrule.translate.base.annotations.snippets.blocks import EMPTY
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.inputs import port_offset_of
from ferrule.translate.base.placement import Placement
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.routes.host_placement import CLAIMS_TLS

_NGINX_TIMEOUT_SECONDS = 60
_NGINX_TRIES = 3
_MOST_TRIES = 10  # also stands for nginx's 0, which tries each endpoint once
_NOT_IDEMPOTENT = (":method", Pattern(Compare.REGEX, "POST|PATCH|LOCK"))


def forwarding_of(annotations: Annotations) -> ForwardingPolicy:
    # nginx's timeouts limit the time without traffic, and not the whole exchange.
    snippet = annotations.get(nginx.CONFIGURATION_SNIPPET) or EMPTY
    read = snippet.read_seconds or annotations.get(nginx.PROXY_READ_TIMEOUT)
    send = annotations.get(nginx.PROXY_SEND_TIMEOUT)
    idle_seconds = read or (send and max(send, _NGINX_TIMEOUT_SECONDS))
    timeouts = annotations.get(contour.RESPONSE_TIMEOUT), annotations.get(contour.REQUEST_TIMEOUT)
    retry, attempt_timeout = _retries(annotations)
    has_timeout, body_size = timeouts != (None, None), annotations.get(nginx.PROXY_BODY_SIZE)
    body_size = body_size if snippet.body_size is None else snippet.body_size
    forwarding = ForwardingPolicy(
        timeout=next((timeout for timeout in timeouts if timeout is not None), 0),
        attempt_timeout=attempt_timeout,
        retry=retry,
        idle_timeout=idle_seconds and idle_seconds * 1000,
        max_body_bytes=body_size or 0,
        hash_keys=annotations.get(nginx.UPSTREAM_HASH_BY) or (),
        stated=("timeout",) * has_timeout + ("max_body_bytes",) * (body_size == 0),
    )
    return DEFAULT_FORWARDING if forwarding == DEFAULT_FORWARDING else forwarding


def _retries(annotations: Annotations) -> tuple[Retry | None, int]:
    retry_on = annotations.get(contour.RETRY_ON)
    if not retry_on:
        return _next_upstream(annotations), 0
    attempts = annotations.get(contour.NUM_RETRIES) or 1
    retry = NO_RETRIES if attempts == -1 else Retry(min(attempts, MAX_ATTEMPTS), on=retry_on)
    return retry, annotations.get(contour.PER_TRY_TIMEOUT) or 0


def _next_upstream(annotations: Annotations) -> Retry | None:
    failures = annotations.get(nginx.PROXY_NEXT_UPSTREAM)
    tries = annotations.get(nginx.PROXY_NEXT_UPSTREAM_TRIES)
    if failures is None and tries is None:
        return None
    failures = failures or frozenset({"error"})
    if "off" in failures or tries == 1:
        return NO_RETRIES
    attempts = _NGINX_TRIES - 1 if tries is None else min(tries or _MOST_TRIES, _MOST_TRIES) - 1
    statuses = tuple(sorted(int(name[-3:]) for name in failures if name.startswith("http_")))
    on = (*NOT_TAKEN, *[RetryOn.RESET] * ("error" in failures), RetryOn.LISTED_STATUS)
    return Retry(attempts, statuses, DEFAULT_RETRY.backoff, on)


def by_method(route: Route, annotations: Annotations) -> Iterator[Route]:
    """The route, preceded if need be by one with fewer retries for methods such as POST.

    Without `non_idempotent`, nginx repeats no POST that a server may have acted on.
    """
    action, failures = route.action, annotations.get(nginx.PROXY_NEXT_UPSTREAM) or ()
    retry = action.forwarding.retry if isinstance(action, Forward) else None
    is_nginxs = retry and retry.attempts and not annotations.get(contour.RETRY_ON)
    if isinstance(action, Forward) and retry and is_nginxs and "non_idempotent" not in failures:
        careful = replace(action.forwarding, retry=replace(DEFAULT_RETRY, attempts=retry.attempts))
        match = replace(route.match, headers=(*route.match.headers, _NOT_IDEMPOTENT))
        yield replace(route, match=match, action=replace(action, forwarding=careful))
    yield route


class Affinity(NamedTuple):
    name: str
    lifetime: int
    path: str | None
    attributes: tuple[tuple[str, str], ...]
    is_persistent: bool  # whether clients keep their server when servers are added
    expires: int  # seconds, for the clients that know no Max-Age

    def apply_to(
        self, forwarding: ForwardingPolicy, default_path: str, among_backends: bool
    ) -> tuple[ForwardingPolicy, tuple[CookieEdit, ...]]:
        """Adds the affinity to a route's forwarding, and returns its cookie's edits too.

        A hash picks only a server. Staying with one of several backends needs a session.
        """
        path = self.path or default_path
        dated = (CookieEdit(self.name, "expires", f"Expires=+{self.expires}"),) * bool(self.expires)
        if not (self.is_persistent or among_backends):
            cookie = NewCookie(self.lifetime, path, self.attributes)
            key = HashKey(HashSource.COOKIE, self.name, new_cookie=cookie)
            return replace(forwarding, hash_keys=(key,)), dated
        edits = tuple(
            CookieEdit(self.name, name.lower(), f"{name}={value}" if value else name)
            for name, value in (("Path", path), *self.attributes)
        )
        session = Session(self.name, lifetime=self.lifetime or None)
        return replace(forwarding, session=session), edits + dated


def affinity_of(annotations: Annotations) -> Affinity | None:
    if not annotations.get(nginx.AFFINITY):
        return None
    max_age = annotations.get(nginx.SESSION_COOKIE_MAX_AGE)
    attributes = {
        "Domain": annotations.get(nginx.SESSION_COOKIE_DOMAIN),
        "SameSite": annotations.get(nginx.SESSION_COOKIE_SAMESITE),
        "Secure": "" if annotations.get(nginx.SESSION_COOKIE_SECURE) else None,
    }
    return Affinity(
        annotations.get(nginx.SESSION_COOKIE_NAME) or "INGRESSCOOKIE",
        (max_age or annotations.get(nginx.SESSION_COOKIE_EXPIRES) or 0) * 1000,
        annotations.get(nginx.SESSION_COOKIE_PATH),
        tuple((name, value) for name, value in attributes.items() if value is not None),
        is_persistent=annotations.get(nginx.AFFINITY_MODE) == "persistent",
        expires=annotations.get(nginx.SESSION_COOKIE_EXPIRES) or 0,
    )


def pool_of(annotations: Annotations, affinity: Affinity | None) -> Pool:
    hashes = not affinity.is_persistent if affinity else annotations.get(nginx.UPSTREAM_HASH_BY)
    balancing = Balancing.HASH if hashes else annotations.get(nginx.LOAD_BALANCE)
    return Pool(balancing, (annotations.get(nginx.PROXY_CONNECT_TIMEOUT) or 0) * 1000)


_SCHEME = Template((RequestHeader("x-forwarded-proto"),))
_SECURE = ("Secure", "")


@cache
def _defaults(port: int, keeps_host: bool) -> HeaderEdits:
    headers: list[tuple[str, Text]] = [
        ("x-forwarded-port", str(port)),
        ("x-real-ip", Template((Variable.CLIENT_IP,))),
        ("x-forwarded-scheme", _SCHEME),
        ("x-scheme", _SCHEME),
    ]
    if keeps_host:  # when Envoy rewrites Host, it sets this header itself
        headers.append(("x-forwarded-host", Template((RequestHeader(":authority"),))))
    return HeaderEdits(set=tuple(headers), remove=("proxy",))  # CGI would make it HTTP_PROXY


@lru_cache(maxsize=256)  # most routes have the same edits, and share the result
def _with_defaults(own: Edits, port: int, by_policy: frozenset[str]) -> Edits:
    """Puts nginx's default headers before the route's own edits, unless a policy sets them."""
    return Edits(_defaults(port, not own.host).not_setting(by_policy)).then(own)


def _with_secure_cookie(action: Forward) -> Forward:
    """Over TLS, nginx always marks the affinity cookie Secure."""
    key, *_ = action.forwarding.hash_keys
    if key.new_cookie is None or _SECURE in key.new_cookie.attributes:
        return action
    cookie = replace(key.new_cookie, attributes=(*key.new_cookie.attributes, _SECURE))
    keys = (replace(key, new_cookie=cookie), *action.forwarding.hash_keys[1:])
    return replace(action, forwarding=replace(action.forwarding, hash_keys=keys))


def _with_headers(route: Route, port: int, is_secure: bool) -> Route:
    if not isinstance(action := route.action, Forward):
        return route
    if CLAIMS_TLS in route.match.headers:
        port, is_secure = 443, True
    by_policy = route.traffic.request_headers.names if route.traffic else frozenset()
    if is_secure and action.forwarding.hash_keys:
        action = _with_secure_cookie(action)
    return replace(route, action=action, edits=_with_defaults(route.edits, port, by_policy))


def with_forwarded_headers(world: World, placement: Placement) -> Placement:
    gateway_port, routes = placement.listener.gateway_port, placement.routes
    ports = ingress_ports_of(world)
    assert isinstance(routes, tuple)
    assert isinstance(ports, IngressPorts)
    port = gateway_port.port + port_offset_of(world, gateway_port.gateway)
    edited = (_with_headers(route, port, gateway_port == ports.https) for route in routes)
    return placement._replace(routes=tuple(edited))


_METHODS = ("GET", "PUT", "POST", "DELETE", "PATCH", "OPTIONS")
_HEADERS = (
    *("DNT", "Keep-Alive", "User-Agent", "X-Requested-With", "If-Modified-Since"),
    *("Cache-Control", "Content-Type", "Range", "Authorization"),
)
_MAX_AGE_SECONDS = 1_728_000


def cors_of(annotations: Annotations) -> Cors | None:
    if not annotations.get(nginx.ENABLE_CORS):
        return None
    # An invalid list must allow no origin, although an absent one allows all.
    default_origins = () if annotations.has(nginx.CORS_ALLOW_ORIGIN) else ("*",)
    origins: tuple[str, ...] = annotations.get(nginx.CORS_ALLOW_ORIGIN) or default_origins
    credentials = annotations.get(nginx.CORS_ALLOW_CREDENTIALS)
    if credentials is None:
        credentials = not annotations.has(nginx.CORS_ALLOW_CREDENTIALS)
    max_age = annotations.get(nginx.CORS_MAX_AGE)
    allows_all = "*" in origins
    return Cors(
        ("*",) if allows_all else tuple(origin for origin in origins if "*" not in origin),
        annotations.get(nginx.CORS_ALLOW_METHODS) or _METHODS,
        annotations.get(nginx.CORS_ALLOW_HEADERS) or _HEADERS,
        annotations.get(nginx.CORS_EXPOSE_HEADERS) or (),
        # nginx answers `*`, with which browsers send no credentials. Envoy names the origin.
        credentials and not allows_all,
        _MAX_AGE_SECONDS if max_age is None else max_age,
        origin_regexes=tuple(_wildcard_regex(origin) for origin in origins if "*." in origin),
    )


def _wildcard_regex(origin: str) -> str:
    return "(?i)" + re.escape(origin).replace(r"\*", "[-a-z0-9]+")
