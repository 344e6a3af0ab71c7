"""Which of the users' objects are behind a resource that Envoy refused."""

from ferrule.compiler.hops import gateway_hops
from ferrule.compiler.hosts import hosts_in_table
from ferrule.envoy import clusters
from ferrule.envoy.resource import Kind
from ferrule.incremental import World
from ferrule.ref import Ref
from ferrule.translate.routing import hop_users


def blame(world: World, gateway: Ref, kind: Kind, name: str) -> list[Ref]:
    """Call it between commits. It searches every hop, which is cheap enough for a refusal."""
    if kind is Kind.ROUTES:
        hosts = hosts_in_table(world, gateway, name)
        return sorted({route.origin for host in hosts for route in host.routes})
    users: set[Ref] = set()
    for hop in gateway_hops.get(world, gateway):
        cluster = clusters.cluster(hop)
        if (kind, name) in ((Kind.CLUSTER, cluster.name), *cluster.needs):
            users.update(hop_users.get(world, (gateway, hop)))
    return sorted(users)
