"""What the scenarios find. Each type is one table, and each field one of its columns."""

import statistics
from typing import Annotated, NamedTuple

MIB = 2**20


class Column(NamedTuple):
    title: str
    form: str = "{}"
    unit: float | None = None

    def text(self, value):
        if value is None:
            return ""
        return self.form.format(value / self.unit if self.unit else value)


def _count(title):
    return Annotated[int, Column(title, "{:,}")]


def _milliseconds(title):
    return Annotated[float, Column(title, "{:,.1f} ms", 1e-3)]


def _seconds(title):
    return Annotated[float, Column(title, "{:,.2f} s")]


def _memory(title):
    return Annotated[int, Column(title, "{:,.0f} MiB", MIB)]


class Changes(NamedTuple):
    """Changes"""

    median: _milliseconds("Median")
    p99: _milliseconds("p99")
    delivery: _milliseconds("API server alone")
    cpu: _milliseconds("CPU a change")
    samples: _count("Samples")
    errors: _count("Errors")


class Churn(NamedTuple):
    """Requests during churn"""

    writes: _count("Other writes")
    requests: _count("Requests")
    errors: _count("Errors")


class Memory(NamedTuple):
    """Memory"""

    controller: _memory("Control plane")
    envoy: _memory("One Envoy")


class Burst(NamedTuple):
    """A burst of new routes"""

    routes: _count("Routes")
    writes: _count("Writes of the Gateway")
    counted: _seconds("Until it counts them all")


class Workers(NamedTuple):
    """200 connections over 8 workers"""

    most: _count("The busiest has")
    fewest: _count("The idlest has")


class LongRun(NamedTuple):
    """Memory over many changes"""

    changes: _count("Changes")
    start: _memory("Before")
    first_quarter: _memory("A quarter through")
    half: _memory("Half")
    third_quarter: _memory("Three quarters")
    end: _memory("After")


class ColdStart(NamedTuple):
    """Cold start"""

    ready: _seconds("To ready")
    served: _seconds("To first 200")
    samples: _count("Samples")


class Folder(NamedTuple):
    """From a folder"""

    median: _milliseconds("Save to 200")
    p99: _milliseconds("p99")
    cpu: _milliseconds("CPU a change")
    memory: _memory("Memory")
    cold_start: _seconds("Cold start")
    samples: _count("Samples")
    errors: _count("Errors")


class Sharing(NamedTuple):
    """What routes share"""

    shared: Annotated[str, Column("Shared")]
    controller: _memory("Control plane")
    envoy: _memory("One Envoy")
    controller_ratio: Annotated[float, Column("Control plane, against the base", "{:.2f}x")]
    envoy_ratio: Annotated[float, Column("Envoy, against the base", "{:.2f}x")]
    edit: _seconds("An edit")


class PolicyEdits(NamedTuple):
    """Edits of a Gateway's policy"""

    edit: Annotated[str, Column("Edit")]
    slowest: _seconds("Slowest")
    median: _seconds("Median")
    controller: _seconds("Control plane's CPU")
    envoy: _seconds("Envoy's CPU")
    samples: _count("Samples")


class Page(NamedTuple):
    """Requests to the page"""

    routes: Annotated[str, Column("Routes")]
    requests: Annotated[str, Column("Requests")]
    hold: _milliseconds("Longest hold of the loop")
    cpu: _milliseconds("Most CPU a request")


class WorstObject(NamedTuple):
    """The worst single objects"""

    shape: Annotated[str, Column("Object")]
    verdict: Annotated[str, Column("Quota passed")]
    controller: _memory("Added to the control plane")
    envoy: _memory("Added to Envoy")
    cpu: _seconds("Control plane's CPU")
    delay: _seconds("A neighbour's change")
    stall: _seconds("Slowest `/healthz`")


class Command(NamedTuple):
    """Commands"""

    median: _seconds("Start to exit")
    samples: _count("Samples")


class Requests(NamedTuple):
    """Envoy's CPU a request"""

    traffic: Annotated[str, Column("Traffic")]
    cpu: Annotated[float, Column("CPU a request", "{:,.1f} µs", 1e-6)]
    ratio: Annotated[float, Column("Against minimal", "{:.2f}x")]


class Throughput(NamedTuple):
    """Throughput and latency on one core"""

    traffic: Annotated[str, Column("Traffic")]
    most: Annotated[float, Column("Most requests a second", "{:,.0f}")]
    busy: Annotated[float, Column("Core in use", "{:.0%}")]
    rate: _count("Fixed rate")
    median: Annotated[float, Column("Median", "{:,.2f} ms", 1e-3)]
    p99: Annotated[float, Column("p99", "{:,.2f} ms", 1e-3)]


class AuthMethods(NamedTuple):
    """Envoy's CPU a request, by auth method"""

    method: Annotated[str, Column("Method")]
    cpu: Annotated[float, Column("CPU a request", "{:,.1f} µs", 1e-6)]
    ratio: Annotated[float, Column("Against none", "{:.2f}x")]


class MetricsCpu(NamedTuple):
    """Envoy's CPU a request, by metrics"""

    metrics: Annotated[str, Column("Metrics")]
    cpu: Annotated[float, Column("CPU a request", "{:,.1f} µs", 1e-6)]
    ratio: Annotated[float, Column("Against off", "{:.3f}x")]


class MetricsMemory(NamedTuple):
    """Envoy's memory with every route in use, by metrics"""

    metrics: Annotated[str, Column("Metrics")]
    envoy: _memory("One Envoy")
    ratio: Annotated[float, Column("Against off", "{:.2f}x")]


class Unfinished(NamedTuple):
    """Peers that ran out of time"""

    limit: Annotated[float, Column("Not done after", "{:,.0f} s")]


class Result(NamedTuple):
    scenario: str
    size: int | None
    controller: str
    figures: tuple


def median_and_p99(values):
    return statistics.median(values), statistics.quantiles(values, n=100, method="inclusive")[-1]
