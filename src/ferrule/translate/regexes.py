"""Users' regular expressions, checked by the engine that Envoy uses."""

import re2

from ferrule.model.spellings import PATH, Place, narrowed, of_regex

MAX_PROGRAM_SIZE = 1000
_MAX_SPELT_SIZE = 50_000  # below the proxy's own limit

_QUIET = re2.Options()
_QUIET.log_errors = False
# Envoy reads a regex byte by byte, and so refuses some that are valid as UTF-8, such as \x{100}.
_AS_THE_PROXY = re2.Options()
_AS_THE_PROXY.log_errors, _AS_THE_PROXY.encoding = False, re2.Options.Encoding.LATIN1


def _spelt_size(pattern: str, place: Place) -> int:
    """Of the largest form in which the proxy may get it."""
    forms = {pattern, *(of_regex(each, place) for each in (pattern, narrowed(pattern, place)))}
    return int(max(re2.compile(each.encode(), _AS_THE_PROXY).programsize for each in forms))


def regex_fault(pattern: str, place: Place = PATH) -> str | None:
    if not pattern:
        return "it is empty"
    try:
        size = re2.compile(pattern, _QUIET).programsize
        if size <= MAX_PROGRAM_SIZE and _spelt_size(pattern, place) > _MAX_SPELT_SIZE:
            return "it is too large once it takes every percent-encoding"
    except re2.error as error:
        return str(error.args[0].decode(errors="replace"))
    if size > MAX_PROGRAM_SIZE:
        return f"it compiles to {size} instructions, and the limit is {MAX_PROGRAM_SIZE}"
    return None
