"""The controller's Prometheus metrics."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Gauge, Histogram, Info, ProcessCollector
from prometheus_client import Counter as CounterMetric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ferrule import __version__
from ferrule.admin.live import Live
from ferrule.core.ref import Ref
from ferrule.envoy.resource import XdsType
from ferrule.inspect import Steps, counts
from ferrule.inspect.counts import Expiries
from ferrule.inspect.views import Security
from ferrule.resources.kept import KEPT_KINDS
from ferrule.translate.base.refused_edits import refused_edits
from ferrule.translate.listeners.index import gateways
from ferrule.translate.routes.rule_states import RuleState
from ferrule.translate.status.problem_counts import problem_counts

_HOP_STATES = [state for state in get_args(Security) if state != "refused"]
_PROXY_STATES = ("synced", "behind", "refusing")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("ferrule_build", "The running version.", registry=registry).info(
            {"version": __version__}
        )
        self.translation_seconds = Histogram(
            "ferrule_translation_seconds",
            "Time from a batch of changes to the Envoy resources for it.",
            buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5),
            registry=registry,
        )
        self.propagation_seconds = Histogram(
            "ferrule_propagation_seconds",
            "Time from new Envoy resources to a proxy's having accepted them all.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
            registry=registry,
        )
        self.leader = Gauge(
            "ferrule_leader", "Whether this replica writes to the cluster.", registry=registry
        )
        self._nacks = CounterMetric(
            "ferrule_xds_nacks", "Responses that a proxy refused.", ["kind"], registry=registry
        )
        for kind in XdsType:
            self._nacks.labels(kind.name.lower())

    def count_nack(self, kind: XdsType) -> None:
        self._nacks.labels(kind.name.lower()).inc()


class Gauges(Collector):
    """Gauges of the configuration. `collect` cannot await a commit, so call `refresh` first."""

    def __init__(self, live: Live, expiries: Expiries) -> None:
        self._live = live
        self._expiries = expiries
        self._families: list[GaugeMetricFamily] = []

    async def refresh(self) -> None:
        if self._live.has_started():
            self._families = await self._live.in_turns(self._measure())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        help_text = (
            "Whether the first build is still running. Configuration gauges appear after it."
        )
        yield GaugeMetricFamily("ferrule_starting", help_text, not self._families)
        yield from self._families

    def _measure(self) -> Steps[list[GaugeMetricFamily]]:
        expiries = yield from self._measure_expiries()
        return [*self._counts(), self._refused_edits(), expiries]

    def _counts(self) -> Iterator[GaugeMetricFamily]:
        world = self._live.world
        served = sorted(gateway for gateway, _ in gateways.items(world))

        def by_gateway(
            name: str,
            help_text: str,
            label: str,
            values: Iterable[str],
            totals: Mapping[Ref, Counter[Any]],
        ) -> GaugeMetricFamily:
            family = GaugeMetricFamily(name, help_text, labels=["gateway", label])
            for gateway in served:
                for value in values:
                    family.add_metric([gateway.path, value], totals.get(gateway, Counter())[value])
            return family

        rules, hops = counts.rules.counts(world), counts.hops.counts(world)
        help_text = "Rules of routes: closed by an error, guarded by auth or an IP filter, or open."
        yield by_gateway("ferrule_rules", help_text, "state", get_args(RuleState), rules)
        help_text = "Distinct connections from the proxy. Only tls and mutual-tls are verified."
        yield by_gateway("ferrule_hops", help_text, "security", _HOP_STATES, hops)
        proxies: defaultdict[Ref, Counter[str]] = defaultdict(Counter)
        for gateway, _, in_sync, refusals in self._live.proxies():
            proxies[gateway]["synced" if in_sync else "refusing" if refusals else "behind"] += 1
        help_text = "Proxies connected to this controller."
        yield by_gateway("ferrule_proxies", help_text, "state", _PROXY_STATES, proxies)
        with_problems = len(problem_counts.counts(world))
        help_text = "Objects that are invalid, or whose status names a problem."
        yield GaugeMetricFamily("ferrule_objects_with_problems", help_text, with_problems)

    def _refused_edits(self) -> GaugeMetricFamily:
        by_kind = Counter(ref.kind for ref, _ in refused_edits.items(self._live.world))
        help_text = "Objects that are not served as written, because an edit was not accepted."
        family = GaugeMetricFamily("ferrule_refused_edits", help_text, labels=["kind"])
        for kind in KEPT_KINDS:
            family.add_metric([kind], by_kind[kind])
        return family

    def _measure_expiries(self) -> Steps[GaugeMetricFamily]:
        in_use = yield from self._expiries.find()
        # A renewed CA has the same labels as the old one, so keep only the later expiry.
        latest: dict[tuple[str, ...], float] = {}
        for (expires, subject, purpose), sources in in_use.items():
            labels: tuple[str, ...] = purpose, subject[:200], str(min(sources))
            latest[labels] = max(expires.timestamp(), latest.get(labels, float("-inf")))
            yield
        family = GaugeMetricFamily(
            "ferrule_certificate_expiry_timestamp_seconds",
            "When a certificate in use expires.",
            labels=["purpose", "subject", "object"],
        )
        for labels, timestamp in latest.items():
            family.add_metric(labels, timestamp)
            yield
        return family
