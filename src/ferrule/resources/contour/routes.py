"""The routes of an HTTPProxy, and the services to which they lead."""

from typing import Annotated, Literal

from msgspec import Meta

from ferrule.resources.base import Spec
from ferrule.resources.contour.common import (
    Count,
    Filled,
    HeaderValue,
    LoadBalancerPolicy,
    MatchCondition,
    TimeoutPolicy,
    UpstreamValidation,
)
from ferrule.resources.contour.guards import (
    AuthorizationPolicy,
    JwtVerificationPolicy,
    SharedPolicies,
)
from ferrule.resources.strings import DomainName, Port

RedirectCode = Literal[301, 302, 303, 307, 308]
RetryOn = Literal[
    "5xx",
    "gateway-error",
    "reset",
    "reset-before-request",
    "connect-failure",
    "envoy-ratelimited",
    "retriable-4xx",
    "refused-stream",
    "retriable-status-codes",
    "retriable-headers",
    "http3-post-connect-failure",
    "cancelled",
    "deadline-exceeded",
    "internal",
    "resource-exhausted",
    "unavailable",
]
_CookieText = Annotated[str, Meta(min_length=1, max_length=4096)]


class HeadersPolicy(Spec, frozen=True):
    """Edits of headers."""

    set: tuple[HeaderValue, ...] = ()
    """Replaces any value that these headers have."""
    remove: tuple[str, ...] = ()
    """Removes these headers."""


class CookiePath(Spec, frozen=True):
    value: _CookieText


class CookieDomain(Spec, frozen=True):
    value: DomainName


class CookieRewritePolicy(Spec, frozen=True):
    name: _CookieText
    path_rewrite: CookiePath | None = None
    domain_rewrite: CookieDomain | None = None
    secure: bool | None = None
    same_site: Literal["Strict", "Lax", "None"] | None = None


class SlowStartPolicy(Spec, frozen=True):
    window: str
    aggression: str = "1.0"
    min_weight_percent: Annotated[int, Meta(ge=0, le=100)] = 10


class ProxyService(Spec, frozen=True):
    name: str
    port: Port
    health_port: Port | None = None
    protocol: Literal["h2", "h2c", "tls"] | None = None
    weight: Count = 0
    validation: UpstreamValidation | None = None
    mirror: bool = False
    slow_start_policy: SlowStartPolicy | None = None
    request_headers_policy: HeadersPolicy | None = None
    response_headers_policy: HeadersPolicy | None = None
    cookie_rewrite_policies: tuple[CookieRewritePolicy, ...] = ()


class HealthCheckPolicy(Spec, frozen=True, kw_only=True):
    interval_seconds: Count = 0
    timeout_seconds: Count = 0
    unhealthy_threshold_count: Count = 0
    healthy_threshold_count: Count = 0


class StatusRange(Spec, frozen=True):
    start: Annotated[int, Meta(ge=100, le=599)]
    end: Annotated[int, Meta(ge=101, le=600)]


class HttpHealthCheckPolicy(HealthCheckPolicy, frozen=True):
    path: str
    host: str = ""
    expected_statuses: tuple[StatusRange, ...] = ()


class RetryPolicy(Spec, frozen=True):
    count: Annotated[int, Meta(ge=-1)] = 1
    per_try_timeout: str = ""
    retry_on: tuple[RetryOn, ...] = ()
    retriable_status_codes: tuple[Count, ...] = ()


class ReplacePrefix(Spec, frozen=True):
    replacement: Filled
    prefix: Filled = ""


class PathRewritePolicy(Spec, frozen=True):
    replace_prefix: tuple[ReplacePrefix, ...] = ()


class RequestRedirectPolicy(Spec, frozen=True):
    scheme: Literal["http", "https"] | None = None
    hostname: DomainName | None = None
    port: Port | None = None
    status_code: RedirectCode = 302
    path: str | None = None
    prefix: str | None = None


class DirectResponsePolicy(Spec, frozen=True):
    status_code: Annotated[int, Meta(ge=200, le=599)]
    body: str = ""


class InternalRedirectPolicy(Spec, frozen=True):
    max_internal_redirects: Count = 0
    redirect_response_codes: tuple[RedirectCode, ...] = ()
    allow_cross_scheme_redirect: Literal["Always", "Never", "SafeOnly"] = "Never"
    deny_repeated_route_redirect: bool = False


class ProxyRoute(SharedPolicies, frozen=True):
    conditions: tuple[MatchCondition, ...] = ()
    services: tuple[ProxyService, ...] = ()
    request_redirect_policy: RequestRedirectPolicy | None = None
    direct_response_policy: DirectResponsePolicy | None = None
    internal_redirect_policy: InternalRedirectPolicy | None = None
    enable_websockets: bool = False
    permit_insecure: bool = False
    auth_policy: AuthorizationPolicy | None = None
    jwt_verification_policy: JwtVerificationPolicy = JwtVerificationPolicy()
    timeout_policy: TimeoutPolicy = TimeoutPolicy()
    retry_policy: RetryPolicy | None = None
    health_check_policy: HttpHealthCheckPolicy | None = None
    load_balancer_policy: LoadBalancerPolicy = LoadBalancerPolicy()
    path_rewrite_policy: PathRewritePolicy = PathRewritePolicy()
    request_headers_policy: HeadersPolicy | None = None
    response_headers_policy: HeadersPolicy | None = None
    cookie_rewrite_policies: tuple[CookieRewritePolicy, ...] = ()

    def __post_init__(self) -> None:
        """Checks nothing, but lets the event loop run between the routes of a large object.

        msgspec holds the GIL until it calls Python code, and one object has room for 500,000
        empty routes, which take over 100 ms to decode.
        """
