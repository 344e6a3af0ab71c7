"""Hops, as a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ferrule.cli.printing import Terminal, counted
from ferrule.inspect.views import HopView, Security
from ferrule.inspect.words import listed

Cell = tuple[str, str]

_SOON_DAYS = 30
_BADGES: dict[Security, Cell] = {
    "mutual-tls": ("mutual TLS", "blue"),
    "tls": ("TLS", "green"),
    "passthrough": ("passthrough", "cyan"),
    "plaintext": ("plaintext", "yellow"),
    "refused": ("refused", "red"),
}
_HEADINGS = ("CONSUMER", "FOR", "SERVER", "SECURITY", "EXPECTS", "CA", "EXPIRES", "DECIDED BY")


def badge(security: Security) -> Cell:
    return _BADGES[security]


def life_left(days: int | None) -> Cell:
    if days is None:
        return "", ""
    if days < 0:
        return "expired", "red"
    return counted(days, "day"), "yellow" if days < _SOON_DAYS else "dim"


def _cells(hop: HopView) -> list[Cell]:
    cas = listed((_short(each.subject) for each in hop.ca), 1)
    return [
        (hop.consumer, ""),
        (hop.role, "dim"),
        (hop.server, "bold"),
        badge(hop.security),
        (listed(hop.expected_names, 1), ""),
        (cas, "dim"),
        life_left(hop.days_left),
        (hop.decided_by or "", "dim"),
    ]


def _short(subject: str) -> str:
    """The most specific part of a distinguished name."""
    return subject.partition(",")[0].removeprefix("CN=")[:32]


def _notes(hop: HopView) -> Iterator[tuple[Cell, str]]:
    if hop.refusal:
        yield ("", ""), hop.refusal
    for each in hop.probes:
        verdict = (f"{each.fault}  ", "bold red") if each.fault else ("ok  ", "green")
        days = each.certificate and each.certificate.days_left
        life = f" Expires in {counted(days, 'day')}." if days and not each.fault else ""
        yield verdict, f"{each.address}  {each.message}{life}".lstrip()


def print_hops(terminal: Terminal, hops: Sequence[HopView]) -> None:
    for gateway, group in groupby(hops, key=lambda hop: hop.gateway):
        table = [(_cells(hop), [*_notes(hop)]) for hop in group]
        widths = [max(len(cells[n][0]) for cells, _ in table) for n in range(len(_HEADINGS))]
        columns = {n: max(width, len(_HEADINGS[n])) for n, width in enumerate(widths) if width}
        terminal.line((gateway, "bold"))
        for cells, notes in [([(each, "dim") for each in _HEADINGS], []), *table]:
            last = max(n for n in columns if cells[n][0])
            shown = ((*cells[n], width * (n < last)) for n, width in columns.items() if n <= last)
            terminal.line(*((f"  {text:{width or 1}}", style) for text, style, width in shown))
            for verdict, text in notes:
                terminal.line("    ", verdict, text)
        terminal.line()

    counts = Counter(hop.security for hop in hops)
    kinds = ", ".join(f"{counts[s]:,} {words}" for s, (words, _) in _BADGES.items() if counts[s])
    faults = sum(any(each.fault for each in hop.probes) for hop in hops)
    probed = f" {faults:,} failed the probe." if any(hop.probes for hop in hops) else ""
    total = counted(len(hops), "hop")
    terminal.line((f"{total}: {kinds}.{probed}" if hops else f"{total}.", "bold"))
