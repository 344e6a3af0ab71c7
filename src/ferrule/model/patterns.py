"""Tests of a path, a header or a query parameter."""

from ferrule.model.base import Choice, Value


class Compare(Choice):
    EXACT = "exact"
    PREFIX = "prefix"  # whole segments of a path
    REGEX = "regex"  # RE2, over the whole value
    STARTS = "starts"  # character by character, so /foo takes /food
    ENDS = "ends"
    CONTAINS = "contains"
    PRESENT = "present"


class Pattern(Value, frozen=True):
    """A path takes only the first four comparisons, and of the options only `is_loose`."""

    compare: Compare
    value: str = ""  # empty only for EXACT and PRESENT
    ignore_case: bool = False  # not for a regex, which says so itself
    # For headers alone. One that is missing passes no test but a negated PRESENT, unless it
    # counts as empty.
    negated: bool = False
    missing_is_empty: bool = False
    is_loose: bool = False  # for a part of the URL: [^@]+ also takes %40, as it is sent
