"""Findings and statuses, as text for people and as plain data for programs."""

import json
import sys
import threading
from collections.abc import Iterable
from itertools import chain
from typing import Any, Literal, TextIO

import msgspec
import yaml

from ferrule.cli.usage import may_be_terminal
from ferrule.core.ref import Ref
from ferrule.local.manifest import Finding
from ferrule.resources.status import (
    Condition,
    DetailedCondition,
    GatewayStatus,
    PolicyStatus,
    Report,
    RouteStatus,
    Status,
)

Part = str | tuple[str, str]  # text, or text and its style

_TRUE_WHEN_BAD = ("PartiallyInvalid",)


def _has_colour(file: TextIO) -> bool:
    from rich.console import Console

    return Console(file=file).color_system is not None


def _styled(text: str, style: str) -> str:
    from rich.style import Style

    return Style.parse(style).render(text)


class Terminal:
    """Writes styled lines directly, since rich's layout takes longer than a config update."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stdout
        self._in_colour = may_be_terminal(self._file) and _has_colour(self._file)
        self._lock = threading.Lock()  # a text file loses lines that two threads write at once

    def line(self, *parts: Part) -> None:
        self._write_line("".join(map(self._render, parts)))

    def _render(self, part: Part) -> str:
        text, style = (part, "") if isinstance(part, str) else part
        if not text.isprintable():  # a manifest must not inject terminal escape codes
            text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
        return _styled(text, style) if style and self._in_colour else text

    def findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.line(*finding_parts(finding))

    def json(self, value: Any, indent: int | None = None) -> None:
        self._write_line(json.dumps(value, indent=indent))

    def _write_line(self, text: str) -> None:
        with self._lock:
            self._file.write(text + "\n")

    def flush(self) -> None:
        with self._lock:
            self._file.flush()


def finding_parts(finding: Finding) -> list[Part]:
    subject = f"{finding.ref}  " if finding.ref else ""
    place = f"{finding.file}:{finding.line}  " if finding.file else ""
    return [(place, "red"), (subject, "bold"), finding.problem.message]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _conditions(status: Status) -> Iterable[Condition]:
    if isinstance(status, RouteStatus):
        return chain.from_iterable(parent.conditions for parent in status.parents)
    if isinstance(status, PolicyStatus):
        return chain.from_iterable(ancestor.conditions for ancestor in status.ancestors)
    return status.conditions


def summary(status: Status) -> tuple[str, str]:
    """Returns the conditions as one line of text, and its style."""
    good, bad = [], []
    for condition in _conditions(status):
        if condition.status == "True" and condition.type not in _TRUE_WHEN_BAD:
            good.append(
                condition.type
                if condition.reason == condition.type
                else f"{condition.type} ({condition.reason})"
            )
        else:
            bad.append(f"{condition.type}={condition.status} ({condition.reason})")
        if isinstance(condition, DetailedCondition):
            bad += [warning.message for warning in condition.warnings]
    if isinstance(status, GatewayStatus) and not status.listeners:
        return f"not served: {status.conditions[0].message}", "yellow"
    if not good and not bad:
        return "not in use: no Gateway leads to it", "yellow"
    return ", ".join(dict.fromkeys(good + bad)), "yellow" if bad else "green"


def ref_data(ref: Ref | None) -> dict[str, str]:
    return ref._asdict() if ref else {}


def finding_data(finding: Finding) -> dict[str, Any]:
    problem = finding.problem
    place = {"file": finding.file, "line": finding.line} if finding.file else {}
    return (
        place
        | {"field": problem.field}
        | ref_data(finding.ref)
        | {"reason": problem.reason, "message": problem.message}
    )


def status_data(report: Report) -> Any:
    """The status as the API server would store it, without lastTransitionTime."""

    def complete(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [complete(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {key: complete(item) for key, item in value.items() if item is not None}
        for condition in fields.get("conditions", ()):
            condition["observedGeneration"] = report.generation
        return fields

    return complete(msgspec.to_builtins(report.status))


def warn(message: str) -> None:
    Terminal(sys.stderr).line((message, "yellow"))


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_data(value: Any, output: Literal["yaml", "json"]) -> None:
    if output == "json":
        Terminal().json(value, indent=2)
    else:
        yaml.dump(value, sys.stdout, yaml.CSafeDumper, sort_keys=False)
