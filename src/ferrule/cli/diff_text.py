"""Changes to traffic, under a heading for each kind."""

from collections.abc import Sequence
from itertools import groupby

from ferrule.cli.printing import Terminal, counted
from ferrule.inspect.diff import Change
from ferrule.inspect.words import listed

_HEADINGS = {
    "weaker": ("Weaker: auth or verification is lost", "!", "red"),
    "broken": ("Broken", "x", "red"),
    "removed": ("Removed", "-", "yellow"),
    "changed": ("Changed", "~", "cyan"),
    "added": ("Added", "+", "green"),
}


def _rules(change: Change) -> str | None:
    old, new = change.old_rule, change.new_rule
    return f"{new} takes these requests from {old}" if old and new and old != new else new or old


def print_changes(terminal: Terminal, changes: Sequence[Change]) -> None:
    totals = []
    for kind, group in groupby(changes, key=lambda change: change.kind):
        heading, sign, style = _HEADINGS[kind]
        terminal.line((heading, f"bold {style}"))
        of_kind = [*group]
        for change in of_kind:
            requests = f"  {change.requests}" if change.requests else ""
            terminal.line((f"  {sign} ", style), (listed(change.where), "bold"), (requests, "cyan"))
            if rules := _rules(change):
                terminal.line((f"      {rules}", "dim"))
            for effect in change.effects:
                terminal.line(f"      {effect}")
        terminal.line()
        totals.append(f"{len(of_kind):,} {kind}")
    total = f"{counted(len(changes), 'change')}: {', '.join(totals)}."
    terminal.line((total if changes else "Nothing changes for traffic.", "bold"))
