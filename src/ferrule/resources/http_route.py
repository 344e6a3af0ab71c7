"""HTTPRoute."""

import re
from collections.abc import Hashable, Iterator, Set
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from msgspec import Meta, convert

from ferrule.resources.base import Metadata, Partial, Spec, require, require_unique_names, share
from ferrule.resources.filters import Filters, Method, require_compatible
from ferrule.resources.references import ParentRef
from ferrule.resources.routes import GatewayRoute, Hostnames, RouteSpec, WeightedBackend
from ferrule.resources.strings import (
    URL_PATH,
    Duration,
    HeaderName,
    Hostname,
    RouteHeaderValue,
    SectionName,
    milliseconds,
)

Match = TypeVar("Match")

_URL_PATH = re.compile(URL_PATH)
_AMBIGUOUS_PATH = re.compile(r"//|/\.\.?(?:/|\Z)|%2[fF]")


class PathMatch(Spec, frozen=True):
    type: Literal["Exact", "PathPrefix", "RegularExpression"] = "PathPrefix"
    value: Annotated[str, Meta(max_length=1024)] = "/"

    def __post_init__(self) -> None:
        if self.type != "RegularExpression":
            require(self.value.startswith("/"), "a path must start with /")
            require(_URL_PATH.fullmatch(self.value), "a path must be percent-encoded")
            require(not _AMBIGUOUS_PATH.search(self.value), "a path cannot hold //, ., .. or %2F")


class HeaderMatch(Spec, frozen=True):
    name: HeaderName
    value: RouteHeaderValue
    type: Literal["Exact", "RegularExpression"] = "Exact"


class QueryParamMatch(Spec, frozen=True):
    name: HeaderName
    value: Annotated[str, Meta(min_length=1, max_length=1024)]
    type: Literal["Exact", "RegularExpression"] = "Exact"


class RouteMatch(Spec, frozen=True):
    path: PathMatch = PathMatch()
    method: Method | None = None
    headers: Annotated[tuple[HeaderMatch, ...], Meta(max_length=16)] = ()
    query_params: Annotated[tuple[QueryParamMatch, ...], Meta(max_length=16)] = ()

    def __post_init__(self) -> None:
        require_unique_names(self.headers, "header")
        require_unique_names(self.query_params, "query parameter")


class RouteBackend(WeightedBackend, frozen=True, kw_only=True):
    filters: Filters = ()

    def __post_init__(self) -> None:
        WeightedBackend.__post_init__(self)
        require_compatible(self.filters)


class Timeouts(Spec, frozen=True):
    request: Duration | None = None
    backend_request: Duration | None = None

    def __post_init__(self) -> None:
        if self.request and self.backend_request and (total := milliseconds(self.request)):
            require(milliseconds(self.backend_request) <= total, "`backendRequest` is too long")


class Retry(Spec, frozen=True):
    codes: tuple[Annotated[int, Meta(ge=400, le=599)], ...] = ()
    attempts: Annotated[int, Meta(ge=0)] = 1
    backoff: Duration | None = None


class CookieConfig(Spec, frozen=True):
    lifetime_type: Literal["Permanent", "Session"] = "Session"


class SessionCookie(CookieConfig, frozen=True):
    name: HeaderName | None = None
    path: Annotated[str, Meta(max_length=1024)] = "/"


class SessionHeader(Spec, frozen=True):
    name: HeaderName


class SessionPersistence(Spec, frozen=True):
    type: Literal["Cookie", "Header"] = "Cookie"
    absolute_timeout: Duration | None = None
    cookie: SessionCookie | None = None
    header: SessionHeader | None = None
    # Before v1.7, these two stood in place of `cookie` and `header`.
    session_name: Annotated[str, Meta(max_length=128)] | None = None
    cookie_config: CookieConfig | None = None

    def __post_init__(self) -> None:
        require(
            not ((self.cookie or self.header) and (self.session_name or self.cookie_config)),
            "`cookie` and `header` replace `sessionName` and `cookieConfig`",
        )
        require(not self.header or self.type == "Header", "`header` needs type Header")
        if cookie := self.cookie or self.cookie_config:
            require(self.type == "Cookie", "a cookie's settings need type Cookie")
            if cookie.lifetime_type == "Permanent":
                require(self.absolute_timeout, "a Permanent cookie needs `absoluteTimeout`")

    @property
    def name(self) -> str | None:
        carrier = self.cookie or self.header
        return carrier.name if carrier else self.session_name


Matches = Annotated[tuple[RouteMatch, ...], Meta(max_length=64)]

_EVERY_REQUEST = (RouteMatch(),)


class BaseRule(Spec, frozen=True, kw_only=True):
    """What the rules of HTTPRoute and GRPCRoute have in common."""

    name: SectionName | None = None
    filters: Filters = ()
    backend_refs: Annotated[tuple[RouteBackend, ...], Meta(max_length=16)] = ()
    session_persistence: SessionPersistence | None = None

    @property
    def all_filters(self) -> Filters:
        return sum((backend.filters for backend in self.backend_refs), self.filters)


class RouteRule(BaseRule, frozen=True):
    matches: Matches = _EVERY_REQUEST
    timeouts: Timeouts | None = None
    retry: Retry | None = None

    def __post_init__(self) -> None:
        share(self, "matches", "backend_refs")
        if not (filters := self.all_filters):
            return
        require_compatible(self.filters)
        if self.backend_refs:
            redirects = any(filter_.request_redirect for filter_ in self.filters)
            require(not redirects, "a rule that redirects takes no `backendRefs`")
        if any(filter_.replaces_prefix for filter_ in filters):
            require(
                [match.path.type for match in self.matches] == ["PathPrefix"],
                "ReplacePrefixMatch needs exactly one PathPrefix match",
            )

    def auth_filters(self) -> Iterator[Hashable]:
        """Yields each filter that asks for auth, with its backend, or `None` for the rule's."""
        yield from ((filter_.auth, None) for filter_ in self.filters if filter_.auth)
        for backend in self.backend_refs:
            covered = (backend.seen_from(""), backend.port)
            yield from ((filter_.auth, covered) for filter_ in backend.filters if filter_.auth)

    @property
    def effective_matches(self) -> Matches:
        return self.matches or _EVERY_REQUEST


class HTTPRouteSpec(RouteSpec, frozen=True):
    hostnames: Hostnames = ()
    rules: Annotated[tuple[RouteRule, ...], Meta(min_length=1, max_length=16)] = (RouteRule(),)


class _RuleScope(Partial, Generic[Match], frozen=True):
    matches: tuple[Match, ...] = ()


class RouteScope(Partial, Generic[Match], frozen=True):
    """The traffic that an invalid route selects.

    The sizes are limited, since closing the route costs their product.
    """

    parent_refs: Annotated[tuple[ParentRef, ...], Meta(max_length=64)] = ()
    hostnames: Annotated[tuple[Hostname, ...], Meta(max_length=128)] = ()
    rules: tuple[_RuleScope[Match], ...] = ()

    def __post_init__(self) -> None:
        matches = sum(len(rule.matches) or 1 for rule in self.rules)
        require(matches <= 512, "a route takes 128 matches at most")


class HTTPRoute(GatewayRoute, frozen=True):
    versions = ("v1", "v1beta1", "v1alpha2")

    spec: HTTPRouteSpec

    @classmethod
    def closed(cls, metadata: Metadata, spec: dict[str, Any]) -> Self:
        scope = convert(spec, RouteScope[RouteMatch])
        rules = tuple(RouteRule(matches=rule.matches) for rule in scope.rules) or (RouteRule(),)
        return cls(metadata, HTTPRouteSpec(scope.hostnames, rules, parent_refs=scope.parent_refs))

    def protections(self) -> Set[Hashable]:
        spec = self.spec
        return {
            (guard, parent, hostname, match)
            for rule in spec.rules
            for guard in rule.auth_filters()
            for parent in spec.parent_refs
            for hostname in spec.hostnames or ("*",)
            for match in rule.effective_matches
        }
