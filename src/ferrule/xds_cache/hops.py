"""What routes refer to: each hop's cluster, endpoints and secrets, and guards' resources."""

from collections.abc import Iterator
from functools import partial

from ferrule.core.ref import Ref
from ferrule.envoy import clusters, tls
from ferrule.envoy.filters import guards
from ferrule.envoy.resource import XdsResource, XdsType
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.certificates import Identity, Roots
from ferrule.model.guards import Guard
from ferrule.model.hops import Hop, Tls
from ferrule.translate.policies.stubs import full_guards
from ferrule.translate.routes.index import guard_users, hop_users
from ferrule.translate.upstreams.servers import addresses_of
from ferrule.xds_cache.hosts import hosts_in_table
from ferrule.xds_cache.output import resources, serve

gateway_hops: Index[Ref, Hop] = Index("gateway_hops")


@derived
def _hop_secret(_: World, material: Roots | Identity) -> XdsResource:
    return tls.hop_secret(material)


@for_each(hop_users, writes=[gateway_hops, resources])
def _compile_hop(world: World, key: tuple[Ref, Hop]) -> Iterator[Entry]:
    gateway, hop = key
    yield gateway_hops.entry(gateway, hop)
    cluster = clusters.cluster(hop)
    yield serve(gateway, cluster)
    if not hop.server.dns_names:
        endpoints = clusters.hop_endpoints(cluster.name, hop, partial(addresses_of, world))
        yield serve(gateway, endpoints)
    if isinstance(hop.security, Tls):
        for material in tls.materials_of(hop.security):
            yield serve(gateway, _hop_secret(world, material))


@for_each(guard_users, writes=[resources])
def _compile_guards(world: World, key: tuple[Ref, tuple[Guard, ...]]) -> Iterator[Entry]:
    gateway, route_guards = key
    needed = guards.resources(full_guards(world, route_guards))
    return (serve(gateway, resource) for resource in needed)


def served_guards(world: World) -> Iterator[Guard]:
    for (_, route_guards), _ in guard_users.items(world):
        yield from full_guards(world, route_guards)


def blame(world: World, gateway: Ref, kind: XdsType, name: str) -> list[Ref]:
    """The objects behind a resource that Envoy refused. It searches every hop: NACKs are rare."""
    if kind is XdsType.ROUTES:
        hosts = hosts_in_table(world, gateway, name)
        return sorted({route.origin for host in hosts for route in host.routes})
    users: set[Ref] = set()
    for hop in gateway_hops.get(world, gateway):
        cluster = clusters.cluster(hop)
        if (kind, name) in ((XdsType.CLUSTER, cluster.name), *cluster.needs):
            users.update(hop_users.get(world, (gateway, hop)))
    return sorted(users)
