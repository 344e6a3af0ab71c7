"""Which requests a route takes, who may pass, and where they go."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

from ferrule.model.base import Value
from ferrule.model.hops import Hop, Refused
from ferrule.ref import Ref


class Compare(Enum):
    EXACT = "exact"
    PREFIX = "prefix"  # whole segments of a path
    REGEX = "regex"  # RE2, over the whole value


class Pattern(Value, frozen=True):
    compare: Compare
    value: str


class Match(Value, frozen=True):
    path: Pattern
    method: str | None = None
    headers: tuple[tuple[str, Pattern], ...] = ()
    query: tuple[tuple[str, Pattern], ...] = ()


class HeaderEdits(Value, frozen=True):
    """Applied in this order. Names are lower-case, and values are plain text."""

    remove: tuple[str, ...] = ()
    set: tuple[tuple[str, str], ...] = ()
    add: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.remove or self.set or self.add)

    def then(self, later: "HeaderEdits") -> "HeaderEdits":
        undone = {*later.remove, *dict(later.set)}
        return HeaderEdits(
            self.remove + later.remove,
            tuple(each for each in self.set if each[0] not in undone) + later.set,
            tuple(each for each in self.add if each[0] not in undone) + later.add,
        )


NO_EDITS = HeaderEdits()


class Edits(Value, frozen=True):
    request: HeaderEdits = NO_EDITS
    response: HeaderEdits = NO_EDITS
    host: str | None = None

    def then(self, later: "Edits") -> "Edits":
        request, response = self.request.then(later.request), self.response.then(later.response)
        return Edits(request, response, later.host or self.host)


UNEDITED = Edits()


class AuthProtocol(Enum):
    GRPC = "grpc"
    HTTP = "http"


class ExternalAuth(Value, frozen=True):
    hop: Hop
    protocol: AuthProtocol
    headers_to_auth: tuple[str, ...] = ()  # none: all for gRPC, the protocol's few for HTTP
    headers_to_backend: tuple[str, ...] = ()  # none: all that the server sets
    path_prefix: str = ""
    max_body_bytes: int = 0  # 0: the body is not sent
    edits_before: HeaderEdits = NO_EDITS


Guard = ExternalAuth


class ReplacePath(Value, frozen=True):
    value: str
    prefix_only: bool  # replace only what the match's prefix took


class Backend(Value, frozen=True):
    hop: Hop | Refused
    weight: int = 1
    edits: Edits = UNEDITED


class Forward(Value, frozen=True):
    backends: tuple[Backend, ...]
    path: ReplacePath | None = None


class Redirect(Value, frozen=True):
    status: int
    scheme: str | None = None
    host: str | None = None
    port: int | None = None
    path: ReplacePath | None = None


class Closed(Value, frozen=True):
    """Holds a match with a 500, so that its requests cannot fall to a less guarded route."""

    reason: str


Action = Forward | Redirect | Closed


class Route(Value, frozen=True):
    origin: Ref
    rule: str  # its name, or else its index
    precedence: tuple[Any, ...]  # among the routes of one hostname, the lowest wins
    match: Match
    guards: tuple[Guard, ...]
    action: Action
    edits: Edits = UNEDITED

    def hops(self) -> Iterator[Hop]:
        yield from (guard.hop for guard in self.guards)
        if isinstance(self.action, Forward):
            yield from (each.hop for each in self.action.backends if isinstance(each.hop, Hop))
