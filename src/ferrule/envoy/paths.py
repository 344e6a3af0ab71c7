"""Path matches that hold for every spelling which a backend would read as the same path.

Envoy's normalisation settles dots, slashes and unreserved characters. It leaves `@` apart from
`%40`, and `%c3` apart from `%C3`, so a path that has such characters is matched by a regex.
"""

import re
from typing import Any
from urllib.parse import unquote_to_bytes

from ferrule.model.patterns import Compare, Pattern

_SETTLED = re.compile("[-A-Za-z0-9._~/]*")
_TWO_FORMS = "!$&'()*+,=:@"
_REST = {Compare.EXACT: "", Compare.PREFIX: "(?:/.*)?", Compare.STARTS: ".*"}


def _spellings(byte: int) -> str:
    character, escape = chr(byte), f"%(?i:{byte:02x})"
    if _SETTLED.fullmatch(character):
        return re.escape(character)
    return f"(?:{re.escape(character)}|{escape})" if character in _TWO_FORMS else escape


def _regex_of(path: str) -> str:
    return "".join(map(_spellings, unquote_to_bytes(path)))


def with_any_parameters(path: str) -> str:
    """A regex for a rewrite, which unlike a match sees each segment's ;parameters."""
    return "".join(f"/{_regex_of(segment)}(?:;[^/]*)?" for segment in path.split("/")[1:])


def start_with_any_parameters(start: str) -> str:
    """The same for the start of a path, which may end within a segment."""
    whole, _, partial = start.rpartition("/")
    return f"{with_any_parameters(whole)}/{_regex_of(partial)}"


def matcher(path: Pattern) -> dict[str, Any]:
    if path.compare is Compare.REGEX:
        return {"safe_regex": {"regex": path.value}}
    if not _SETTLED.fullmatch(path.value):
        return {"safe_regex": {"regex": _regex_of(path.value) + _REST[path.compare]}}
    if path.compare is Compare.EXACT:
        return {"path": path.value}
    by_segment = path.compare is Compare.PREFIX and path.value != "/"
    return {"path_separated_prefix" if by_segment else "prefix": path.value}
