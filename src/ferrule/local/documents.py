"""YAML and JSON, read the way kubectl reads them, within stated limits.

PyYAML parses. Its constructor is not used: it takes dates and `1:30` for other than text, keeps
the last of two equal keys, and has no bound on nesting or on what aliases expand to.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

MAX_DEPTH = 100
MAX_ALIASED_NODES = 1_000_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("true yes on y", True), ("false no off n", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_STRING_TAGS = ("!", "tag:yaml.org,2002:str")


class ParseError(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line  # counted from 0, within the text that was given


def _plain_scalar(text: str) -> Any:
    if text[:1] in _NUMBER_STARTS:
        digits = text.replace("_", "")
        if integer := _INTEGER.fullmatch(digits):
            return int(digits, 8 if integer[1] else 0)
        if _FLOAT.fullmatch(digits):
            return int(number) if (number := float(digits)).is_integer() else number
    return _WORDS.get(text, text)


class _Builder:
    """Turns the events of one YAML document into values."""

    def __init__(self, next_event: Callable[[], Any]) -> None:
        self._next = next_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # a value, and the nodes in it
        self._nodes = 0
        self._aliased_nodes = 0

    def node(self, event: Any, depth: int = 0) -> Any:
        kind, nodes_before = type(event), self._nodes
        self._nodes += 1
        if kind is yaml.ScalarEvent:
            is_text = event.style or event.tag in _STRING_TAGS
            value = event.value if is_text else _plain_scalar(event.value)
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth >= MAX_DEPTH:
            raise _error(event, f"Nesting is deeper than {MAX_DEPTH} levels")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self.node(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - nodes_before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _error(event, f"The anchor {event.anchor} is not defined above")
        value, nodes = self._anchors[event.anchor]
        self._nodes += nodes
        self._aliased_nodes += nodes
        if self._aliased_nodes > MAX_ALIASED_NODES:
            raise _error(event, f"Aliases expand to more than {MAX_ALIASED_NODES:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(key := self._next()) is not yaml.MappingEndEvent:
            name = (
                key.value
                if type(key) is yaml.ScalarEvent and not key.anchor
                else self.node(key, depth)
            )
            if not isinstance(name, str):
                raise _error(key, "A key must be text")
            if name in own:
                raise _error(key, f"The key `{name}` appears twice")
            value = self.node(self._next(), depth)
            if name != "<<":
                own[name] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _error(key, "Only mappings can be merged")
                merged = source | merged
        return _without_nulls(merged | own if merged else own)


def _error(event: Any, message: str) -> ParseError:
    return ParseError(message, event.start_mark.line)


def _without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    """To the API server, a null field is an absent one."""
    if None not in mapping.values():
        return mapping
    return {key: value for key, value in mapping.items() if value is not None}


def parse_yaml(data: bytes) -> Iterator[Any]:
    next_event = yaml.CSafeLoader(data).get_event
    try:
        while event := next_event():
            if type(event) is yaml.DocumentStartEvent:
                yield _Builder(next_event).node(next_event())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        # An unclosed quote or bracket is noticed only at the end, far from the fault.
        if (
            mark
            and error.context_mark
            and (mark.index >= len(data) or "scanning" in (error.context or ""))
        ):
            mark = error.context_mark
        message = " ".join(filter(None, (error.problem, error.context)))
        raise ParseError(f"Invalid YAML: {message}", mark.line if mark else 0) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position)
        raise ParseError(f"Invalid text: {error.reason}", line) from None


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key appears twice")
    return _without_nulls(mapping)


def parse_json(data: bytes) -> Iterator[Any]:
    try:
        yield json.loads(data, object_pairs_hook=_json_object)
    except json.JSONDecodeError as error:
        raise ParseError(f"Invalid JSON: {error.msg}", error.lineno - 1) from None
    except (ValueError, RecursionError) as error:
        raise ParseError(f"Invalid JSON: {error}", 0) from None


@functools.lru_cache(maxsize=1)  # the objects of a list share one text
def _composed(data: bytes) -> list[Any]:
    return list(yaml.compose_all(data, yaml.CSafeLoader))


def line_of(data: bytes, document: int, field: str) -> int:
    """The line of a field like spec.rules[0], or of the nearest one around it, counted from 0."""
    try:
        node = _composed(data)[document]
    except yaml.YAMLError:  # the little of JSON that is not YAML
        return 0
    line: int = node.start_mark.line
    for key, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", field):
        if isinstance(node, yaml.MappingNode):
            children = [(name, value) for name, value in node.value if name.value == key]
        elif isinstance(node, yaml.SequenceNode) and index:
            children = [(item, item) for item in node.value[int(index) :][:1]]
        else:
            children = []
        if not children:
            break
        start, node = children[0]
        line = start.start_mark.line
    return line
