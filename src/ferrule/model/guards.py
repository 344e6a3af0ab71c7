"""Guards: what a request must pass before its route's action.

Times are in milliseconds, and header names are in lower case.

To add a guard, subclass `_Guard`, mark the class `@final` and add it to `Guard`. mypy then names
each property that it has not declared, and each `match` that does not handle it.
"""

from abc import abstractmethod
from collections.abc import Iterable
from enum import Enum
from typing import Literal, NamedTuple, final

from ferrule.core.ref import Ref
from ferrule.model.base import Value
from ferrule.model.certificates import AltName
from ferrule.model.edits import NO_EDITS, HeaderEdits, Text
from ferrule.model.hops import Hop
from ferrule.model.patterns import Pattern
from ferrule.model.rate_limits import Descriptor, Entry, Limiter, LocalLimit, PerClaim

# These carry a client's credentials, so an auth server must get them as they were sent.
CREDENTIAL_HEADERS = ("authorization", "cookie")
_MESSAGE_HEADERS = ("host", "content-length", "content-type")


class Credential(Value, frozen=True):
    """Secret text, which no log, message or `render` may print."""

    text: str

    def __repr__(self) -> str:
        return "Credential(...)"


class ExceptPath(Value, frozen=True):
    value: str
    is_prefix: bool  # a prefix matches whole path segments


class Purpose(Enum):
    AUTHENTICATION = "authentication"
    ADDRESS = "address"  # it admits clients by their IP address
    AUTHORIZATION = "authorization"  # it restricts some paths or methods to certain clients
    RATE_LIMIT = "rate limit"
    BROKEN = "broken"  # it could not be built, and admits nobody


class HeaderUse(NamedTuple):
    """What a guard does with request headers. The backend trusts those that it sets."""

    sets: tuple[str, ...] = ()  # a client's own values are removed before any guard runs
    replaces: tuple[str, ...] = ()  # the backend gets the guard's value, never the client's
    consumes: tuple[str, ...] = ()  # removed once all guards have run
    verifies: tuple[str, ...] = ()  # a request passes only if the client's value is valid
    reads: tuple[str, ...] = ()  # must reach the guard as the client sent them
    sets_matching: tuple[Pattern, ...] = ()  # like `sets`, for names that match a pattern
    reads_matching: tuple[Pattern, ...] = ()  # like `reads`, for names that match a pattern


class GuardSource(Value, frozen=True, order=True):
    """A policy on one of its targets, for one gateway."""

    policy: Ref
    target: Ref
    section: str
    gateway: Ref


class _Guard(Value, frozen=True, kw_only=True):
    decided_by: Ref | None = None  # the object that configured it. `None`: the route itself
    except_paths: tuple[ExceptPath, ...] = ()  # these skip the guard, unless they are ambiguous
    # Identity headers that other routes to the same backend set. This route removes them too.
    also_removes: tuple[str, ...] = ()
    # Of the consecutive alternatives that one object configured, a request must pass any one.
    is_alternative: bool = False
    # Set if its settings are blank: which of a policy's guards has them. See `policies/stubs.py`.
    stub_of: tuple[GuardSource, int] | None = None

    @property
    @abstractmethod
    def purpose(self) -> Purpose: ...

    @property
    @abstractmethod
    def headers(self) -> HeaderUse: ...

    @property
    @abstractmethod
    def hops(self) -> tuple[Hop, ...]:
        """The connections to the servers that it calls."""

    @property
    @abstractmethod
    def fail_open(self) -> bool:
        """Whether it lets requests through while its server fails."""

    @property
    def kind(self) -> str:
        """Its name in the access log. `diff` compares guards of the same kind."""
        return type(self).__name__

    @property
    def identity_headers(self) -> tuple[str, ...]:
        return self.headers.sets


class Network(Value, frozen=True):
    address: str
    prefix_length: int
    of_peer: bool = False  # match the connection's address, and not that of X-Forwarded-For

    def __str__(self) -> str:
        return f"{self.address}/{self.prefix_length}"


@final
class IpFilter(_Guard, frozen=True):
    allow: tuple[Network, ...] = ()  # empty: every address
    deny: tuple[Network, ...] = ()  # wins over `allow`

    kind = "Addresses"
    purpose = Purpose.ADDRESS
    headers = HeaderUse()
    hops = ()
    fail_open = False


@final
class ClientCertificate(_Guard, frozen=True):
    """Requires a certificate that the listener has verified. Only `satisfy: Any` needs a guard."""

    purpose = Purpose.AUTHENTICATION
    headers = HeaderUse()
    hops = ()
    fail_open = False


@final
class BasicAuth(_Guard, frozen=True):
    users: Credential  # lines of name:hash
    realm: str = ""
    user_header: str | None = None
    namespace: str = ""  # the tenant that the time spent on hashing is charged to

    purpose = Purpose.AUTHENTICATION
    hops = ()
    fail_open = False

    @property
    def headers(self) -> HeaderUse:
        return HeaderUse(sets=(self.user_header,) if self.user_header else ())


@final
class ApiKey(_Guard, frozen=True):
    keys: tuple[tuple[str, Credential], ...]  # (client's name, key)
    header: str
    client_header: str | None = None

    purpose = Purpose.AUTHENTICATION
    hops = ()
    fail_open = False

    @property
    def headers(self) -> HeaderUse:
        key, client = (self.header,), (self.client_header,) if self.client_header else ()
        return HeaderUse(sets=client, consumes=key, verifies=key, reads=key)


class RemoteKeys(Value, frozen=True):
    hop: Hop
    url: str
    timeout: int = 5000
    cache_duration: int = 30_000  # the longest time for which a new key may be refused


class TokenPlace(Value, frozen=True):
    kind: Literal["header", "cookie", "query"]
    name: str


class JwtProvider(Value, frozen=True):
    issuer: str  # empty: any issuer
    audiences: tuple[str, ...]  # empty: any audience
    keys: Credential | RemoteKeys  # a JWKS may hold symmetric keys
    claim_headers: tuple[tuple[str, str], ...] = ()  # (claim, header)
    required_claims: tuple[tuple[str, tuple[str, ...]], ...] = ()  # (claim, allowed values)
    token_from: tuple[TokenPlace, ...] = ()  # if set, the token is copied to the guard's `header`
    # In a login's guard, it verifies the bearer tokens of clients that have no session.
    replaces_login: bool = False


class HasClaim(Value, frozen=True):
    name: str
    values: tuple[str, ...]  # the claim is one of these, or lists one


class ClaimReport(Value, frozen=True):
    """Asks a JWT guard to tell a later guard which of these claims the token has."""

    header: str  # gets `;INDEX=allowed` or `;INDEX=denied` for each claim
    claims: tuple[HasClaim, ...]


@final
class Jwt(_Guard, frozen=True):
    """Accepts a token from any one of its providers."""

    providers: tuple[JwtProvider, ...]
    header: str = "authorization"  # Authorization holds "Bearer TOKEN", any other only the token
    forward_token: bool = True
    checks_expiry: bool = True  # false for an OIDC ID token, which lasts as long as its session
    report: ClaimReport | None = None

    purpose = Purpose.AUTHENTICATION
    fail_open = False

    @property
    def headers(self) -> HeaderUse:
        claims = tuple(name for provider in self.providers for _, name in provider.claim_headers)
        claims += (self.report.header,) if self.report else ()
        return HeaderUse(
            sets=claims,
            consumes=() if self.forward_token else (self.header,),
            reads=tuple(place.name for place in self.token_places if place.kind == "header"),
        )

    @property
    def token_places(self) -> tuple[TokenPlace, ...]:
        """The first of these that has a token decides, whichever provider lists it."""
        return tuple(dict.fromkeys(place for each in self.providers for place in each.token_from))

    @property
    def hops(self) -> tuple[Hop, ...]:
        sources = (provider.keys for provider in self.providers)
        return tuple(keys.hop for keys in sources if isinstance(keys, RemoteKeys))


@final
class Oidc(_Guard, frozen=True):
    """Signs browsers in, and keeps their session in cookies."""

    issuer: str
    client_id: str
    client_secret: Credential
    authorization_url: str
    token_url: str
    token_hop: Hop
    end_session_url: str | None
    scopes: tuple[str, ...]
    redirect_path: str
    logout_path: str
    cookie_prefix: str
    secret_in_body: bool = False  # false: the token endpoint gets it as basic auth
    forward_access_token: bool = False
    id_token_header: str | None = None  # where a later guard finds the ID token
    takes_bearer_tokens: bool = False  # they pass, and go in `id_token_header` to be verified
    cookie_domain: str | None = None  # `None`: a session holds only on the host where it began

    purpose = Purpose.AUTHENTICATION
    fail_open = False

    @property
    def headers(self) -> HeaderUse:
        return HeaderUse(replaces=("authorization",) if self.forward_access_token else ())

    @property
    def hops(self) -> tuple[Hop, ...]:
        return (self.token_hop,)


class RequestPart(Enum):
    METHOD = "method"
    SCHEME = "scheme"
    HOST = "host"  # with its port, if the client gave one
    URI = "uri"  # the path and the query
    ESCAPED_URI = "escaped_uri"
    ESCAPED_URL = "escaped_url"


class _ExternalAuth(_Guard, frozen=True):
    hop: Hop
    headers_to_auth: tuple[str, ...] = ()  # empty: all, but for `HttpAuth` only Envoy's minimum
    headers_to_backend: tuple[str, ...] = ()
    max_body_bytes: int = 0  # 0: the body is not sent
    partial_body: bool = False  # a longer body is truncated instead of refused
    edits_before: HeaderEdits = NO_EDITS  # applied to the request before the server is called
    context: tuple[tuple[str, str], ...] = ()  # sent as gRPC context extensions, or as headers
    timeout: int = 5000
    fail_open: bool = False

    kind = "ExternalAuth"
    purpose = Purpose.AUTHENTICATION

    @property
    def headers(self) -> HeaderUse:
        sent = (*CREDENTIAL_HEADERS, *self.headers_to_auth)
        copied = [name for name in self.headers_to_backend if name not in _MESSAGE_HEADERS]
        return HeaderUse(
            sets=tuple(name for name in copied if name not in sent),
            replaces=tuple(name for name in copied if name in sent),
            reads=self.headers_to_auth,
        )

    @property
    def hops(self) -> tuple[Hop, ...]:
        return (self.hop,)


@final
class GrpcAuth(_ExternalAuth, frozen=True):
    """Envoy's ext_authz protocol over gRPC."""

    authority: str | None = None  # by default, the server's name
    copies_all: bool = False  # the server may also set headers outside `headers_to_backend`
    body_as_bytes: bool = False
    sends_certificate: bool = False  # sends the client's certificate to the server


@final
class HttpAuth(_ExternalAuth, frozen=True):
    """Envoy's ext_authz protocol over HTTP, which keeps the request's method, path and host."""

    path_prefix: str = ""
    more_to_auth: tuple[Pattern, ...] = ()  # header names that are matched by a pattern
    more_to_backend: tuple[Pattern, ...] = ()
    copies_all: bool = False  # the backend gets every header of the server's response
    drops_hop_by_hop: bool = False  # do not copy headers that the response's Connection names

    @property
    def headers(self) -> HeaderUse:
        named = super().headers
        return named._replace(sets_matching=self.more_to_backend, reads_matching=self.more_to_auth)


@final
class ForwardAuth(_ExternalAuth, frozen=True):
    """The protocol of nginx and Traefik, which call a fixed URL."""

    path: str = "/"  # with the query
    method: str = "GET"
    authority: str | None = None  # by default, the server's name
    sign_in_url: tuple[str | RequestPart, ...] = ()  # where a 401 redirects the client
    # Set on the call, from the client's request. `:path` replaces the URL's, and "" removes one.
    call_headers: tuple[tuple[str, Text], ...] = ()
    # Set on the server's answer before any is copied. A `RequestHeader` here is one of the answer.
    answer_headers: tuple[tuple[str, Text], ...] = ()
    headers_to_client: tuple[str, ...] = ()  # beside Set-Cookie


class IsUser(Value, frozen=True):
    values: tuple[str, ...]


class IsApiClient(Value, frozen=True):
    values: tuple[str, ...]


class HasAltName(Value, frozen=True):
    values: tuple[AltName, ...]


Requirement = HasClaim | IsUser | IsApiClient | HasAltName | IpFilter


class AccessRule(Value, frozen=True):
    paths: tuple[Pattern, ...]  # exact paths and prefixes. Empty: all
    methods: tuple[str, ...]  # empty: all
    requirements: tuple[Requirement, ...]
    needs_all: bool = True  # false: any one requirement is enough


@final
class Rules(_Guard, frozen=True):
    """Checks the identities that the earlier guards of the same policy have verified."""

    access_rules: tuple[AccessRule, ...]  # a request must meet every rule that it matches

    purpose = Purpose.AUTHORIZATION
    headers = HeaderUse()
    hops = ()
    fail_open = False

    @property
    def claims(self) -> tuple[HasClaim, ...]:
        required = (need for rule in self.access_rules for need in rule.requirements)
        return tuple(dict.fromkeys(need for need in required if isinstance(need, HasClaim)))


class Check(Enum):
    """What a guard checks. `diff` lets guards that check the same thing replace each other."""

    ADDRESS = "address"
    CREDENTIALS = "credentials"


@final
class BrokenGuard(_Guard, frozen=True):
    """On a closed route, a placeholder for guards that were configured but could not be built."""

    headers_to_backend: tuple[str, ...] = ()
    checks: tuple[Check, ...] | None = None  # unknown for an invalid object

    purpose = Purpose.BROKEN
    hops = ()
    fail_open = False

    @property
    def headers(self) -> HeaderUse:
        return HeaderUse(sets=self.headers_to_backend)


class _RateLimit(_Guard, frozen=True):
    purpose = Purpose.RATE_LIMIT
    headers = HeaderUse()

    @property
    @abstractmethod
    def entries(self) -> list[Entry]:
        """What it counts requests by."""


@final
class LocalRateLimit(_RateLimit, frozen=True):
    """Counted separately in each proxy. Equal guards share their counts across routes."""

    name: str  # tells apart guards that are otherwise equal
    limits: tuple[LocalLimit, ...]
    status: int = 429
    refusal_headers: tuple[tuple[str, str], ...] = ()
    except_networks: tuple[Network, ...] = ()

    hops = ()
    fail_open = False

    @property
    def entries(self) -> list[Entry]:
        return [entry for limit in self.limits for entry in limit.per]


@final
class GlobalRateLimit(_RateLimit, frozen=True):
    limiter: Limiter
    descriptors: tuple[Descriptor, ...]

    @property
    def entries(self) -> list[Entry]:
        return [entry for descriptor in self.descriptors for entry in descriptor.entries]

    @property
    def fail_open(self) -> bool:
        return self.limiter.fail_open

    @property
    def hops(self) -> tuple[Hop, ...]:
        return (self.limiter.hop,)


def claim_path(claim: str) -> list[str]:
    """Dots separate nested claims, unless the name is a URL."""
    return [claim] if "://" in claim else claim.split(".")


ExternalAuth = GrpcAuth | HttpAuth | ForwardAuth
RateLimit = LocalRateLimit | GlobalRateLimit
Method = IpFilter | ClientCertificate | BasicAuth | ApiKey | Jwt | Oidc | ExternalAuth
Guard = Method | Rules | RateLimit | BrokenGuard


def choices(guards: Iterable[Guard]) -> list[list[Guard]]:
    """Groups the alternatives. A request must pass one guard of each group."""
    groups: list[list[Guard]] = []
    for guard in guards:
        if groups and are_alternatives(groups[-1][-1], guard):
            groups[-1].append(guard)
        else:
            groups.append([guard])
    return groups


def are_alternatives(one: Guard, other: Guard) -> bool:
    return one.is_alternative and other.is_alternative and one.decided_by == other.decided_by


def has_stubs(guards: Iterable[Guard]) -> bool:
    return any(guard.stub_of for guard in guards)


def authenticates(guard: Guard) -> bool:
    return guard.purpose is Purpose.AUTHENTICATION


def controls_access(guard: Guard) -> bool:
    return guard.purpose is not Purpose.RATE_LIMIT


def counted_by(guard: Guard) -> list[Entry]:
    return guard.entries if isinstance(guard, _RateLimit) else []


def counted_claims(guards: Iterable[Guard]) -> list[str]:
    """The claims by which these guards' limits count."""
    entries = (entry for guard in guards for entry in counted_by(guard))
    return sorted({entry.claim for entry in entries if isinstance(entry, PerClaim)})
