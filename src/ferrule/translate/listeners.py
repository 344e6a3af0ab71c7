"""Indexes the listeners of every API by port and hostname."""

from collections.abc import Iterator

from ferrule.incremental import Entry, Index, Output, World, for_each
from ferrule.model.hostnames import covering
from ferrule.model.ports import Entrance, Listener
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway
from ferrule.resources.listener_set import ListenerSet
from ferrule.translate.gateway_api.listeners import plan_of
from ferrule.translate.inputs import table
from ferrule.translate.translation import ListenerId

# The gateways that need a proxy.
gateways: Output[Ref, bool] = Output()
entrances: Index[Ref, Entrance] = Index()
# By entrance and hostname: the listener that owns it, and whether others lie under it.
listener_hostnames: Index[tuple[Entrance, str], ListenerId] = Index()
narrower_hostnames: Index[tuple[Entrance, str], bool] = Index()
# A listener that is served, or `None` for one that only keeps its hostname from others.
listeners_on: Index[Entrance, tuple[ListenerId, Listener | None]] = Index()


@for_each(table(Gateway), table(ListenerSet))
def _place_listeners(world: World, ref: Ref) -> Iterator[Entry]:
    plan = plan_of(world, ref)
    if plan is None or plan.problems:
        return
    yield gateways.entry(plan.gateway, True)
    for each in plan.listeners:
        if not each.owns_hostname:
            continue
        id = each.door.id
        yield listener_hostnames.entry((id.entrance, id.hostname), id)
        for wider in list(covering(id.hostname))[1:]:
            yield narrower_hostnames.entry((id.entrance, wider), True)
        listener = Listener(
            id.hostname, "http" if "HTTP" in each.protocol else None, each.termination
        )
        yield listeners_on.entry(id.entrance, (id, listener if each.is_served else None))
        if each.is_served:
            yield entrances.entry(plan.gateway, id.entrance)
