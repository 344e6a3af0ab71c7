"""The table that comes first: each headline figure of Ferrule's, beside the best peer's."""

from typing import NamedTuple

from bench import report
from bench.requests import nginx
from bench.requests.lineup import FERRULE, QUIET_FERRULE
from bench.results import Unfinished
from bench.scenarios import PEERS

_LEVEL = 1.02  # a smaller ratio is within the noise of any scenario


class Figure(NamedTuple):
    title: str
    scenario: str
    field: str
    sizes: tuple = (5000,)
    traffic: str | None = None
    ours: str = FERRULE
    rivals: tuple = PEERS
    more_is_better: bool = False
    floor: str | None = None  # another field of ours, to compare with in place of a rival


def _request(title, scenario="requests", sizes=(5000,), traffic="Plain", **more):
    """Its ratio to the minimal configuration, which holds from one run to another."""
    more = {"ours": QUIET_FERRULE} | more
    title = f"CPU a request against minimal, {title}"
    return Figure(title, scenario, "ratio", sizes, traffic, **more)


def _under_load(traffic):
    most = Figure(f"Requests a second, {traffic}", "throughput", "most", (500,), traffic)
    most = most._replace(ours=QUIET_FERRULE, more_is_better=True)
    p99 = most._replace(title=f"p99 at a fixed rate, {traffic}", field="p99", more_is_better=False)
    return most, p99


_HOST_COUNTS = (10, 500, 5000)
_LOADS = [
    figure
    for traffic in ("HTTP/1.1", "HTTP/2", "New TLS connections", "1 MiB bodies")
    for figure in _under_load(traffic)
]
FIGURES = (
    Figure("Create to first 200", "create", "median"),
    Figure("The same, against the API server alone", "create", "median", floor="delivery"),
    Figure("The same, where hosts share a long prefix", "shared-prefix", "median"),
    Figure("The same, on one hostname", "one-hostname", "median"),
    Figure("The same, for a wildcard", "wildcard", "median"),
    Figure("A Gateway counts a new route", "attached-routes", "median"),
    Figure("Writes of the Gateway in a burst of routes", "burst", "writes"),
    Figure("A renewed certificate is served", "certificate", "median"),
    Figure("A changed endpoint is served", "endpoint", "median"),
    Figure("Controller's CPU a change", "create", "cpu"),
    Figure("Controller's memory", "memory", "controller"),
    Figure("Controller's memory, from a folder", "run-memory", "controller", (50_000,)),
    Figure("Cold start to first 200", "cold-start", "served"),
    Figure("A proxy's memory", "memory", "envoy"),
    Figure("A proxy's memory, with HTTPS hosts", "tls-host", "envoy", (2000,)),
    _request("plain", sizes=_HOST_COUNTS),
    _request("TLS", sizes=_HOST_COUNTS, traffic="TLS"),
    _request("external auth", sizes=_HOST_COUNTS, traffic="External auth"),
    _request("plain, with Ferrule's log and metrics", ours=FERRULE),
    _request("hosts with a long prefix", "requests-shared-prefix"),
    _request("the last route on one hostname", "crowded-host"),
    Figure("Of 200 connections, the busiest of 8 workers has", "workers", "most", (100,)),
    Figure("The idlest has", "workers", "fewest", (100,), more_is_better=True),
    *_LOADS,
    _LOADS[0]._replace(title="Requests a second, HTTP/1.1, against nginx", rivals=(nginx.NAME,)),
)


def _verdict(ours, theirs, more_is_better):
    low, high = sorted((ours, theirs))
    if high <= low * _LEVEL:
        return "level"
    word = "better" if (ours > theirs) == more_is_better else "**worse**"
    if low == 0:
        return word
    ratio = high / low
    return f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}x {word}"


def _row(figure, size, found, unfinished):
    """`found` has the figures at this size, by whose they are."""
    own = found[figure.ours]
    column = report.columns_of(type(own))[figure.field]
    ours = getattr(own, figure.field)
    rivals = {name: getattr(found[name], figure.field) for name in figure.rivals if name in found}
    late = [name for name in figure.rivals if name in unfinished and name not in found]
    if figure.floor:
        rivals, late = {"API server": getattr(own, figure.floor)}, []
    cells = ["", "", ""]
    if rivals:
        best = (max if figure.more_is_better else min)(rivals, key=rivals.get)
        cells = [
            column.text(rivals[best]),
            best,
            _verdict(ours, rivals[best], figure.more_is_better),
        ]
    if late:
        cells[1] = f"{cells[1]} ({' and '.join(late)} did not finish)".lstrip()
    return report.line(figure.title, f"{size:,}", column.text(ours), *cells)


def _rows(figure, results):
    of_scenario = [each for each in results if each.scenario == figure.scenario]
    fitting = [
        each
        for each in of_scenario
        if figure.field in each.figures._fields
        and getattr(each.figures, "traffic", None) == figure.traffic
    ]
    measured = sorted({each.size for each in fitting if each.controller == figure.ours})
    for size in [size for size in figure.sizes if size in measured] or measured[-1:]:
        found = {each.controller: each.figures for each in fitting if each.size == size}
        unfinished = {
            each.controller
            for each in of_scenario
            if each.size == size and isinstance(each.figures, Unfinished)
        }
        yield _row(figure, size, found, unfinished)


def tables(results):
    """One table, if any of its figures was measured. Another size stands in for a missing one."""
    if rows := [row for figure in FIGURES for row in _rows(figure, results)]:
        head = report.line("Figure", "Size", "Ferrule", "The best peer's", "Peer", "Ferrule is")
        yield "\n".join(["### At a glance\n", head, "|---|--:|--:|--:|---|---|", *rows])
