"""What a route does with a request that has passed its guards. Times are in milliseconds."""

from ferrule.model.base import Value
from ferrule.model.edits import UNEDITED, Edits
from ferrule.model.hops import Hop, Refused

WHOLE = 1_000_000  # shares of traffic are counted in millionths


class ReplacePath(Value, frozen=True):
    value: str
    prefix_only: bool  # replace only what the match's prefix took


class Backend(Value, frozen=True):
    hop: Hop | Refused
    weight: int = 1
    edits: Edits = UNEDITED


class Mirror(Value, frozen=True):
    hop: Hop
    share: int = WHOLE


class Retry(Value, frozen=True):
    """A failed connection is always retried, and so are the statuses."""

    attempts: int
    statuses: tuple[int, ...] = ()
    backoff: int | None = None


class Session(Value, frozen=True):
    """Keeps a client on the server that first answered it."""

    name: str
    in_header: bool = False  # or else in a cookie
    lifetime: int | None = None


class Delivery(Value, frozen=True):
    """How a request is forwarded."""

    timeout: int = 0  # 0: none
    attempt_timeout: int = 0
    retry: Retry | None = None
    session: Session | None = None
    mirrors: tuple[Mirror, ...] = ()
    refusal_status: int = 500  # for the share of a refused backend


PLAIN_DELIVERY = Delivery()


class Forward(Value, frozen=True):
    backends: tuple[Backend, ...]
    path: ReplacePath | None = None
    delivery: Delivery = PLAIN_DELIVERY


class Redirect(Value, frozen=True):
    status: int
    scheme: str | None = None
    host: str | None = None
    port: int | None = None
    path: ReplacePath | None = None


class Closed(Value, frozen=True):
    """Holds a match with a 5xx, so that its requests cannot fall to a less guarded route."""

    reason: str
    status: int = 500


Action = Forward | Redirect | Closed


def hops_of(backends: tuple[Backend, ...]) -> list[Hop]:
    return [each.hop for each in backends if isinstance(each.hop, Hop)]
