"""Regexes that take a path or a query's value in every percent-encoding that a backend would.

The proxy matches what was sent, and a backend what it decodes. Normalisation settles a path's
unreserved characters, but leaves `@` apart from `%40`, `%c3` apart from `%C3`, and the query as
it is. A client could otherwise spell its way from a guarded match to an open one.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote

import re2

from ferrule.model.patterns import Compare, Pattern

_ASCII = [*map(chr, range(128))]
_ANY_BYTES = r"\C*"  # unlike .*, also those that are not UTF-8
_AROUND = {
    Compare.EXACT: ("", ""),
    Compare.STARTS: ("", _ANY_BYTES),
    Compare.ENDS: (_ANY_BYTES, ""),
    Compare.CONTAINS: (_ANY_BYTES, _ANY_BYTES),
}

# The parts of a valid RE2 regex that stand for characters, and what must be told apart from them.
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_PART = re.compile(
    r"""\(\?P?<\w+> | \(\?[-a-zA-Z]*[:)] | \{[0-9]+(?:,[0-9]*)?\} | \\[AbBCz] | [()|*+?^$]
    | (?P<escapes> (?:%[0-9A-Fa-f]{2}(?![*+?{]))+ )
    | (?P<atom> \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^]])*\]
        | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | . )(?=(?P<repeats>[*+])?)
    """,
    re.VERBOSE | re.DOTALL,
)
_CODE = re.compile(r"(?i)\\x(?:\{(0*[0-9a-f]{1,4})\}|([0-9a-f]{2}))")
_NEGATED = re.compile(r"\[\^(?P<listed>.*)\]|\\(?P<named>[DSW])", re.DOTALL)
_FOLDS_CASE = re.compile(r"\(\?[a-zA-Z]*i")


class Place(NamedTuple):
    """A part of a URL."""

    settled: re.Pattern[str]  # text that reaches a match in one spelling only
    delimiters: str  # these stand for themselves only when escaped
    space: str = " "


PATH = Place(re.compile("[-A-Za-z0-9._~/]*"), "%?#;\\")
QUERY = Place(re.compile(""), "%&#", space="+")


def _escape(character: str) -> str:
    return "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def _of_character(character: str, place: Place) -> str:
    if place.settled.fullmatch(character):
        return re.escape(character)
    plain = place.space if character == " " else character
    escaped = f"(?i:{_escape(character)}{'|%20' * (character == place.space != ' ')})"
    has_plain_form = plain.isprintable() and plain not in place.delimiters
    return f"(?:{re.escape(plain)}|{escaped})" if has_plain_form else escaped


def of_text(text: str, place: Place) -> str:
    """The text may itself be written in any encoding."""
    return "".join(_of_character(each, place) for each in unquote(text, errors="surrogateescape"))


def _ascii_escapes(characters: Iterable[str]) -> list[str]:
    by_first_digit = groupby(map(_escape, characters), key=lambda each: each[:2])
    return [f"{start}[{''.join(each[2] for each in group)}]" for start, group in by_first_digit]


def _other_escapes(atom: str, takes: Callable[[str], object]) -> list[str]:
    """Beyond ASCII, a range or a script counts as taking every character."""
    stated = _CODE.sub(lambda code: chr(int(code[1] or code[2], 16)), atom)
    named = sorted({each for each in stated + stated.swapcase() if each.isprintable()} - {*_ASCII})
    if takes("\U0010ffff") or re.search(r"\\[pP]", atom) or (named and "-" in atom):
        return ["%[c-f][0-9a-f](?:%[89ab][0-9a-f])+"]
    return [*map(_escape, filter(takes, named))]


@lru_cache(maxsize=1024)
def _of_atom(atom: str, repeats: bool, flags: str, place: Place) -> str:
    takes = re2.compile(flags + atom).fullmatch
    if repeats and all(map(takes, "%0123456789ABCDEFabcdef+")):  # as .* does, it takes them all
        return atom
    unsettled = (each for each in _ASCII if not place.settled.fullmatch(each))
    escapes = _ascii_escapes(filter(takes, unsettled)) if atom != "%" else []  # starts an escape
    escapes += _other_escapes(atom, takes)
    if takes(" ") and place.space != " ":
        escapes.append(re.escape(place.space))
    return f"(?:{atom}|(?i:{'|'.join(escapes)}))" if escapes else atom


@lru_cache(maxsize=1024)
def of_regex(regex: str, place: Place) -> str:
    """Takes all that the regex does, and has the same groups."""
    flags = "(?i)" if _FOLDS_CASE.search(regex) else ""

    def spelt(part: re.Match[str]) -> str:
        if part["escapes"]:
            return f"(?:{part[0]}|{of_text(part[0], place)})"
        return _of_atom(part[0], bool(part["repeats"]), flags, place) if part["atom"] else part[0]

    return _PART.sub(spelt, _QUOTED.sub(_unquoted, regex))


def _unquoted(part: re.Match[str]) -> str:
    """In groups, or a quoted digit could complete a count before it."""
    return part[0] if part[1] is None else "".join(f"(?:{re.escape(each)})" for each in part[1])


@lru_cache(maxsize=1024)
def narrowed(regex: str, place: Place) -> str:
    """The regex, but that no negated class takes the escape of a character that it excludes."""

    def narrow(part: re.Match[str]) -> str:
        if not (negated := _NEGATED.fullmatch(part[0])):
            return part[0]
        takes = re2.compile(part[0]).fullmatch
        if not takes("%") or all(takes(each) or place.settled.fullmatch(each) for each in _ASCII):
            return part[0]
        listed = negated["listed"] or f"\\{negated['named'].lower()}"
        listed = f"\\{listed}" if listed.startswith(("]", "-")) else listed
        return f"(?:[^%{listed}]|%25)"

    result = _PART.sub(narrow, plain := _QUOTED.sub(_unquoted, regex))
    return regex if result == plain else result


def regex_of(test: Pattern, place: Place) -> str:
    return of_regex(narrowed(test.value, place) if test.is_narrowed else test.value, place)


def of_value(test: Pattern) -> Pattern:
    """For a test of a query parameter."""
    if test.compare is Compare.PRESENT or not test.value:
        return test
    if test.compare is Compare.REGEX:
        return Pattern(Compare.REGEX, regex_of(test, QUERY))
    before, after = _AROUND[test.compare]
    folded = f"(?i){re.escape(unquote(test.value))}"
    text = of_regex(folded, QUERY) if test.ignore_case else of_text(test.value, QUERY)
    return Pattern(Compare.REGEX, before + text + after)


def ambiguous_queries(name: str) -> list[tuple[tuple[str, Pattern], ...]]:
    """Tests of a request that gives a parameter twice, or spells its name in another way."""
    start, end = rf"[^?]*\?(?:{_ANY_BYTES}&)?", f"(?:[=&]{_ANY_BYTES})?"
    spelt = of_text(name, QUERY)
    twice = f"{start}{spelt}(?:[=&]{_ANY_BYTES})?&{spelt}{end}"
    as_stated = Pattern(Compare.REGEX, start + re.escape(name) + end, negated=True)
    return [
        ((":path", Pattern(Compare.REGEX, twice)),),
        ((":path", Pattern(Compare.REGEX, start + spelt + end)), (":path", as_stated)),
    ]
