"""Runs each routing object through its API's translation, and indexes what comes out."""

from collections.abc import Iterator

from ferrule.incremental import Entry, Index, World, for_each
from ferrule.model.hops import Hop
from ferrule.model.ports import Entrance
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.http_route import HTTPRoute
from ferrule.translate.gateway_api.http_routes import translate_http_route
from ferrule.translate.inputs import table
from ferrule.translate.reports import reports
from ferrule.translate.translation import ListenerId

# By entrance, the listener's hostname, and the routes' hostname.
routes_at: Index[tuple[Entrance, str, str], Route] = Index()
attached_routes: Index[ListenerId, Ref] = Index()
# By gateway and hop.
hop_users: Index[tuple[Ref, Hop], Ref] = Index()
# By routing object or Service: the gateways that serve it or lead to it.
gateways_of: Index[Ref, Ref] = Index()


@for_each(table(HTTPRoute))
def _translate(world: World, ref: Ref) -> Iterator[Entry]:
    placements, services, report = translate_http_route(world, ref)
    for listener, hostnames, routes, accepted in placements:
        gateway = listener.entrance.gateway
        yield gateways_of.entry(ref, gateway)
        if accepted:
            yield attached_routes.entry(listener, ref)
        for route in routes:
            for hostname in hostnames:
                yield routes_at.entry((listener.entrance, listener.hostname, hostname), route)
            for hop in route.hops():
                yield hop_users.entry((gateway, hop), ref)
    for gateway, service in services:
        yield gateways_of.entry(service, gateway)
    if report:
        yield reports.entry(ref, report)
