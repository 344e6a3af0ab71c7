"""The characters that one atom of a regex matches, and regexes for them and for their escapes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import re2

Span = tuple[int, int]  # an inclusive range of code points

ASCII = frozenset(map(chr, range(128)))
_LAST = 0x10FFFF
_NON_ASCII = (0x80, _LAST)
_UTF8_RANGES = ((0x80, 0x7FF), (0x800, 0xFFFF), (0x10000, _LAST))  # of 2, 3 and 4 bytes
_LAST_WITH_A_CASE = 0x1E943
_LAST_OCTAL, _LAST_CASE_OF_AN_OCTAL = 0o777, 0x212B
_CODE = re.compile(r"\\x\{([0-9A-Fa-f]+)\}")
_UNICODE_CLASS = re.compile(r"\\[pP](\{[^}]*\}|.)|\\.")
_LONG_S, _KELVIN = 0x17F, 0x212A  # to RE2, these are cases of s and k
# A quarter the size of the exact form. All else that it matches is invalid UTF-8.
_ANY_NON_ASCII = "%(?:[cd]|(?:e|fX%[89ab])X%[89ab])X%[89ab]X".replace("X", "[0-9a-f]")


class Characters(NamedTuple):
    ascii: frozenset[str]
    non_ascii: tuple[Span, ...]

    @property
    def has_all_non_ascii(self) -> bool:
        return self.non_ascii == (_NON_ASCII,)


def _utf8(codes: Iterable[int]) -> bytes:
    return "".join(map(chr, codes)).encode(errors="surrogatepass")


@cache
def _all_up_to(last: int) -> bytes:
    codes = range(last + 1)
    return b"".join(_utf8(codes[start : start + 4096]) for start in codes[::4096])


def _runs(atom: str, samples: bytes) -> list[Span]:
    texts = (
        run.decode(errors="surrogatepass") for run in re2.findall(f"{atom}+".encode(), samples)
    )
    return [(ord(text[0]), ord(text[-1])) for text in texts]


@cache
def _ends_in_unicode_class(name: str) -> frozenset[int]:
    """The first and last code points of each range in a Unicode class.

    The search is slow, so it is made once for each of RE2's classes, and not for each atom.
    """
    return frozenset(end for span in _runs(rf"\p{name}", _all_up_to(_LAST)) for end in span)


def _samples(atom: str, folds_case: bool) -> bytes:
    """Characters to probe the atom with, in order. They include both sides of each range's ends."""
    named = {*map(ord, atom), *(int(code, 16) for code in _CODE.findall(atom))}
    named.update(*map(_ends_in_unicode_class, {*_UNICODE_CLASS.findall(atom)} - {""}))
    last = _LAST_OCTAL + 1
    if folds_case:
        last = (_LAST_CASE_OF_AN_OCTAL if max(named) < last else _LAST_WITH_A_CASE) + 1
    edges = {_LAST, *(code + step for code in named for step in (-1, 0, 1))}
    return _all_up_to(last) + _utf8(sorted(edge for edge in edges if last < edge <= _LAST))


def _within(bounds: Span, spans: Iterable[Span]) -> tuple[Span, ...]:
    clipped = ((max(low, bounds[0]), min(high, bounds[1])) for low, high in spans)
    return tuple((low, high) for low, high in clipped if low <= high)


def _has_no_case(atom: str) -> bool:
    """Whether the atom is one letter of a script without cases, such as Chinese."""
    return len(atom) == 1 and unicodedata.category(atom) == "Lo"


def is_slow_to_probe(atom: str, folds_case: bool) -> bool:
    """Whether `matched_by` takes milliseconds, because it must try thousands of characters."""
    names_non_ascii = not atom.isascii() or "\\x{" in atom
    return "\\p" in atom.lower() or (folds_case and names_non_ascii and not _has_no_case(atom))


@lru_cache(maxsize=1024)
def matched_by(atom: str, folds_case: bool) -> Characters:
    """Asks RE2, so that its classes and case folding need no copy here. A dot matches newlines."""
    folds_case &= not _has_no_case(atom)
    spans = _runs(f"(?s{'i' * folds_case}:{atom})", _samples(atom, folds_case))
    ascii = (chr(n) for low, high in _within((0, 0x7F), spans) for n in range(low, high + 1))
    non_ascii = _within(_NON_ASCII, spans)
    only_odd_cases = atom.isascii() and {*non_ascii} <= {(_LONG_S, _LONG_S), (_KELVIN, _KELVIN)}
    return Characters(frozenset(ascii), () if only_odd_cases else non_ascii)


def _listed(ascii: Iterable[str]) -> str:
    """The text between the brackets of a character class."""
    listed = ""
    for _, run in groupby(enumerate(sorted(ascii)), key=lambda pair: ord(pair[1]) - pair[0]):
        first, *rest = (char if char.isalnum() else f"\\x{ord(char):02x}" for _, char in run)
        listed += f"{first}-{rest[-1]}" if rest else first
    return listed


def unescaped(characters: Characters) -> list[str]:
    """A regex for one of these characters, written without percent-encoding.

    Envoy reads bytes, so a class can match only all non-ASCII characters or none.
    """
    if characters.has_all_non_ascii:
        return [f"[^{_listed(ASCII - characters.ascii)}]"]
    return [f"[{_listed(characters.ascii)}]"] if characters.ascii else []


def escaped(characters: Characters) -> list[str]:
    """Regexes for the characters' percent-escapes, in lower case."""
    spans = [(ord(char), ord(char)) for char in sorted(characters.ascii)]
    if not characters.has_all_non_ascii:
        spans += (span for bounds in _UTF8_RANGES for span in _within(bounds, characters.non_ascii))
    digits = tuple((_utf8([low]).hex(), _utf8([high]).hex()) for low, high in spans)
    forms = [_between(digits)] if digits else []
    return [*forms, _ANY_NON_ASCII] if characters.has_all_non_ascii else forms


@lru_cache(maxsize=1024)
def _between(spans: tuple[tuple[str, str], ...]) -> str:
    """A regex for the escapes in these ranges of hex strings, built one digit at a time."""
    if not spans[0][0]:
        return ""
    rests: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for low, high in spans:
        # Later bytes run from 80 to bf, and the second digit of any byte from 0 to f.
        pairs, odd = divmod(len(low) - 1, 2)
        least, most = "0" * odd + "80" * pairs, "f" * odd + "bf" * pairs
        for digit in (char for char in "0123456789abcdef" if low[0] <= char <= high[0]):
            rest = low[1:] if digit == low[0] else least, high[1:] if digit == high[0] else most
            rests[digit].append(rest)
    digits: defaultdict[str, str] = defaultdict(str)
    for digit, tails in rests.items():
        digits[_between(tuple(tails))] += digit
    choices = "|".join(f"[{_listed(heads)}]{rest}" for rest, heads in digits.items())
    starts_byte = len(spans[0][0]) % 2 == 0
    return "%" * starts_byte + (f"(?:{choices})" if len(digits) > 1 else choices)
