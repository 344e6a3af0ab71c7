"""How a match of any API ranks, and whether Envoy can use it and its regular expressions."""

import re
from functools import lru_cache
from urllib.parse import unquote

import re2

from ferrule.model.headers import never_arrives
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Match
from ferrule.urls.percent_encoding import PATH, QUERY, Place
from ferrule.urls.regex_rewrite import grows_past, has_boundary_at_an_escape, of_regex

MAX_PROGRAM_SIZE = 1000
_MAX_EXPANDED_SIZE = 50_000  # instructions, with percent-encodings; below Envoy's limit
_MAX_EXPANDED_LENGTH = 50_000  # in characters, since `x{0}` is long and compiles to nothing
_TOO_LARGE = "it is too large once it takes every percent-encoding, so simplify it"

# Under RE2's default memory limit, \pL{300} would compile for 0.1 s before it is rejected.
_AS_WRITTEN = re2.Options()
_AS_WRITTEN.log_errors, _AS_WRITTEN.max_mem = False, 128 << 10
# Envoy reads a regex byte by byte, and so refuses some that are valid as UTF-8, such as \x{100}.
_AS_ENVOY_READS = re2.Options()
_AS_ENVOY_READS.log_errors, _AS_ENVOY_READS.encoding = False, re2.Options.Encoding.LATIN1


@lru_cache(maxsize=8)
def _size_in_envoy(pattern: str) -> int:
    return int(re2.compile(pattern.encode(), _AS_ENVOY_READS).programsize)


def _percent_encoding_error(pattern: str, place: Place) -> str | None:
    if grows_past(_MAX_EXPANDED_LENGTH, pattern, place):
        return _TOO_LARGE
    if has_boundary_at_an_escape(pattern, place):
        return r"its \b or \B could fall at a percent-escape, so name the characters around it"
    return _TOO_LARGE if _expanded_size(pattern, place) > _MAX_EXPANDED_SIZE else None


def _expanded_size(pattern: str, place: Place) -> int:
    forms = (of_regex(pattern, place, is_loose) for is_loose in (False, True))
    return max(map(_size_in_envoy, forms))


@lru_cache(maxsize=4096)
def regex_error(pattern: str, place: Place | None = None) -> str | None:
    """Why Envoy cannot use the regex, if so. `place` is the part of the URL that it matches."""
    try:
        if place:
            return regex_error(pattern, None) or _percent_encoding_error(pattern, place)
        if not pattern:
            return "it is empty"
        size = re2.compile(pattern, _AS_WRITTEN).programsize
        if size > MAX_PROGRAM_SIZE:
            return f"it compiles to {size} instructions, and the limit is {MAX_PROGRAM_SIZE}"
        is_too_large = _size_in_envoy(pattern) > _MAX_EXPANDED_SIZE
        return "it is too large for the proxy" if is_too_large else None
    except re2.error as error:
        return str(error.args[0].decode(errors="replace"))


def is_well_formed(pattern: str) -> bool:
    return regex_error(pattern, None) is None


@lru_cache(maxsize=4096)
def program_size(pattern: str, place: Place | None) -> int:
    """The instructions that the proxy compiles it to. An unusable one counts as the largest."""
    if regex_error(pattern, place):
        return _MAX_EXPANDED_SIZE
    return _expanded_size(pattern, place) if place else _size_in_envoy(pattern)


EVERYTHING = Match(Pattern(Compare.PREFIX, "/"))

# Gateway API does not rank regexes. They go before prefixes, so that the prefix / cannot hide them.
PATH_ORDER = (Compare.EXACT, Compare.REGEX, Compare.PREFIX)
_LONGEST_QUERY_VALUE = 1024

# The literal characters at the start of a regex, without one that a quantifier makes optional.
_LITERAL_START = re.compile(r"\^?((?:[A-Za-z0-9_/-](?![*?{])){1,200})")


def specificity(match: Match) -> Precedence:
    """The part of a route's precedence that its match decides."""
    return Precedence(
        path_type=PATH_ORDER.index(match.path.compare),
        path_length=-len(unquote(match.path.value)),
        any_method=match.method is None,
        header_count=-len(match.headers),
        query_count=-len(match.query),
    )


def _pattern_error(pattern: Pattern, place: Place | None = None) -> str | None:
    error = pattern.compare is Compare.REGEX and regex_error(pattern.value, place)
    return f"The regular expression {pattern.value!r} cannot be used: {error}." if error else None


def _has_parameters(path: Pattern) -> bool:
    return path.compare is not Compare.REGEX and ";" in path.value


def _header_error(name: str, pattern: Pattern) -> str | None:
    if never_arrives(name):
        return f"The header {name} cannot be matched: the proxy removes it from requests."
    return _pattern_error(pattern)


def _query_error(pattern: Pattern) -> str | None:
    # A query value is compiled to a regex, and Envoy limits the size of those.
    if len(pattern.value) > _LONGEST_QUERY_VALUE:
        return f"A query parameter's value takes {_LONGEST_QUERY_VALUE} characters at most."
    return _pattern_error(pattern, QUERY)


@lru_cache(maxsize=256)  # many routes have the same matches
def match_error(match: Match) -> str | None:
    if _has_parameters(match.path):
        return "A path cannot be matched on its ;parameters."
    errors = [_pattern_error(match.path, PATH)]
    errors += (_header_error(name, pattern) for name, pattern in match.headers)
    errors += (_query_error(pattern) for _, pattern in match.query)
    return next(filter(None, errors), None)


def widened(match: Match) -> Match:
    """A valid match for every request that an invalid one could have meant, so as to close them."""
    path = match.path
    if _has_parameters(path):
        path = Pattern(Compare.PREFIX, path.value.partition(";")[0].rstrip("/") or "/")
    elif _pattern_error(path, PATH):
        literal = None if "|" in path.value else _LITERAL_START.match(path.value)
        path = Pattern(Compare.REGEX, f"{literal[1] if literal else ''}.*")
    headers = tuple(header for header in match.headers if not _header_error(*header))
    query = tuple((name, pattern) for name, pattern in match.query if not _query_error(pattern))
    return Match(path, match.method, headers, query)
