"""Regexes for the paths of an AuthPolicy's rules.

A rule can only refuse a request, so it is safe to apply it too often. It therefore matches if any
backend could read the request's path as the rule's: with or without `;parameters`, with escaped
slashes or backslashes as separators, with repeated separators merged, and in any letter case.
"""

import re
from urllib.parse import unquote

from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.percent_encoding import ANY_BYTES, ANY_SLASH, PATH, of_text

_PARAMETERS = "(?:;[^/?]*)?"
_SEPARATOR = f"(?:{_PARAMETERS}{ANY_SLASH})+"


def segments_of(path: str) -> list[str]:
    """The segments of a path that are not empty, still percent-encoded."""
    return [segment for segment in re.split(ANY_SLASH, path) if segment]


def can_match(path: str) -> bool:
    """Whether any request can have this path, once its dot segments and parameters are removed."""
    return ";" not in path and not {".", ".."} & {*map(unquote, segments_of(path))}


def in_any_reading(path: Pattern) -> Pattern:
    """A test of `:path`, which holds the query too, for an exact path or a prefix."""
    start = "".join(_SEPARATOR + of_text(segment, PATH) for segment in segments_of(path.value))
    if path.compare is Compare.PREFIX:
        end = f"(?:(?:{ANY_SLASH}|[;?]){ANY_BYTES})?"
    else:  # many servers ignore a trailing slash
        end = rf"(?:{_SEPARATOR})?{_PARAMETERS}(?:\?{ANY_BYTES})?"
    return Pattern(Compare.REGEX, f"(?i){start}{end}")
