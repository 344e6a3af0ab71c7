"""Users' regular expressions, checked by the engine that Envoy uses."""

import re2

from ferrule.model.spellings import PATH, Place, of_regex

MAX_PROGRAM_SIZE = 1000
_MAX_SPELT_SIZE = 50_000  # below the proxy's own limit

_QUIET = re2.Options()
_QUIET.log_errors = False


def regex_fault(pattern: str, place: Place = PATH) -> str | None:
    if not pattern:
        return "it is empty"
    try:
        size = re2.compile(pattern, _QUIET).programsize
        spelt = of_regex(pattern, place) if size <= MAX_PROGRAM_SIZE else pattern
        if spelt != pattern and re2.compile(spelt, _QUIET).programsize > _MAX_SPELT_SIZE:
            return "it is too large once it takes every percent-encoding"
    except re2.error as error:
        return str(error.args[0].decode(errors="replace"))
    if size > MAX_PROGRAM_SIZE:
        return f"it compiles to {size} instructions, and the limit is {MAX_PROGRAM_SIZE}"
    return None
