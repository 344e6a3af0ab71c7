"""One file's objects. An edit is parsed only where the file differs, so its size hardly matters."""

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
    chunk: bytes  # the text from one separator to the next
    document: int
    field: str  # the path to the object, within a list

    def line_of(self, field: str) -> int:
        within = lines.line_of(self.chunk, self.document, join_fields(self.field, field))
        return self.manifest.first_line(self.chunk) + within


class Edit(NamedTuple):
    data: bytes
    added_chunks: dict[bytes, tuple[Definition, ...]]
    chunk_counts: Counter[bytes]  # how many more, or fewer, of each
    removed: list[Definition]

    @property
    def added(self) -> list[Definition]:
        return [each for definitions in self.added_chunks.values() for each in definitions]


class Manifest:
    def __init__(self, name: str) -> None:
        self.name = name
        self._is_json = name.lower().endswith(".json")
        self._data = b""
        self._chunks: dict[bytes, tuple[Definition, ...]] = {}
        self._counts: Counter[bytes] = Counter()
        self._lookups = 0
        self._first_lines: dict[bytes, int] = {}

    def first_line(self, chunk: bytes) -> int:
        """Found by a search for the first few, and by one pass over the file once many are."""
        self._lookups += 1
        if self._lookups > 10 and not self._first_lines:
            line = 1
            for each in self._split(self._data):
                self._first_lines.setdefault(each, line)
                line += each.count(b"\n")
        return self._first_lines.get(chunk) or _line_at(self._data, chunk)

    def plan(self, data: bytes) -> Edit:
        """What taking this content would change. Raises `BadFileError`."""
        self.check_size(len(data))
        old, new = (self._data, data) if self._is_json else _differing_parts(self._data, data)
        counts = Counter(self._split(new))
        counts.subtract(self._split(old))
        added = {
            chunk: tuple(self._parse(chunk, data))
            for chunk, count in counts.items()
            if count > 0 and chunk not in self._chunks
        }
        gone = (chunk for chunk, count in counts.items() if self._counts[chunk] + count == 0)
        return Edit(data, added, counts, [each for chunk in gone for each in self._chunks[chunk]])

    def check_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise self.unreadable(1, f"The file is larger than {MAX_FILE_BYTES >> 20} MiB.")

    def accept(self, edit: Edit) -> None:
        self._data, self._lookups, self._first_lines = edit.data, 0, {}
        self._chunks.update(edit.added_chunks)
        self._counts.update(edit.chunk_counts)
        for chunk in edit.chunk_counts:
            if not self._counts[chunk]:
                del self._counts[chunk], self._chunks[chunk]

    def unreadable(self, line: int, message: str) -> BadFileError:
        return BadFileError(
            Finding(self.name, line, None, Problem("Accepted", "Unreadable", message))
        )

    def _split(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        cuts = [] if self._is_json else [each.end() for each in _SEPARATOR.finditer(data)]
        return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]

    def _parse(self, chunk: bytes, data: bytes) -> Iterator[Definition]:
        parse = documents.parse_json if self._is_json else documents.parse_yaml
        try:
            parsed = list(parse(chunk))
        except documents.ParseError as error:
            raise self.unreadable(_line_at(data, chunk) + error.line, f"{error}.") from None
        for number, document in enumerate(parsed):
            for field, raw in objects_in(document):
                try:
                    decoded = decode(raw)
                except UnreadableError as error:
                    within = lines.line_of(chunk, number, join_fields(field, error.problem.field))
                    line = _line_at(data, chunk) + within
                    raise BadFileError(Finding(self.name, line, error.ref, error.problem)) from None
                if decoded:
                    yield Definition(decoded, self, chunk, number, field)


def _line_at(data: bytes, chunk: bytes) -> int:
    """Passes over places where the same text is only part of another document."""
    start = data.find(chunk)
    while start >= 0 and not (_is_cut(data, start) and _is_cut(data, start + len(chunk))):
        start = data.find(chunk, start + 1)
    return data.count(b"\n", 0, max(start, 0)) + 1


def _is_cut(data: bytes, position: int) -> bool:
    return position in (0, len(data)) or bool(_SEPARATOR.match(data, position - 1))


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
