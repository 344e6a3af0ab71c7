"""Stops other namespaces' wildcard and hostless rules from taking an owned host's requests."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.hostnames import covering, is_wildcard
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import GatewayPort, StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.base.host_claims import DEFAULT_RULE, claimant_of, claims_its_host, one_label
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.host_owners import (
    claimants,
    is_in_gateway_namespace,
    may_serve,
)
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.routes.index import routes_at, streams_at

# The wildcards, and `*`, under which an Ingress or an HTTPProxy has routes on a port.
_wide_hostnames: Index[tuple[GatewayPort, str], bool] = Index("wide_hostnames")


@for_each(routes_at, streams_at, writes=[_wide_hostnames])
def _note_wide_hostname(world: World, key: tuple[ListenerId, str]) -> Iterator[Entry]:
    listener, hostname = key
    if not is_wildcard(hostname):
        return
    ingress_ports = ingress_ports_of(world)
    if not (isinstance(ingress_ports, IngressPorts) and listener.gateway_port in ingress_ports):
        return
    has_routes = any(map(claims_its_host, routes_at.get(world, key)))
    if has_routes or any(map(claims_its_host, streams_at.get(world, key))):
        yield _wide_hostnames.entry((listener.gateway_port, hostname), True)


@derived
def _wide_gateway_ports(world: World, hostname: str) -> tuple[GatewayPort, ...]:
    """The ports where an Ingress or an HTTPProxy has routes for this wildcard or a wider one."""
    ingress_ports = ingress_ports_of(world)
    return tuple(
        gateway_port
        for gateway_port in (ingress_ports if isinstance(ingress_ports, IngressPorts) else ())
        if any(_wide_hostnames.get(world, (gateway_port, name)) for name in covering(hostname))
    )


# Owned hostnames that fall under a wildcard with routes of an Ingress or an HTTPProxy. Each needs
# its own virtual host even where it has no route, or the wildcard would get its requests.
covered_hostnames: Index[tuple[GatewayPort, str], bool] = Index("covered_hostnames")


@for_each(claimants, writes=[covered_hostnames])
def _note_covered_hostname(world: World, hostname: str) -> Iterator[Entry]:
    _, wider, *_ = covering(hostname)
    for gateway_port in _wide_gateway_ports(world, wider):
        yield covered_hostnames.entry((gateway_port, hostname), True)


def _reaches(world: World, hostname: str, route: Route) -> bool:
    """Whether a route of a wider hostname may take this hostname's requests.

    A default backend or an ACME solver in the Gateway's namespace may serve every host.
    """
    if not claims_its_host(route) or may_serve(world, hostname, claimant_of(route)):
        return True
    is_default = route.origin.kind == "Ingress" and route.rule == DEFAULT_RULE
    return (is_default or route.is_acme_challenge) and is_in_gateway_namespace(world, route.origin)


def routes_reaching(world: World, hostname: str, wider: Iterable[Route]) -> Iterator[Route]:
    """Those routes of a wider hostname that may take this one's requests."""
    for route in wider:
        reaches = _reaches(world, hostname, route)
        if is_wildcard(hostname) and reaches != _reaches(world, _deeper_name(hostname), route):
            yield _only_for(one_label(hostname) if reaches else _several_labels(hostname), route)
        elif reaches:
            yield route


def _deeper_name(wildcard: str) -> str:
    """A sample of the names that have several labels in place of the wildcard's star.

    Those may have another owner: an Ingress's or an HTTPProxy's star stands for one label, and a
    Gateway API route's for any number. The sample is not a valid name, so nothing claims it
    exactly.
    """
    return f"-.-{wildcard[1:]}"


def _several_labels(wildcard: str) -> tuple[tuple[str, Pattern], ...]:
    return (("host", Pattern(Compare.REGEX, rf"[^.]+(?:\.[^.]+){{{wildcard.count('.') + 1},}}")),)


def _only_for(host_tests: tuple[tuple[str, Pattern], ...], route: Route) -> Route:
    return replace(route, match=replace(route.match, headers=route.match.headers + host_tests))


def stream_reaches(world: World, hostname: str, route: StreamRoute) -> bool:
    return not claims_its_host(route) or may_serve(world, hostname, route.origin)
