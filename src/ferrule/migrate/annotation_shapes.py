"""Reduces an annotation's value to the part that can change what a migration says or grants."""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.parsers import Partly
from ferrule.translate.base.annotations.reader import TABLE
from ferrule.translate.base.annotations.snippets.blocks import Block, Header

_LONGEST = 1024  # a longer value might reach a limit on size
# Once one of these has been parsed, nothing refuses it.
_ANY_VALID = re.compile(
    r".*/(proxy-\w+-timeout|.*-size|.*-source-range|auth-realm|upstream-vhost"
    r"|cors-(allow|expose)-(origin|methods|headers)|session-cookie-(name|path|domain))"
)
_PLAIN_URL = re.compile(r"(https?://[^/?]+)/[-\w./?=&]*", re.ASCII)
_SNIPPETS = (nginx.CONFIGURATION_SNIPPET.key, nginx.SERVER_SNIPPET.key)
# Snippets with these directives are compared as text, which spares parsing them. `set` is here
# because a default snippet is appended to an Ingress's own, and may use the variable in any way.
_MORE_THAN_HEADERS = re.compile(r"\b(set|location|rewrite|return|allow|deny)\b(?![-.])")


@lru_cache(maxsize=1024)
def shape_of(key: str, text: str) -> Hashable:
    """A key that is equal for values that give the same verdict and name the same servers."""
    if key not in TABLE or len(text) > _LONGEST or not text.strip():
        return text
    if key in _SNIPPETS:
        block = None if _MORE_THAN_HEADERS.search(text) else _parsed(key, text)
        if isinstance(block, Block) and not block.may_refuse:
            return (repr(_without_literals(block)),)
    elif "$" in text:
        return text
    elif key == nginx.AUTH_URL.key:
        if (url := _PLAIN_URL.fullmatch(text)) and _parsed(key, text):
            return (url[1],)
    elif _ANY_VALID.fullmatch(key) and _parsed(key, text) is not None:
        return ()
    return text


def _parsed(key: str, text: str) -> object:
    """`None` unless the whole value is honoured."""
    try:
        value = TABLE[key].parse(text)
    except ValueError:
        return None
    return None if isinstance(value, Partly) else value


def _without_literals(block: Block) -> Block:
    """The block with its headers' fixed values blanked.

    The parser has checked a header's fixed value. Variables and Host are checked later.
    """

    def blanked(header: Header) -> Header:
        name, value = header
        return header if name == "host" or "$" in value else (name, "")

    return replace(
        block,
        proxied=[*map(blanked, block.proxied)],
        incoming=[*map(blanked, block.incoming)],
        outgoing=[*map(blanked, block.outgoing)],
        added=[(blanked(header), is_always) for header, is_always in block.added],
    )
