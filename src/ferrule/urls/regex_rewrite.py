"""Rewrites a regex for a decoded path or query value into one for its percent-encoded forms.

The exact form matches a text only if the regex matches what the text decodes to. The loose form
also matches a text that matches only undecoded, as %40 does [^@]+, and so finds ambiguous ones.
In a path, it also takes any run of slashes and escaped slashes for one slash.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from string import hexdigits
from urllib.parse import quote, unquote

from msgspec.structs import replace

from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.char_classes import ASCII, Characters, escaped, matched_by, unescaped
from ferrule.urls.percent_encoding import (
    ANY_BYTES,
    ANY_SLASH,
    PATH,
    QUERY,
    Place,
    of_text,
    with_any_slashes,
)

# These split a valid RE2 regex into atoms, which match a character, and the syntax around them.
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_PART = re.compile(
    r"""\(\?P?<\w+> | \(\?(?P<on>[a-zA-Z]*)-?(?P<off>[a-zA-Z]*)[:)]
    | \{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\} | \\[AbBz] | [()|*+?^$]
    | (?P<escapes> (?:%(?!2[bB])[0-9A-Fa-f]{2}(?![*+?{]))+ )
    | (?P<escape_start> %(?!2[bB])(?=[0-9A-Fa-f(\[]|\\[dw]) )
    | (?P<atom> \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^]])*\]
        | %2[bB] | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {r"\C": ".", "%2b": r"\+", "%2B": r"\+"}
# A repetition that cannot stop within an escape, since nothing after it could match the remainder.
_TO_A_WHOLE_CHARACTER = re.compile(
    r"""[*+]\?? (?: \)\?? | /\? | \$ | \.\* | \(\.\*\) | \((?:\?:)?/\.\*\)\? ){0,8}
    (?: \Z | (?: [-/_~@:,=g-zG-Z] | \\[-./] | \(/\|\$\) )(?![*?{]) )""",
    re.VERBOSE,
)
_WHOLE_ESCAPES = "(?:[^%]|%[0-9A-Fa-f]{2})*"
_ANY_HIGH_BYTES = "(?:%[89a-f][0-9a-f])+"
_EVERY_PATH = (Pattern(Compare.PREFIX, "/"), Pattern(Compare.STARTS, "/"))
_REPLACEMENT = 0xFFFD  # what a backend reads where the bytes are not UTF-8


def _unquoted(part: re.Match[str]) -> str:
    """Expands \\Q...\\E. Each character is a group, or a digit could complete an earlier {n}."""
    return part[0] if part[1] is None else "".join(f"(?:{re.escape(char)})" for char in part[1])


def tokens(regex: str) -> Iterator[tuple[re.Match[str], bool]]:
    """Yields each token of a regex, and whether it ignores case."""
    folds = [False]  # for each open group
    for part in _PART.finditer(_QUOTED.sub(_unquoted, regex)):
        if part[0] == ")":
            folds.pop()
        elif part[0].startswith("(") and not part[0].endswith(")"):
            folds.append(folds[-1])
        if part["on"] is not None:
            folds[-1] = (folds[-1] or "i" in part["on"]) and "i" not in part["off"]
        yield part, folds[-1]


@lru_cache(maxsize=1)  # a regex is checked and rewritten in several passes, one after another
def all_tokens(regex: str) -> tuple[tuple[re.Match[str], bool], ...]:
    return tuple(tokens(regex))


def _canonical_atom(part: re.Match[str]) -> str:
    return _SYNONYMS.get(part[0], part[0])


@lru_cache(maxsize=1024)
def _matches_every_escape(atom: str, folds_case: bool, place: Place) -> bool:
    chars = matched_by(atom, folds_case)
    left = ASCII - chars.ascii
    return chars.has_all_non_ascii and left <= place.normalised - {*hexdigits}


@lru_cache(maxsize=1024)
def _of_atom(atom: str, folds_case: bool, place: Place, is_loose: bool = False) -> str:
    chars = matched_by(atom, folds_case)
    encodable = chars.ascii - place.normalised
    if place == PATH and chars.has_all_non_ascii:
        encodable |= {"/"}  # %2F is part of its segment, so even [^/] takes it
    if is_loose and any(low <= _REPLACEMENT <= high for low, high in chars.non_ascii):
        escapes = [*escaped(Characters(encodable, ())), _ANY_HIGH_BYTES]
    else:
        escapes = escaped(Characters(encodable, chars.non_ascii))
    # Unescaped, % only starts an escape, and a query's + is a space.
    for_space = {place.space} if " " in chars.ascii else set()
    as_themselves = chars.ascii - {"%", place.space} | for_space
    splits_bytes = chars.non_ascii and not chars.has_all_non_ascii and len(atom) > 1
    if is_loose or (as_themselves >= chars.ascii and not splits_bytes):
        forms = [atom, *map(re.escape, for_space - chars.ascii)]
    else:
        forms = unescaped(Characters(as_themselves, chars.non_ascii))
    forms += (f"(?i:{escape})" for escape in escapes)
    if is_loose and place == PATH and "/" in chars.ascii:
        forms.append(f"{ANY_SLASH}+")
    return atom if forms == [atom] else f"(?:{'|'.join(forms)})"


def _of_part(part: re.Match[str], folds_case: bool, place: Place, is_loose: bool) -> str:
    if part["escapes"]:
        any_slashes = is_loose and place == PATH
        return (
            f"(?:{part[0]}|{with_any_slashes(part[0]) if any_slashes else of_text(part[0], place)})"
        )
    if part[0] == "/" and is_loose and place == PATH:
        return f"(?:{ANY_SLASH}+)"
    if not part["atom"] or (part[0] in place.normalised and part[0] != "."):
        return part[0]
    atom = _canonical_atom(part)
    matches_all = _matches_every_escape(atom, folds_case, place)
    if matches_all and _TO_A_WHOLE_CHARACTER.match(part.string, part.end()):
        return atom  # so the commonest, .* and a path's [^/]+, cost nothing more
    return _of_atom(atom, folds_case, place, is_loose)


@lru_cache(maxsize=2048)
def of_regex(regex: str, place: Place, is_loose: bool = False) -> str:
    """The rewritten regex, which has the same capture groups."""
    return "".join(_of_part(*part, place, is_loose) for part in all_tokens(regex))


def grows_past(length: int, regex: str, place: Place) -> bool:
    """Whether the rewritten regex is longer than `length`. Stops early, as it can be megabytes."""
    lengths = (len(_of_part(*part, place, False)) for part in all_tokens(regex))
    return any(total > length for total in accumulate(lengths))


def regex_of(test: Pattern, place: Place) -> str:
    return of_regex(test.value, place, test.is_loose)


def with_repeated_slashes(regex: str) -> str:
    """Makes each literal slash take several. The capture groups stay the same."""
    parts = (part[0] for part, _ in tokens(regex))
    return "".join("(?:/+)" if part in ("/", r"\/", "[/]") else part for part in parts)


def path_regex(path: Pattern) -> str:
    """A regex for a path's pattern of any kind."""
    if path.compare is Compare.REGEX:
        regex = regex_of(path, PATH)
        return with_repeated_slashes(regex) if path.repeats_slashes else regex
    start = with_any_slashes(path.value) if path.is_loose else of_text(path.value, PATH)
    if path.repeats_slashes:
        start = start.replace("/", "/+")
    if path.compare is Compare.EXACT:
        return start
    if path.compare is Compare.STARTS or path.value == "/":
        return f"{start}.*"
    return f"{start}(?:{ANY_SLASH if path.is_loose else '/'}.*)?"


def of_value(test: Pattern) -> Pattern:
    """Rewrites a query parameter's pattern to match every encoding of the value."""
    if test.compare is Compare.PRESENT or not test.value:
        return test
    if test.compare is Compare.REGEX:
        return Pattern(Compare.REGEX, regex_of(test, QUERY))
    text, before = unquote(test.value, errors="surrogateescape"), ""
    if test.compare in (Compare.ENDS, Compare.CONTAINS):
        may_end_an_escape = text[0] in hexdigits and not test.is_loose
        before = _WHOLE_ESCAPES if may_end_an_escape else ANY_BYTES
    encoded = _in_any_case(text) if test.ignore_case else of_text(test.value, QUERY)
    after = ANY_BYTES if test.compare in (Compare.STARTS, Compare.CONTAINS) else ""
    return Pattern(Compare.REGEX, before + encoded + after)


def _in_any_case(text: str) -> str:
    """Ignores the case of letters. Other characters match as in `of_text`."""
    atoms = (
        _of_atom(char, True, QUERY)
        if char.lower() != char.upper()
        else of_text(quote(char, errors="surrogateescape"), QUERY)
        for char in text
    )
    return f"(?i:{''.join(atoms)})"


def loosened(test: Pattern, place: Place) -> Pattern:
    """The loose form of a pattern, or the pattern itself if that matches nothing more."""
    loose = replace(test, is_loose=True)
    if place == PATH:
        return test if test in _EVERY_PATH else loose
    return test if of_value(loose) == of_value(test) else loose


def has_boundary_at_an_escape(regex: str, place: Place) -> bool:
    r"""Whether a \b could see an escape instead of its character. In a path, one may precede it."""
    if r"\b" not in regex.lower():
        return False
    # In a group that repeats, a later atom can also precede an earlier one.
    anywhere_before = just_before = bool(re.search(r"\)[*+{]", regex))
    for part, folds_case in tokens(regex):
        if part[0] in (r"\b", r"\B") and (just_before or place != PATH):
            return True
        if part["escape_start"]:
            anywhere_before = just_before = True
        elif part["atom"] or part["escapes"]:
            just_before = bool(part["escapes"]) or "%" in _of_atom(
                _canonical_atom(part), folds_case, PATH
            )
            anywhere_before |= just_before
        elif part[0] != "+":
            just_before = anywhere_before
    return False
