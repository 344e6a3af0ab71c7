"""What `explain`, `hops` and `diff` share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from ferrule.cli.printing import Terminal
from ferrule.cli.sources import SourceFlags
from ferrule.cli.usage import BAD_CONFIGURATION
from ferrule.incremental import World
from ferrule.local.manifest import Finding
from ferrule.translate.inputs import Settings


def refuse(findings: Sequence[Finding], why: str) -> NoReturn:
    errors = Terminal(sys.stderr)
    for finding in findings:
        errors.finding(finding)
    errors.line((f"No answer: {why}.", "bold"))
    sys.exit(BAD_CONFIGURATION)


def world_of(source: SourceFlags, paths: Sequence[Path], settings: Settings | None = None) -> World:
    """Exits on what `run` would not start on, since any answer might leave out a guard."""
    read = source.translated(paths, settings)
    if blockers := read.blockers():
        refuse(blockers, "what could not be read may have held a guard")
    return read.world


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())
