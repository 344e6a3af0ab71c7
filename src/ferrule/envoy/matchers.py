"""Matchers for headers, and for queries and paths in any percent-encoding."""

from collections.abc import Iterable
from typing import Any

from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.percent_encoding import PATH, of_text
from ferrule.urls.regex_rewrite import of_value, path_regex

_FIELDS = {
    Compare.EXACT: "exact",
    Compare.STARTS: "prefix",
    Compare.ENDS: "suffix",
    Compare.CONTAINS: "contains",
}


def _match_fields(pattern: Pattern) -> dict[str, Any]:
    if pattern.compare is Compare.PRESENT:
        return {"present_match": True}
    if pattern.compare is Compare.REGEX:
        return {"string_match": {"safe_regex": {"regex": pattern.value}}}
    text = {_FIELDS[pattern.compare]: pattern.value, "ignore_case": pattern.ignore_case}
    return {"string_match": text}


def header_matchers(headers: Iterable[tuple[str, Pattern]]) -> list[dict[str, Any]]:
    return [
        {
            "name": ":authority" if name == "host" else name,
            "invert_match": pattern.negated,
            "treat_missing_header_as_empty": pattern.missing_is_empty,
            **_match_fields(pattern),
        }
        for name, pattern in headers
    ]


def query_matchers(parameters: Iterable[tuple[str, Pattern]]) -> list[dict[str, Any]]:
    return [{"name": name, **_match_fields(of_value(pattern))} for name, pattern in parameters]


def with_any_parameters(path: str) -> str:
    """A regex for a rewrite, which unlike a match sees each segment's ;parameters."""
    return "".join(f"/{of_text(segment, PATH)}(?:;[^/]*)?" for segment in path.split("/")[1:])


def start_with_any_parameters(start: str) -> str:
    """Like `with_any_parameters`, for a prefix, which may end within a segment."""
    parent, _, partial = start.rpartition("/")
    return f"{with_any_parameters(parent)}/{of_text(partial, PATH)}"


def path_matcher(path: Pattern) -> dict[str, Any]:
    is_plain = path.compare is not Compare.REGEX and PATH.normalised.issuperset(path.value)
    if path.is_loose or path.repeats_slashes or not is_plain:
        return {"safe_regex": {"regex": path_regex(path)}}
    if path.compare is Compare.EXACT:
        return {"path": path.value}
    by_segment = path.compare is Compare.PREFIX and path.value != "/"
    return {"path_separated_prefix" if by_segment else "prefix": path.value}
