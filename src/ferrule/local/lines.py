"""The line number of a field. Computed only when there is a problem to report."""

import contextlib
import functools
import re
import sys
from array import array
from collections.abc import Iterable

import yaml

# The one part of JSON that a YAML parser refuses.
_SURROGATE = re.compile(rb"\\u[dD](?=[89a-fA-F])")
_START_BYTES = 32 << 10


class _Outline:
    """The nodes of a YAML stream in order, in flat arrays: a large file has millions.

    A mapping's value shares the node of its key. Node 0 is the stream, a list of documents.
    """

    def __init__(self, data: bytes) -> None:
        self.lines = array("I", [0])
        self._ends = array("I", [0])  # the node that follows each one's last descendant
        self._keys: list[str | None] = [None]  # `None` for an item of a list
        self._children: dict[int, array[int] | dict[str | None, int]] = {}
        inside = [(0, False)]  # each open collection, and whether it is a mapping
        with contextlib.suppress(yaml.YAMLError):
            self._read(data, inside)
        for node, _ in inside:
            self._ends[node] = len(self.lines)

    def _read(self, data: bytes, inside: list[tuple[int, bool]]) -> None:
        is_value = False  # whether the last node was a key
        for event in yaml.parse(_SURROGATE.sub(rb"\\u0", data), yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                self._ends[inside.pop()[0]] = len(self.lines)
            elif isinstance(event, yaml.NodeEvent):
                is_key = inside[-1][1] and not is_value
                if not is_value:
                    self.lines.append(event.start_mark.line if event.start_mark else 0)
                    self._ends.append(len(self.lines))
                    self._keys.append(sys.intern(getattr(event, "value", "")) if is_key else None)
                is_value = is_key
                if isinstance(event, yaml.CollectionStartEvent):
                    inside.append((len(self.lines) - 1, isinstance(event, yaml.MappingStartEvent)))

    def child(self, parent: int, key: str) -> int | None:
        if parent not in self._children:
            nodes, at = array("I"), parent + 1
            while at < self._ends[parent]:
                nodes.append(at)
                at = self._ends[at]
            is_mapping = nodes and self._keys[nodes[0]] is not None
            self._children[parent] = {self._keys[n]: n for n in nodes} if is_mapping else nodes
        children = self._children[parent]
        if isinstance(children, dict):
            return children.get(key)
        return children[int(key)] if key.isdecimal() and int(key) < len(children) else None


_outline = functools.lru_cache(maxsize=2)(_Outline)  # the objects of a list share one text


def _find(outline: _Outline, steps: Iterable[str]) -> tuple[int, bool]:
    """The line of the last step that exists, and whether all do."""
    node, key = 0, ""
    for step in steps:
        key = f"{key}.{step}" if key else step  # a key may hold dots, as tls.crt does
        if child := outline.child(node, key):
            node, key = child, ""
    return outline.lines[node], not key


def line_of(data: bytes, document: int, field: str) -> int:
    """The line of a field like spec.rules[0], or of its nearest ancestor, counted from 0."""
    steps = str(document), *re.findall(r"[^.\[\]]+", field)
    # Parsing a large object takes long, and a quota's problem names a field near its start.
    line, is_found = _find(_outline(data[:_START_BYTES]), steps)
    return line if is_found or len(data) <= _START_BYTES else _find(_outline(data), steps)[0]
