"""One file's objects. An edit is parsed only where the file differs, so its size hardly matters."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ferrule.local import documents, lines
from ferrule.ref import Ref
from ferrule.resources.decode import UnreadableError, decode, join_fields, objects_in
from ferrule.resources.kinds import Decoded
from ferrule.resources.status import Problem

MAX_FILE_BYTES = 256 << 20

# A chunk is the text from one separator to the next. Its digest stands for it, to save memory.
Digest = bytes

# At the start of a line this ends a YAML document, whatever it stands in.
_SEPARATOR = re.compile(rb"\n(?=---[ \t\r\n])")
_SEPARATOR_BYTES = len(b"\n--- ")


class Finding(NamedTuple):
    """A problem, and where it stands."""

    file: str
    line: int
    ref: Ref | None
    problem: Problem


class BadFileError(Exception):
    """The file may hold a guard that cannot be read, so none of it can be trusted."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.problem.message)
        self.finding = finding


class Definition(NamedTuple):
    decoded: Decoded
    manifest: "Manifest"
    chunk: Digest
    document: int
    field: str  # the path to the object, within a list

    def line_of(self, field: str) -> int:
        first_line, text = self.manifest.find(self.chunk)
        return first_line + lines.line_of(text, self.document, join_fields(self.field, field))


class Edit(NamedTuple):
    data: bytes
    added_chunks: dict[Digest, tuple[Definition, ...]]
    chunk_counts: Counter[Digest]  # how many more, or fewer, of each
    removed: list[Definition]

    @property
    def added(self) -> list[Definition]:
        return [each for definitions in self.added_chunks.values() for each in definitions]


class Manifest:
    def __init__(self, name: str) -> None:
        self.name = name
        self._is_json = name.lower().endswith(".json")
        self._data = b""
        self._chunks: dict[Digest, tuple[Definition, ...]] = {}
        self._counts: Counter[Digest] = Counter()
        self._places: dict[Digest, tuple[int, bytes]] | None = None

    def find(self, chunk: Digest) -> tuple[int, bytes]:
        """A chunk's first line and its text. Only a problem needs them, so they wait for one."""
        self._places = self._places or self._places_in(self._data)
        return self._places[chunk]

    def plan(self, data: bytes) -> Edit:
        """What taking this content would change. Raises `BadFileError`."""
        self.check_size(len(data))
        old, new = (self._data, data) if self._is_json else _differing_parts(self._data, data)
        texts = [(_digest(text), text) for text in self._split(new)]
        counts = Counter(chunk for chunk, _ in texts)
        counts.subtract(map(_digest, self._split(old)))
        added = {
            chunk: tuple(self._parse(chunk, text, data))
            for chunk, text in dict(texts).items()
            if chunk not in self._chunks
        }
        gone = (chunk for chunk, count in counts.items() if self._counts[chunk] + count == 0)
        return Edit(data, added, counts, [each for chunk in gone for each in self._chunks[chunk]])

    def check_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise self.unreadable(1, f"The file is larger than {MAX_FILE_BYTES >> 20} MiB.")

    def accept(self, edit: Edit) -> None:
        self._data, self._places = edit.data, None
        self._chunks.update(edit.added_chunks)
        self._counts.update(edit.chunk_counts)
        for chunk in edit.chunk_counts:
            if not self._counts[chunk]:
                del self._counts[chunk], self._chunks[chunk]

    def unreadable(self, line: int, message: str) -> BadFileError:
        return BadFileError(
            Finding(self.name, line, None, Problem("Accepted", "Unreadable", message))
        )

    def _places_in(self, data: bytes) -> dict[Digest, tuple[int, bytes]]:
        places: dict[Digest, tuple[int, bytes]] = {}
        line = 1
        for text in self._split(data):
            places.setdefault(_digest(text), (line, text))
            line += text.count(b"\n")
        return places

    def _split(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        cuts = [] if self._is_json else [each.end() for each in _SEPARATOR.finditer(data)]
        return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]

    def _parse(self, chunk: Digest, text: bytes, data: bytes) -> Iterator[Definition]:
        parse = documents.parse_json if self._is_json else documents.parse_yaml
        try:
            parsed = list(parse(text))
        except documents.ParseError as error:
            raise self.unreadable(
                self._places_in(data)[chunk][0] + error.line, f"{error}."
            ) from None
        for number, document in enumerate(parsed):
            for field, raw in objects_in(document):
                try:
                    decoded = decode(raw)
                except UnreadableError as error:
                    within = lines.line_of(text, number, join_fields(field, error.problem.field))
                    line = self._places_in(data)[chunk][0] + within
                    raise BadFileError(Finding(self.name, line, error.ref, error.problem)) from None
                if decoded:
                    yield Definition(decoded, self, chunk, number, field)


def _digest(text: bytes) -> Digest:
    return hashlib.blake2b(text, digest_size=15).digest()


def _differing_parts(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """Both texts without the whole documents that they share at the start and at the end."""
    shortest = min(len(old), len(new))
    view = memoryview(new)
    head = _longest(shortest, lambda done, size: old.startswith(view[done:size], done))
    tail = _longest(
        shortest - head,
        lambda done, size: old.endswith(
            view[len(new) - size : len(new) - done], 0, len(old) - done
        ),
    )
    start = head
    while (start := old.rfind(b"\n---", 0, start)) >= 0:
        if start + _SEPARATOR_BYTES <= head and _SEPARATOR.match(old, start):
            break
    after = _SEPARATOR.search(old, len(old) - tail)
    kept = len(old) - after.end() if after else 0
    return old[start + 1 : len(old) - kept], new[start + 1 : len(new) - kept]


def _longest(limit: int, also_equal: Callable[[int, int], bool]) -> int:
    """Bisects for the length of a common run, comparing each byte about once."""
    low, high = 0, limit
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if also_equal(low, middle) else (low, middle - 1)
    return low
