"""The order in which the routes of one hostname are tried, on one scale for every API."""

from enum import IntEnum, auto
from typing import Any

from ferrule.model.base import Value


class Tier(IntEnum):
    """Routes of a lower tier are tried first, however specific the matches of the others are."""

    LOGIN_WITH_COOKIE = auto()  # an OIDC callback or logout that tests for its policy's cookie
    LOGIN = auto()
    ACME_SOLVER = auto()
    RULE = auto()
    DEFAULT_BACKEND = auto()
    NOT_FOUND = auto()


class Precedence(Value, frozen=True, order=True):
    """Fields are compared in order, and the lowest wins. So lengths and counts are negated."""

    tier: Tier = Tier.RULE
    login: tuple[str, int] = ("", 0)  # an OIDC path, and the position of its guard on the route
    path_type: int = 0
    path_length: int = 0
    regex_text: int = 0  # a sort key of the regex's text. HTTPProxy only
    grpc_method_length: int = 0
    any_method: bool = False
    header_count: int = 0
    query_count: int = 0
    age: tuple[float, str] = (0.0, "")  # the object's creation time, then its namespace and name
    rule: int = 0
    match: int = 0
    conditions: tuple[Any, ...] = ()  # HTTPProxy only, like the next two
    is_serving: bool = False
    listing: tuple[tuple[int, int], ...] = ()
    variant: int = 0  # among the routes that one match turns into, such as a canary's
    is_https_redirect: bool = False

    @property
    def is_login(self) -> bool:
        return self.tier <= Tier.LOGIN

    def why_after(self, winner: "Precedence") -> str:
        """Describes the first field that differs."""
        if self.tier != winner.tier:
            return _TIER_REASONS.get(winner.tier, _REASONS["tier"])
        fields = self.__struct_fields__
        differing = (name for name in fields if getattr(self, name) != getattr(winner, name))
        return _REASONS[next(differing, "variant")]


_TIER_REASONS = {
    Tier.LOGIN_WITH_COOKIE: "the request has a login's cookie",
    Tier.LOGIN: "a login's own paths come first",
    Tier.ACME_SOLVER: "an ACME solver's paths come first",
}
_REASONS = {
    "tier": "takes only what no rule matches",
    "login": "its login comes later among the guards",
    "path_type": "a less specific path",
    "path_length": "a less specific path",
    "regex_text": "its regular expression comes later in Contour's order",
    "grpc_method_length": "a less specific gRPC method",
    "any_method": "names no method",
    "header_count": "fewer headers",
    "query_count": "fewer query parameters",
    "age": "newer, or later by name",
    "rule": "comes later in the list of rules",
    "match": "comes later in the list of matches",
    "conditions": "its conditions come later in Contour's order",
    "is_serving": "a closed route has the same conditions",
    "listing": "a later route has the same conditions",
    "variant": "its rule has an earlier route for this request",
    "is_https_redirect": "a trusted proxy received the request over HTTPS",
}
