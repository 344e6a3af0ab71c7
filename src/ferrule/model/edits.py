"""Changes to the headers of a request and of its response, and the variables that they can use."""

from collections.abc import Collection
from enum import Enum, auto
from typing import Literal

from ferrule.model.base import Value


class Variable(Enum):
    """The values that a header can be filled in with for each request."""

    CLIENT_ADDRESS = auto()  # with its port
    CLIENT_IP = auto()
    LOCAL_ADDRESS = auto()
    LOCAL_IP = auto()
    LOCAL_PORT = auto()
    SERVER_ADDRESS = auto()
    PROXY_HOSTNAME = auto()
    PROTOCOL = auto()
    PATH = auto()  # without the query
    QUERY = auto()
    SENT_URI = auto()  # the path and the query before any rewrite. It needs `Edits.saves_uri`
    RESPONSE_FLAGS = auto()
    RESPONSE_DETAILS = auto()
    TLS_VERSION = auto()
    TLS_CIPHER = auto()
    TLS_SESSION = auto()
    LOCAL_SUBJECT = auto()
    LOCAL_URIS = auto()
    CLIENT_SUBJECT = auto()
    CLIENT_ISSUER = auto()
    CLIENT_URIS = auto()
    CLIENT_SERIAL = auto()
    CLIENT_SHA1 = auto()
    CLIENT_SHA256 = auto()
    CLIENT_CERTIFICATE = auto()  # URL-encoded PEM
    CLIENT_VALID_FROM = auto()
    CLIENT_VALID_UNTIL = auto()

    def __str__(self) -> str:
        return f"<{self.name.lower()}>"


class RequestHeader(Value, frozen=True):
    """Stands for the value of a request's header.

    Names are lower-case, of letters, digits, `-` and `_`, or pseudo-headers such as `:path`.
    """

    name: str
    otherwise: str = ""  # the header to use if the first is missing
    max_length: int = 0

    def __str__(self) -> str:
        return f"<header {self.name}>"


class Template(Value, frozen=True):
    parts: tuple[str | Variable | RequestHeader, ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


Text = str | Template


class HeaderEdits(Value, frozen=True):
    """Applied in this order. Names are lower-case, and a `str` is plain text."""

    remove: tuple[str, ...] = ()
    set: tuple[tuple[str, Text], ...] = ()
    add: tuple[tuple[str, Text], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.remove or self.set or self.add)

    @property
    def written(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.set + self.add)

    @property
    def names(self) -> frozenset[str]:
        return self.written.union(self.remove)

    def not_setting(self, names: Collection[str]) -> "HeaderEdits":
        if self.written.isdisjoint(names):
            return self
        kept = (tuple(e for e in edits if e[0] not in names) for edits in (self.set, self.add))
        return HeaderEdits(self.remove, *kept)

    def without(self, names: Collection[str]) -> "HeaderEdits":
        kept = self.not_setting(names)
        return HeaderEdits(tuple(n for n in self.remove if n not in names), kept.set, kept.add)

    def then(self, later: "HeaderEdits") -> "HeaderEdits":
        if not (self and later):
            return self or later
        replaced = {*later.remove, *dict(later.set)}
        return HeaderEdits(
            self.remove + later.remove,
            tuple(edit for edit in self.set if edit[0] not in replaced) + later.set,
            tuple(edit for edit in self.add if edit[0] not in replaced) + later.add,
        )


NO_EDITS = HeaderEdits()


class CookieEdit(Value, frozen=True):
    """Replaces one attribute of a cookie that the response sets."""

    cookie: str
    attribute: str  # lower-case
    # Such as "Path=/", or empty to remove the attribute. "Expires=+60" is a minute from now.
    replacement: str


class Replacement(Value, frozen=True):
    """Replaces the start of a response's `Location`, or of its cookies' paths, or their domain."""

    place: Literal["location", "path", "domain"]
    old: str
    new: str


class QueryEdit(Value, frozen=True):
    first: str  # parameters to put before the request's own
    keeps_own: bool = True


class Edits(Value, frozen=True):
    request: HeaderEdits = NO_EDITS
    response: HeaderEdits = NO_EDITS
    host: str | RequestHeader | None = None  # only a route, not a backend, can copy a header
    cookies: tuple[CookieEdit, ...] = ()
    # Only a route can have the rest.
    on_success: HeaderEdits = NO_EDITS  # plain text, for a response with a status below 400
    replacements: tuple[Replacement, ...] = ()
    query: QueryEdit | None = None
    saves_uri: bool = False

    def then(self, later: "Edits") -> "Edits":
        if UNEDITED in (self, later):
            return self if later == UNEDITED else later
        return Edits(
            self.request.then(later.request),
            self.response.then(later.response),
            later.host or self.host,
            self.cookies + later.cookies,
            self.on_success.then(later.on_success),
            self.replacements + later.replacements,
            later.query or self.query,
            self.saves_uri or later.saves_uri,
        )


UNEDITED = Edits()
