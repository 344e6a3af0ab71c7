"""Regexes that match a path or a query value in every percent-encoding.

The proxy matches what was sent, and a backend what it decodes. Envoy normalises a path's
unreserved characters, but tells `@` from `%40` and `%c3` from `%C3`, and leaves the query as it
is. A client could otherwise pick an encoding that misses a guarded route and hits an open one.
"""

import re
from string import ascii_letters, digits
from typing import NamedTuple
from urllib.parse import unquote

from ferrule.model.patterns import Compare, Pattern

ANY_BYTES = r"\C*"  # unlike .*, also matches invalid UTF-8
ESCAPED_SLASH = "(?i:%2f|%5c)"  # some servers read a backslash as a slash
ANY_SLASH = "(?i:/|%2f|%5c)"


class Place(NamedTuple):
    """A part of a URL."""

    normalised: frozenset[str]  # characters that have one encoding after normalisation
    delimiters: str  # these stand for themselves only when escaped
    space: str = " "


PATH = Place(frozenset(f"{ascii_letters}{digits}-._~/"), "%?#;\\")
QUERY = Place(frozenset(), "%&#", space="+")


def _escape(character: str) -> str:
    return "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def _of_character(character: str, place: Place) -> str:
    if character in place.normalised:
        return re.escape(character)
    plain = place.space if character == " " else character
    escaped = f"(?i:{_escape(character)}{'|%20' * (character == place.space != ' ')})"
    has_plain_form = plain.isprintable() and plain not in place.delimiters
    return f"(?:{re.escape(plain)}|{escaped})" if has_plain_form else escaped


def of_text(text: str, place: Place) -> str:
    """A regex for every encoding of `text`, which may itself be percent-encoded."""
    if place.normalised.issuperset(text):
        return re.escape(text)
    pieces = re.split("%2[fF]", text) if place == PATH else [text]
    decoded = (unquote(piece, errors="surrogateescape") for piece in pieces)
    encoded = ("".join(_of_character(char, place) for char in piece) for piece in decoded)
    return "(?i:/|%2f)".join(encoded)


def with_any_slashes(path: str) -> str:
    """Like `of_text`, but a slash can be escaped or repeated."""
    return f"{ANY_SLASH}+".join(of_text(piece, PATH) for piece in re.split(f"{ANY_SLASH}+", path))


def ambiguous_queries(name: str) -> list[tuple[tuple[str, Pattern], ...]]:
    """Matches for a query that repeats a parameter, encodes its name or has raw bytes in it."""
    start, end = rf"[^?]*\?(?:{ANY_BYTES}&)?", f"(?:[=&]{ANY_BYTES})?"
    encoded = of_text(name, QUERY)
    again = f"(?:[=&]{ANY_BYTES})?&{encoded}{end}"
    raw = rf"=[^&]*[^\x00-\x7f]{ANY_BYTES}"  # a character could be part byte and part escape
    as_configured = Pattern(Compare.REGEX, start + re.escape(name) + end, negated=True)
    return [
        ((":path", Pattern(Compare.REGEX, f"{start}{encoded}(?:{again}|{raw})")),),
        ((":path", Pattern(Compare.REGEX, start + encoded + end)), (":path", as_configured)),
    ]
