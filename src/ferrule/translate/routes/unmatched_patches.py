"""Closes an Ingress or an HTTPProxy whose patch matches nothing on any of its hosts."""

from collections import defaultdict
from collections.abc import Mapping

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.base.diagnostics import Diagnostics
from ferrule.translate.base.patches import has_patches
from ferrule.translate.base.placement import Placement
from ferrule.translate.policies.patches import unmatched_patches


def closed_by_unmatched_patches(
    world: World, root: Ref, placements: list[Placement], diagnostics: Mapping[Ref, Diagnostics]
) -> list[Placement]:
    """An HTTPProxy's patch may also match the routes of the proxies that it includes."""
    if not (placements and has_patches(world)):
        return placements
    by_owner: defaultdict[Ref, list[Route]] = defaultdict(list)
    with_streams: set[Ref] = set()  # a stream has a Cluster, and any other patch closes it
    for placed in placements:
        if isinstance(placed.routes, StreamRoute):
            with_streams |= {root, placed.routes.origin}
            continue
        for route in placed.routes:
            for owner in (route.origin, *route.within):
                by_owner[owner].append(route)
    gateway = placements[0].listener.gateway_port.gateway
    problems = {
        owner: found
        for owner, routes in by_owner.items()
        if owner not in with_streams and (found := unmatched_patches(world, gateway, owner, routes))
    }
    if not problems:
        return placements
    for owner, found in problems.items():
        diagnostics[owner].problems += found

    def closed(route: Route) -> Route:
        found = [each for ref in (route.origin, *route.within) for each in problems.get(ref, ())]
        return route.closed_by(*found) if found else route

    return [
        placed
        if isinstance(placed.routes, StreamRoute)
        else placed._replace(routes=tuple(map(closed, placed.routes)))
        for placed in placements
    ]
