"""The metrics that describe the configuration. They are counted at each scrape, and not kept."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ferrule.admin.live import Live
from ferrule.inspect.certificates import expiries
from ferrule.inspect.overview import RULE_STATES, census
from ferrule.inspect.views import Security
from ferrule.ref import Ref
from ferrule.translate.inputs import flaws
from ferrule.translate.listeners import gateways
from ferrule.translate.reports import reports

_HOP_STATES = [each for each in get_args(Security) if each != "refused"]


class Gauges(Collector):
    def __init__(self, live: Live) -> None:
        self._live = live

    def collect(self) -> Iterator[GaugeMetricFamily]:
        world = self._live.world
        served = sorted(gateway for gateway, _ in gateways.items(world))

        def by_gateway(
            name: str, meaning: str, label: str, values: list[str], counts: Counter[tuple[Ref, str]]
        ) -> GaugeMetricFamily:
            family = GaugeMetricFamily(name, meaning, labels=["gateway", label])
            for gateway in served:
                for value in values:
                    family.add_metric([gateway.path, value], counts[gateway, value])
            return family

        rules, hops = census(world)
        meaning = "Rules of routes: closed by a fault, guarded by auth, or open."
        yield by_gateway("ferrule_rules", meaning, "state", [*RULE_STATES], rules)
        meaning = "Distinct ways out of the proxy. Only tls and mutual-tls are verified."
        yield by_gateway("ferrule_hops", meaning, "security", _HOP_STATES, hops)
        proxies = Counter(
            (gateway, "synced" if in_sync else "refusing" if refusals else "behind")
            for gateway, _, in_sync, refusals in self._live.proxies()
        )
        meaning = "Proxies connected to this controller."
        yield by_gateway(
            "ferrule_proxies", meaning, "state", ["synced", "behind", "refusing"], proxies
        )

        troubled = {ref for ref, (report,) in reports.items(world) if report.problems}
        troubled.update(ref for ref, _ in flaws.items(world))
        meaning = "Objects that are invalid, or whose status names a problem."
        yield GaugeMetricFamily("ferrule_objects_with_problems", meaning, len(troubled))
        yield self._expiries()

    def _expiries(self) -> GaugeMetricFamily:
        family = GaugeMetricFamily(
            "ferrule_certificate_expiry_timestamp_seconds",
            "When a certificate in use expires.",
            labels=["purpose", "subject", "object"],
        )
        # Of a CA and its renewal under one name, the later counts. Labels must not repeat.
        latest = {
            (purpose, subject[:200], str(holders[0])): expires
            for expires, subject, purpose, holders in expiries(self._live.world)
        }
        for labels, expires in latest.items():
            family.add_metric(labels, expires.timestamp())
        return family
