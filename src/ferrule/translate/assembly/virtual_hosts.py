"""Assembles each virtual host from its placed routes, and binds it to its TLS connections."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.guards import has_stubs
from ferrule.model.hops import Refused
from ferrule.model.hostnames import ANY_HOST, covering
from ferrule.model.patches import Patch, applying_to, ordered
from ferrule.model.ports import DEFAULT_BINDING, GatewayPort, Host, SniBinding
from ferrule.model.routes import Route
from ferrule.translate.assembly.ambiguous_requests import without_bypasses
from ferrule.translate.assembly.cookie_domains import with_cookie_domains
from ferrule.translate.assembly.patches import closed_by_lost_patches, has_port_patches
from ferrule.translate.assembly.ports import listeners_at, ports
from ferrule.translate.assembly.route_patches import may_have_patched_routes, with_patches_retried
from ferrule.translate.base.host_claims import claimant_of
from ferrule.translate.base.patches import OUTCOME_INDEXES, has_patches, outcome_entries
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.certificate_policies import NO_PLAINTEXT, sni_binding_of
from ferrule.translate.listeners.conflicts import family_of
from ferrule.translate.listeners.host_owners import winning_tls_claim
from ferrule.translate.listeners.index import (
    borrowed_listeners,
    chain_over,
    gateway_ports,
    listener_hostnames,
    listener_over,
    served_hostname,
)
from ferrule.translate.policies.oidc import with_logins_first
from ferrule.translate.policies.stubs import with_full_guards
from ferrule.translate.routes.fallthrough import covered_hostnames, routes_reaching
from ferrule.translate.routes.index import routes_at
from ferrule.translate.routes.refusals import with_widened_last
from ferrule.translate.routes.rule_states import refuses_plaintext

_MANY_ROUTES = 100


@derived
def _has_fallback(world: World, gateway_port: GatewayPort) -> bool | None:
    """`None` unless the port serves HTTPS. Renewing the certificate leaves this unchanged."""
    for port in ports.get(world, gateway_port):
        if port.socket.secure and port.serves_http:
            return port.fallback is not None
    return None


# By port and listener hostname, where the binding is not the default. Most gateways have none.
_sni_bindings: Index[tuple[GatewayPort, str], SniBinding] = Index(
    "sni_bindings", sparse_by=lambda key: key[0].gateway
)
# Hostnames that need a virtual host even with no routes, so that no wildcard's routes serve them.
withheld_hostnames: Index[tuple[GatewayPort, str], bool] = Index("withheld_hostnames")


@for_each(listeners_at, writes=[_sni_bindings])
def _note_sni_binding(world: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    (listener,), has_fallback = listeners_at.get(world, key), _has_fallback(world, key[0])
    binding = DEFAULT_BINDING if has_fallback is None else sni_binding_of(listener, has_fallback)
    if binding != DEFAULT_BINDING:
        yield _sni_bindings.entry(key, binding)


@for_each(_sni_bindings, writes=[withheld_hostnames])
def _withhold_from_plaintext(world: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    (binding,) = _sni_bindings.get(world, key)
    for port in gateway_ports.get(world, key[0].gateway) if binding.client_validation else ():
        if family_of(world, port) == "HTTP":
            yield withheld_hostnames.entry((port, key[1]), True)


@for_each(covered_hostnames, borrowed_listeners, writes=[withheld_hostnames])
def _withhold_from_other_namespaces(_: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    yield withheld_hostnames.entry(key, True)


def _sni_binding_at(world: World, gateway_port: GatewayPort, name: str) -> SniBinding:
    chain = chain_over(world, gateway_port, name)
    sni_bindings = _sni_bindings.get(world, (gateway_port, chain[0])) if chain else ()
    return next(iter(sni_bindings), DEFAULT_BINDING)


def _needing_certificates(world: World, plain: GatewayPort, host: Host) -> Iterator[Route]:
    """The routes of a plaintext host that ask for client certificates on an HTTPS port."""
    for gateway_port in gateway_ports.get(world, plain.gateway):
        secure = listener_over(world, gateway_port, host.name)
        if not (secure and _sni_binding_at(world, gateway_port, host.name).client_validation):
            continue
        claim = None if secure.name else winning_tls_claim(world, secure.hostname)
        for route in host.routes:
            if not claim or claim.binds(host.name, claimant_of(route).namespace):
                yield route
        if claim and (owner := listener_over(world, plain, host.name)):
            yield from routes_at.get(world, (owner, claim.hostname))


def _with_sni_binding(world: World, gateway_port: GatewayPort, host: Host) -> Host:
    """A host that asks for certificates on one port is closed to plaintext on all."""
    sni_binding = _sni_binding_at(world, gateway_port, host.name)
    routes: Iterable[Route] = host.routes
    if isinstance(sni_binding.client_validation, Refused):
        refusal = replace(sni_binding.client_validation, cause=Cause.AUTH)
        routes = (route.closed_by(refusal) for route in routes)
    elif family_of(world, gateway_port) == "HTTP":
        withheld = set(filter(refuses_plaintext, _needing_certificates(world, gateway_port, host)))
        routes = (
            replace(route, action=NO_PLAINTEXT) if route in withheld else route for route in routes
        )
    return replace(host, routes=tuple(routes), sni_binding=sni_binding)


def _is_crowded(world: World, owner: ListenerId, name: str) -> bool:
    """Whether the host has many routes of its own. Hostless routes count for their listener's."""
    own = (it for it in (name, ANY_HOST) if served_hostname(owner, it) == name)
    return any(len(routes_at.get(world, (owner, it))) > _MANY_ROUTES for it in own)


@derived
def _crowded_host(world: World, key: tuple[GatewayPort, str]) -> Host | None:
    """A host with many routes, cached while it is served so that the page can reuse it."""
    chain = chain_over(world, *key)
    return _assembled(world, *key, chain, shadowed=False) if chain else None


def host_at(
    world: World, gateway_port: GatewayPort, name: str, shadowed: bool = True
) -> Host | None:
    """`stubbed_host_at`, with the settings of every guard."""
    host = stubbed_host_at(world, gateway_port, name, shadowed)
    if host and any(has_stubs(route.guards) for route in host.routes if route.guards):
        return replace(host, routes=tuple(with_full_guards(world, it) for it in host.routes))
    return host


def stubbed_host_at(
    world: World, gateway_port: GatewayPort, name: str, shadowed: bool = True
) -> Host | None:
    """A host has the routes of its listener for every hostname that covers it, narrowest first.

    No request gets past a catch-all route. Unless `shadowed` is set, the wider hostnames behind
    one are not read, so that a change to their routes does not recompute this host.
    """
    chain = chain_over(world, gateway_port, name)
    if chain is None:
        return None
    if _is_crowded(world, chain[1], name):
        host = _crowded_host(world, (gateway_port, name))
        has_routes = (bool(routes_at.get(world, (chain[1], it))) for it in covering(name))
        may_shadow = host and host.routes and host.routes[-1].match.takes_everything
        if not (shadowed and may_shadow and sum(has_routes) > 1):
            return host
    return _assembled(world, gateway_port, name, chain, shadowed)


def _assembled(
    world: World,
    gateway_port: GatewayPort,
    name: str,
    chain: tuple[str, ListenerId],
    shadowed: bool,
) -> Host:
    chain_hostname, owner = chain
    routes: list[Route] = []
    patches: list[Patch] = []
    for pattern in covering(name):
        placed = sorted(routes_at.get(world, (owner, pattern)), key=attrgetter("precedence"))
        placed = with_widened_last(placed)
        if placed and pattern != name:
            placed = list(routes_reaching(world, name, placed))
        # A wildcard's patch may be a guard, so it goes to each host that its routes can serve.
        if not (routes and routes[-1].match.takes_everything):
            patches += (patch for route in placed for patch in route.patches)
        if routes and placed:
            # A route with several hostnames that cover the host counts at the most specific.
            routes = with_logins_first([*dict.fromkeys(routes + placed)])
        else:
            routes += placed
        if not shadowed and routes and routes[-1].match.takes_everything:
            break
    host = Host(name, chain_hostname, tuple(routes))
    if patches:
        host = replace(host, patches=ordered(applying_to("VirtualHost", patches)))
    if has_port_patches(world, gateway_port.gateway):
        tried = [port.patches for port in ports.get(world, gateway_port)]
        tried += (it.patches for it in listeners_at.get(world, (gateway_port, chain_hostname)))
        host = closed_by_lost_patches(world, owner, host, tried)
    host = with_cookie_domains(world, gateway_port.gateway, host)
    if _sni_bindings.has_group(world, gateway_port.gateway):
        host = _with_sni_binding(world, gateway_port, host)
    return with_patches_retried(world, gateway_port, without_bypasses(world, host))


def _patch_failures(world: World, gateway_port: GatewayPort, name: str) -> Iterator[Entry]:
    """Reports the patches that failed on this host.

    A patch may fit a route as it was indexed, and fail only on the host that serves it.
    """
    owner = listener_over(world, gateway_port, name) if has_patches(world) else None
    if not (owner and may_have_patched_routes(world, owner, name)):
        return
    host = stubbed_host_at(world, gateway_port, name, shadowed=False)
    for route in host.routes if host else ():
        if failed := tuple(patch for patch in route.patches if patch.error):
            place = f"{route.origin} rule {route.rule}"
            yield from outcome_entries(gateway_port.gateway, place, failed)


@for_each(routes_at, writes=OUTCOME_INDEXES)
def _note_failures_at_route_hostname(world: World, key: tuple[ListenerId, str]) -> Iterator[Entry]:
    return _patch_failures(world, key[0].gateway_port, served_hostname(*key))


@for_each(listener_hostnames, withheld_hostnames, writes=OUTCOME_INDEXES)
def _note_failures_at_other_hostname(world: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    return _patch_failures(world, *key)
