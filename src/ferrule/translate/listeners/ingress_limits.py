"""Cuts an Ingress down to its quota of hosts, before any work is done for each host.

Even a closed host needs a claim, a virtual host and perhaps a filter chain, and one Ingress can
name 100,000 hosts. So an Ingress that is over the quota keeps only its first hosts, and its routes
on those are closed.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.incremental import World, derived
from ferrule.model.hostnames import covering
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import quotas_of
from ferrule.translate.base.inputs import ingress_gateway
from ferrule.translate.base.quotas import Quotas, past_hosts


@derived
def ingress_quotas(world: World, _: None) -> Quotas:
    gateway = ingress_gateway(world)
    return quotas_of(world, gateway) if gateway else Quotas()


class DroppedHosts(NamedTuple):
    """Hostnames that a refused Ingress names, and neither claims nor closes."""

    names: frozenset[str]
    wildcards: frozenset[str]  # every pattern that covers one of the names

    @classmethod
    def of(cls, hostnames: Iterable[str]) -> "DroppedHosts":
        names = frozenset(hostnames)
        parents = {name.partition(".")[2] for name in names}
        return cls(names, frozenset(wider for at in parents for wider in covering(f"*.{at}")))

    def overlap(self, hostname: str) -> bool:
        """Whether a request could match both this hostname and a dropped one."""
        return hostname in self.wildcards or not self.names.isdisjoint(covering(hostname))


class Trimmed(NamedTuple):
    """What is left of an Ingress that is past a quota."""

    ingress: Ingress
    refusal: Problem
    dropped: DroppedHosts


def hostnames_of(ingress: Ingress) -> list[str]:
    """The different hosts of its rules, and then those that are only under `tls`."""
    spec = ingress.spec
    names = chain((rule.host for rule in spec.rules), *(entry.hosts for entry in spec.tls))
    return [*dict.fromkeys(filter(None, names))]


def within_host_quota(ingress: Ingress, quotas: Quotas) -> Ingress | Trimmed:
    """The Ingress itself if it fits, and otherwise one with its first hosts and `tls` entries."""
    spec, names, limit = ingress.spec, hostnames_of(ingress), quotas.object_hosts
    refusal = past_hosts(max(len(names), len(spec.tls)), quotas)
    if refusal is None:
        return ingress
    kept = {"", *names[:limit]}
    rules = tuple(rule for rule in spec.rules if rule.host in kept)
    entries = [entry for entry in spec.tls if not entry.hosts or not kept.isdisjoint(entry.hosts)]
    tls = (
        replace(each, hosts=(*filter(kept.__contains__, each.hosts),)) for each in entries[:limit]
    )
    smaller = replace(ingress, spec=replace(spec, rules=rules, tls=(*tls,)))
    return Trimmed(smaller, refusal, DroppedHosts.of(names[limit:]))
