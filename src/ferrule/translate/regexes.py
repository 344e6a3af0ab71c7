"""Users' regular expressions, checked by the engine that Envoy uses."""

import re2

MAX_PROGRAM_SIZE = 1000

_QUIET = re2.Options()
_QUIET.log_errors = False


def regex_fault(pattern: str) -> str | None:
    if not pattern:
        return "it is empty"
    try:
        size = re2.compile(pattern, _QUIET).programsize
    except re2.error as error:
        return str(error.args[0].decode(errors="replace"))
    if size > MAX_PROGRAM_SIZE:
        return f"it compiles to {size} instructions, and the limit is {MAX_PROGRAM_SIZE}"
    return None
