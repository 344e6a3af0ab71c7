"""The ways in which backends read the slashes of a path.

The proxy forwards //, %2F and %5C as they were sent. A backend may decode an escaped slash, merge
repeated slashes, do both or do neither. These regexes find the paths for which that matters.
"""

import re
from functools import lru_cache
from itertools import takewhile
from urllib.parse import unquote_to_bytes

from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.char_classes import matched_by
from ferrule.urls.percent_encoding import ANY_BYTES, ANY_SLASH, ESCAPED_SLASH, PATH
from ferrule.urls.regex_rewrite import tokens

# These two are for the :path header, which has the query too.
HAS_SEVERAL_READINGS = f"[^?]*(?://|{ESCAPED_SLASH}){ANY_BYTES}"
# Routes do not see ;parameters, but a backend that decodes first reads /a;x%2Fb as /a/b.
SLASH_IN_PARAMETER = f"[^?]*;[^/?]*{ESCAPED_SLASH}{ANY_BYTES}"

_SEGMENT = f"(?:{ANY_SLASH}[^/?]*)"
_MOST_SEGMENTS = 32
_REPEATS = ("*", "+", "{")
_SETS_FLAGS = re.compile(r"\(\?(?:[-a-zA-Z]+[:)]|\))")  # such as (?i), or the empty (?)


@lru_cache(maxsize=2048)
def may_miss_in_a_reading(path: Pattern) -> str | None:
    """A regex for the `:path`s that may match the pattern in one reading and not in another.

    If the pattern matches a path and this does not, every reading matches. It is `None` where the
    pattern alone is enough, as a plain prefix is.
    """
    if re.search(f"//|{ESCAPED_SLASH}", path.value):
        return HAS_SEVERAL_READINGS
    if path.compare is not Compare.REGEX:
        return None
    # A final .* takes any reading, so only the segments before it need to have a single one.
    head = _without_final_wildcard([*tokens(path.value)])
    slashes = last_with_escapes = 0
    for (token, folds_case), (after, _) in zip(head, [*head[1:], (None, False)], strict=False):
        chars = matched_by(token["atom"], folds_case) if token["atom"] else None
        is_slash = chars is not None and "/" in chars.ascii
        if (is_slash or token[0] == ")") and after and after[0].startswith(_REPEATS):
            return HAS_SEVERAL_READINGS
        if is_slash:
            slashes += 1
        elif token[0].startswith("%") or (chars and (chars.non_ascii or chars.ascii & {*"%\\"})):
            last_with_escapes = slashes
    if slashes > _MOST_SEGMENTS:
        return HAS_SEVERAL_READINGS
    starts = []
    if slashes > 1:
        starts.append(f"{_SEGMENT}{{0,{slashes - 2}}}{ANY_SLASH}{ANY_SLASH}")
    if last_with_escapes:
        starts.append(f"{_SEGMENT}{{1,{last_with_escapes}}}{ESCAPED_SLASH}")
    return f"(?:{'|'.join(starts)}){ANY_BYTES}" if starts else None


_Tokens = list[tuple[re.Match[str], bool]]


def _without_final_wildcard(regex: _Tokens) -> _Tokens:
    """Drops each .* at the end, and the brackets around it. Of a final .+, the dot stays."""
    texts = [token[0] for token, _ in regex]
    while texts:
        if texts[-2:] == [".", "*"]:
            del texts[-2:]
        elif texts[-1] in ("(", ")", "?", "$"):
            del texts[-1]
        else:
            break
    return regex[: len(texts) - (texts[-2:] == [".", "+"])]


@lru_cache(maxsize=2048)
def _literal_start(regex: str) -> str:
    """The text with which every match starts, as far as that is plain to see."""
    texts = [token[0] for token, _ in tokens(regex)]
    opening = [*takewhile(lambda text: text == "^" or text.startswith("("), texts)]
    start = [*takewhile(PATH.normalised.difference(".").__contains__, texts[len(opening) :])]
    rest = texts[len(opening) + len(start) :]
    depth = 0  # of the groups that open after the start
    for text, after in zip(rest, [*rest[1:], ""], strict=False):
        ends_outer_group = text == ")" and not depth
        if (text == "|" and not depth) or (ends_outer_group and after.startswith(("?", "*", "{"))):
            return ""
        depth = max(depth + text.count("(", 0, 1) - (text[0] in "()" and text[-1] == ")"), 0)
    return "".join(start[:-1] if rest and rest[0].startswith(("?", "*", "{")) else start)


def start_as_sent(path: Pattern) -> str:
    """How every match starts, unless it has several readings or ;parameters."""
    if path.compare is not Compare.REGEX:
        return "".join(takewhile(PATH.normalised.__contains__, path.value.partition("//")[0]))
    return "" if _SETS_FLAGS.search(path.value) else _literal_start(path.value)


def common_start(path: Pattern) -> bytes:
    """How every match starts once it is decoded, its slashes are merged and its case is lowered."""
    start = _literal_start(path.value) if path.compare is Compare.REGEX else path.value
    return re.sub(rb"[/\\]+", b"/", unquote_to_bytes(start)).lower()
