"""An HTTP route: the requests that it matches, its guards, and its action."""

from collections.abc import Iterator

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.model.actions import MILLION, Action, Closed, Error, Forward, hops_of
from ferrule.model.base import Value
from ferrule.model.edits import UNEDITED, Edits, HeaderEdits, Text
from ferrule.model.guards import ClientCertificate, GlobalRateLimit, Guard, IpFilter, LocalRateLimit
from ferrule.model.hops import Hop
from ferrule.model.patches import Patches
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Precedence
from ferrule.model.traffic import Traffic


class Match(Value, frozen=True):
    path: Pattern
    method: str | None = None
    headers: tuple[tuple[str, Pattern], ...] = ()
    query: tuple[tuple[str, Pattern], ...] = ()
    share: int = MILLION  # a request draws one random number, and matches if that is below this

    @property
    def takes_everything(self) -> bool:
        return self.path.value == "/" and self in _CATCH_ALLS  # the first test saves a hash


_CATCH_ALLS = {Match(Pattern(compare, "/")) for compare in (Compare.PREFIX, Compare.STARTS)}


class Cors(Value, frozen=True):
    """Within an origin, `*` matches any DNS labels. As a whole list item, it matches anything."""

    origins: tuple[str, ...]
    methods: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    exposed_headers: tuple[str, ...] = ()
    credentials: bool = False
    max_age_seconds: int | None = 5
    origin_regexes: tuple[str, ...] = ()
    private_network: bool = False


class ErrorService(Value, frozen=True):
    """A server whose answer to `GET /` replaces a response with one of these statuses."""

    hop: Hop
    statuses: tuple[int, ...]
    headers: tuple[tuple[str, Text], ...]  # sent beside `X-Code`, which has the status
    replaces_backends: bool = True  # false: it replaces only the proxy's own errors


class Route(Value, frozen=True):
    origin: Ref
    rule: str  # its name, or else its index
    precedence: Precedence
    match: Match
    guards: tuple[Guard, ...]  # in order. A closed route runs none
    action: Action
    edits: Edits = UNEDITED
    cors: Cors | None = None
    within: tuple[Ref, ...] = ()  # the HTTPProxies that include `origin`, the nearest first
    overridden_headers: tuple[str, ...] = ()  # identity headers of the policies that are overridden
    identity_patterns: tuple[Pattern, ...] = ()  # request headers with such names are removed
    # The cookie domains of logins whose sessions browsers send to this route's host.
    cookie_domains: tuple[str, ...] = ()
    # A certificate authority sends HTTP-01 challenges in plaintext and with no credentials.
    is_acme_challenge: bool = False
    # If set, a route for /a does not take //a, because //a as it was sent could match a route with
    # other guards.
    matches_only_as_sent: bool = False
    is_redirect_target: bool = False  # a copy that only an internal redirect can reach
    closed_status: int = 500  # 503 for gRPC, whose clients read that as UNAVAILABLE
    named_policies: tuple[Ref, ...] = ()  # the policies that its ExtensionRef filters name
    traffic: Traffic | None = None
    error_service: ErrorService | None = None  # only if the route forwards
    # The patches of its Envoy routes and its hosts, and the failed patches of its hops.
    patches: Patches = ()

    @property
    def may_add_request_headers(self) -> bool:
        """Whether it may add a header, such as an identity, that only its backend may see."""
        silent = IpFilter | ClientCertificate | LocalRateLimit | GlobalRateLimit
        has_auth = not all(isinstance(guard, silent) for guard in self.guards)
        return has_auth or any(edits.written for edits in self.request_edits())

    @property
    def follows_redirects(self) -> bool:
        return isinstance(self.action, Forward) and self.action.forwarding.redirects is not None

    def request_edits(self) -> Iterator[HeaderEdits]:
        """Those of its policies, its own, and those of each backend."""
        if self.traffic:
            yield self.traffic.request_headers
        yield self.edits.request
        if isinstance(self.action, Forward):
            yield from (backend.edits.request for backend in self.action.backends)

    def closed_by(self, *errors: Error) -> "Route":
        return replace(self, action=Closed.by(*errors, status=self.closed_status))

    def hops(self) -> Iterator[Hop]:
        if not isinstance(self.action, Closed):
            yield from (hop for guard in self.guards for hop in guard.hops)
        if isinstance(self.action, Forward):
            yield from hops_of(self.action.backends)
            yield from (mirror.hop for mirror in self.action.forwarding.mirrors)
            if self.error_service:
                yield self.error_service.hop
