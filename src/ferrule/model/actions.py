"""What a route does with a request that has passed its guards. Times are in milliseconds."""

from enum import Enum
from typing import Protocol

from ferrule.core.causes import Cause
from ferrule.model.base import Value
from ferrule.model.edits import UNEDITED, Edits
from ferrule.model.hops import Hop, Refused

MILLION = 1_000_000  # shares of traffic are counted in millionths
MAX_ATTEMPTS = 100
MAX_RESPONSE_BYTES = 4096


class ReplacePath(Value, frozen=True):
    value: str
    prefix_only: bool  # replace only the matched prefix


class RewritePath(Value, frozen=True):
    """Replaces what an RE2 regex finds in the path. The query is kept."""

    regex: str
    replacement: tuple[str | int, ...]  # literal text, and the numbers (0 to 9) of capture groups
    keeps_segments: bool = False  # it only moves whole segments, so it cannot create a dot segment


class Backend(Value, frozen=True):
    hop: Hop | Refused
    weight: int = 1
    edits: Edits = UNEDITED


class Mirror(Value, frozen=True):
    hop: Hop
    share: int = MILLION
    share_before: int = 0  # the share of matching requests that a split's earlier routes take
    host: str | None = None  # replaces the Host header of the copies


class RetryOn(Enum):
    """When to retry.

    The values are Envoy's `retry_on` conditions, which Contour's users also write.
    """

    CONNECT = "connect-failure"
    RESET = "reset"
    RESET_BEFORE_REQUEST = "reset-before-request"
    REFUSED_STREAM = "refused-stream"
    LISTED_STATUS = "retriable-status-codes"
    ANY_5XX = "5xx"
    GATEWAY_ERROR = "gateway-error"
    CONFLICT = "retriable-4xx"
    RATE_LIMITED = "envoy-ratelimited"
    GRPC_CANCELLED = "cancelled"
    GRPC_DEADLINE = "deadline-exceeded"
    GRPC_INTERNAL = "internal"
    GRPC_EXHAUSTED = "resource-exhausted"
    GRPC_UNAVAILABLE = "unavailable"


class Retry(Value, frozen=True):
    attempts: int
    statuses: tuple[int, ...] = ()
    backoff: int | None = None
    on: tuple[RetryOn, ...] = (
        RetryOn.CONNECT,
        RetryOn.RESET,
        RetryOn.REFUSED_STREAM,
        RetryOn.LISTED_STATUS,
    )
    repeats_safe_methods: bool = False  # GET, HEAD and OPTIONS are also retried after a reset

    def __post_init__(self) -> None:
        if self.attempts > MAX_ATTEMPTS:
            raise ValueError(f"The number of retries may be {MAX_ATTEMPTS} at most.")


NOT_TAKEN = (RetryOn.CONNECT, RetryOn.REFUSED_STREAM, RetryOn.RESET_BEFORE_REQUEST)
# The retry goes to another endpoint, so it has no reason to wait.
DEFAULT_RETRY = Retry(2, backoff=1, on=NOT_TAKEN)
NO_RETRIES = Retry(0)


class HashSource(Enum):
    HEADER = "header"
    QUERY = "query"
    COOKIE = "cookie"
    CLIENT_ADDRESS = "client address"


class NewCookie(Value, frozen=True):
    """An affinity cookie that the proxy sets if the client sends none. It is always HttpOnly."""

    lifetime: int = 0  # 0 makes a session cookie
    path: str = "/"
    attributes: tuple[tuple[str, str], ...] = ()  # such as ("SameSite", "Lax") or ("Secure", "")


class HashKey(Value, frozen=True):
    """The part of a request that picks the endpoint, in a pool that balances by hash."""

    source: HashSource
    name: str = ""
    terminal: bool = False  # if the request has it, later keys are not hashed
    new_cookie: NewCookie | None = None


class Session(Value, frozen=True):
    """Session persistence: keeps a client on the endpoint that first answered it."""

    name: str
    in_header: bool = False  # or else in a cookie
    lifetime: int | None = None
    path: str = "/"  # the cookie's Path attribute


class FollowRedirects(Value, frozen=True):
    """The proxy follows a backend's redirects within the host, in the client's place."""

    statuses: tuple[int, ...]
    limit: int  # of redirects in a row


class ForwardingPolicy(Value, frozen=True):
    timeout: int = 0  # 0 disables a timeout
    attempt_timeout: int = 0
    retry: Retry | None = None  # `None` stands for DEFAULT_RETRY, which NO_RETRIES turns off
    session: Session | None = None
    mirrors: tuple[Mirror, ...] = ()
    refusal_status: int = 500  # answers the requests that a refused backend would have got
    idle_timeout: int | None = None  # how long no byte may pass in either direction
    max_body_bytes: int = 0  # a longer request gets 413, unless this is 0
    hash_keys: tuple[HashKey, ...] = ()
    upgrades: tuple[str, ...] | None = None  # the only protocols allowed, if not the usual ones
    redirects: FollowRedirects | None = None
    # Which of `timeout`, `upgrades` and `max_body_bytes` the route set itself, since their values
    # cannot show that. A policy overrides an API's defaults, but not what a route sets.
    stated: tuple[str, ...] = ()


DEFAULT_FORWARDING = ForwardingPolicy()


class Forward(Value, frozen=True):
    backends: tuple[Backend, ...]
    path: ReplacePath | RewritePath | None = None
    forwarding: ForwardingPolicy = DEFAULT_FORWARDING


class Redirect(Value, frozen=True):
    status: int
    scheme: str | None = None
    host: str | None = None
    port: int | None = None
    path: ReplacePath | RewritePath | None = None
    keeps_query: bool = True
    infers_port: bool = True  # use the scheme's or the listener's port, not the one in `Host`


class Respond(Value, frozen=True):
    status: int
    body: str = ""  # of MAX_RESPONSE_BYTES at most


class Error(Protocol):
    """A refused hop, or a problem in an object's status."""

    @property
    def reason(self) -> str: ...
    @property
    def cause(self) -> Cause: ...
    @property
    def message(self) -> str: ...


class Closed(Value, frozen=True):
    """Answers with an error, so that the requests cannot fall through to a less guarded route."""

    reason: str
    cause: Cause
    status: int = 500
    messages: tuple[str, ...] = ()  # what to fix. They are for `explain`, and never sent to clients
    # If a quota made the match wider than the object's own, the starts of the object's paths.
    widened_from: frozenset[str] = frozenset()

    @classmethod
    def by(cls, *errors: Error, status: int = 500) -> "Closed":
        messages = tuple(dict.fromkeys(error.message for error in errors))
        return cls(errors[0].reason, errors[0].cause, status, messages)


Action = Forward | Redirect | Respond | Closed


def hops_of(backends: tuple[Backend, ...]) -> list[Hop]:
    return [backend.hop for backend in backends if isinstance(backend.hop, Hop)]
