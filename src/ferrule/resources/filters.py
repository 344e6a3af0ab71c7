"""The filters of a route's rule."""

from typing import Annotated, Literal

from msgspec import Meta

from ferrule.resources.auth_methods import ForwardBody
from ferrule.resources.base import (
    Spec,
    require,
    require_union,
    require_unique,
    require_unique_names,
    share,
)
from ferrule.resources.references import BackendRef, LocalRef
from ferrule.resources.strings import (
    DomainName,
    HeaderName,
    Origin,
    Port,
    RouteHeaderValue,
    UrlPath,
)

Method = Literal["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"]
Int32 = Annotated[int, Meta(ge=0, le=2**31 - 1)]
HeaderList = Annotated[tuple[str, ...], Meta(max_length=64)]


class Header(Spec, frozen=True):
    name: HeaderName
    value: RouteHeaderValue

    def __post_init__(self) -> None:
        share(self, "name")


class HeaderModifier(Spec, frozen=True):
    set: Annotated[tuple[Header, ...], Meta(max_length=16)] = ()
    add: Annotated[tuple[Header, ...], Meta(max_length=16)] = ()
    remove: Annotated[tuple[str, ...], Meta(max_length=16)] = ()

    def __post_init__(self) -> None:
        require_unique_names(self.set, "header")
        require_unique_names(self.add, "header")
        require_unique(self.remove, "header")


class PathModifier(Spec, frozen=True):
    type: Literal["ReplaceFullPath", "ReplacePrefixMatch"]
    replace_full_path: Annotated[str, Meta(max_length=1024)] | None = None
    replace_prefix_match: Annotated[str, Meta(max_length=1024)] | None = None

    def __post_init__(self) -> None:
        fields = {"ReplaceFullPath": "replaceFullPath", "ReplacePrefixMatch": "replacePrefixMatch"}
        require_union(self, self.type, fields)


class RequestRedirect(Spec, frozen=True):
    scheme: Literal["http", "https"] | None = None
    hostname: DomainName | None = None
    port: Port | None = None
    path: PathModifier | None = None
    status_code: Literal[301, 302, 303, 307, 308] = 302


class UrlRewrite(Spec, frozen=True):
    hostname: DomainName | None = None
    path: PathModifier | None = None


class Fraction(Spec, frozen=True):
    numerator: Int32
    denominator: Annotated[int, Meta(ge=1, le=2**31 - 1)] = 100

    def __post_init__(self) -> None:
        require(self.numerator <= self.denominator, "`numerator` exceeds `denominator`")


class RequestMirror(Spec, frozen=True):
    backend_ref: BackendRef
    percent: Annotated[int, Meta(ge=0, le=100)] | None = None
    fraction: Fraction | None = None

    def __post_init__(self) -> None:
        require(None in (self.percent, self.fraction), "give `percent` or `fraction`, not both")


class Cors(Spec, frozen=True):
    allow_origins: Annotated[tuple[Origin, ...], Meta(max_length=64)] = ()
    allow_methods: Annotated[tuple[Literal[Method, "*"], ...], Meta(max_length=9)] = ()
    allow_headers: Annotated[tuple[HeaderName, ...], Meta(max_length=64)] = ()
    expose_headers: Annotated[tuple[HeaderName, ...], Meta(max_length=64)] = ()
    allow_credentials: bool = False
    max_age: Annotated[int, Meta(ge=1, le=2**31 - 1)] = 5

    def __post_init__(self) -> None:
        require_unique(self.expose_headers, "header")
        for allowed in (self.allow_origins, self.allow_methods, self.allow_headers):
            require_unique(allowed, "entry")
            require("*" not in allowed or len(allowed) == 1, "* must stand alone in its list")


class GrpcAuth(Spec, frozen=True):
    allowed_headers: HeaderList = ()

    def __post_init__(self) -> None:
        require_unique(self.allowed_headers, "header")


class HttpAuth(Spec, frozen=True):
    path: UrlPath | None = None
    allowed_headers: HeaderList = ()
    allowed_response_headers: HeaderList = ()

    def __post_init__(self) -> None:
        require_unique(self.allowed_headers, "header")
        require_unique(self.allowed_response_headers, "header")


class ExternalAuthFilter(Spec, frozen=True):
    protocol: Literal["HTTP", "GRPC"]
    backend_ref: BackendRef
    grpc: GrpcAuth | None = None
    http: HttpAuth | None = None
    forward_body: ForwardBody = ForwardBody()

    def __post_init__(self) -> None:
        require_union(self, self.protocol, {"GRPC": "grpc", "HTTP": "http"})


FILTER_FIELDS = {
    "RequestHeaderModifier": "requestHeaderModifier",
    "ResponseHeaderModifier": "responseHeaderModifier",
    "RequestMirror": "requestMirror",
    "RequestRedirect": "requestRedirect",
    "URLRewrite": "urlRewrite",
    "CORS": "cors",
    "ExternalAuth": "externalAuth",
    "ExtensionRef": "extensionRef",
}
_REPEATABLE = ("RequestMirror", "ExternalAuth", "ExtensionRef")


class Filter(Spec, frozen=True):
    type: str
    request_header_modifier: HeaderModifier | None = None
    response_header_modifier: HeaderModifier | None = None
    request_mirror: RequestMirror | None = None
    request_redirect: RequestRedirect | None = None
    url_rewrite: UrlRewrite | None = None
    cors: Cors | None = None
    external_auth: ExternalAuthFilter | None = None
    extension_ref: LocalRef | None = None

    def __post_init__(self) -> None:
        if self.type not in FILTER_FIELDS:
            raise ValueError(f"`type` must be one of {', '.join(FILTER_FIELDS)}")
        require_union(self, self.type, FILTER_FIELDS)
        share(self, "type")

    @property
    def auth(self) -> ExternalAuthFilter | LocalRef | None:
        names_auth = self.extension_ref and self.extension_ref.kind == "AuthPolicy"
        return self.extension_ref if names_auth else self.external_auth

    @property
    def replaces_prefix(self) -> bool:
        change = self.request_redirect or self.url_rewrite
        return bool(change and change.path and change.path.type == "ReplacePrefixMatch")


class ListenerFilter(Spec, frozen=True):
    type: Literal["ExternalAuth", "ExtensionRef"]
    external_auth: ExternalAuthFilter | None = None
    extension_ref: LocalRef | None = None

    def __post_init__(self) -> None:
        fields = {"ExternalAuth": "externalAuth", "ExtensionRef": "extensionRef"}
        require_union(self, self.type, fields)


class ListenerFilterLists(Spec, frozen=True):
    requests: Annotated[tuple[ListenerFilter, ...], Meta(max_length=16)] = ()


Filters = Annotated[tuple[Filter, ...], Meta(max_length=16)]


def require_compatible(filters: Filters) -> None:
    if len(filters) < 2:
        return
    types = [filter_.type for filter_ in filters]
    require_unique((member for member in types if member not in _REPEATABLE), "filter")
    require(
        "RequestRedirect" not in types or "URLRewrite" not in types,
        "RequestRedirect and URLRewrite cannot be combined",
    )
