"""How a route matches a path, a header or a query parameter."""

import re

from ferrule.model.base import Choice, Value


class Compare(Choice):
    EXACT = "exact"
    PREFIX = "prefix"  # whole segments of a path
    REGEX = "regex"  # RE2, over the whole value
    STARTS = "starts"  # character by character, so /foo matches /food
    ENDS = "ends"
    CONTAINS = "contains"
    PRESENT = "present"


class Pattern(Value, frozen=True):
    """A test of a path, a header or a parameter.

    A path can use only the first four comparisons, and only the last two options.
    """

    compare: Compare
    value: str = ""  # empty only for EXACT and PRESENT
    ignore_case: bool = False  # a regex uses (?i) instead
    # The next two apply only to headers. A missing header matches nothing except a negated
    # PRESENT, unless `missing_is_empty` is set.
    negated: bool = False
    missing_is_empty: bool = False
    # Also matches paths that a backend could read as matching: [^@]+ takes %40, and /a/b takes
    # /a%2F/b.
    is_loose: bool = False
    repeats_slashes: bool = False  # each slash of a path takes several, so /a/b takes //a//b


def has_cookie(cookie: str) -> tuple[str, Pattern]:
    """A header match for the requests that carry this `name=value` among their cookies."""
    return "cookie", Pattern(Compare.REGEX, f"(?:.*[;,] *)?{re.escape(cookie)}(?:[;,].*)?")
