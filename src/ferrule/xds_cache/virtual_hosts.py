"""Encoded virtual hosts, and the filters that their routes share."""

from collections.abc import Iterable

from msgspec.structs import replace

from ferrule.core.causes import DISCOVERY_PENDING
from ferrule.core.copies import one_copy
from ferrule.envoy import host_groups, internal_redirects, login_routes, routes, shards
from ferrule.envoy.filters import sharing
from ferrule.envoy.filters.sharing import NO_CHAIN, Chain, Usage
from ferrule.envoy.host_groups import HostGroup, SplitHost
from ferrule.envoy.routes import Encoding
from ferrule.incremental import World, derived, evict_when_stale
from ferrule.model.actions import Closed
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.ports import GatewayPort, Host, Socket
from ferrule.translate.assembly.patches import has_port_patches
from ferrule.translate.assembly.ports import http_socket, ports
from ferrule.translate.assembly.virtual_hosts import stubbed_host_at
from ferrule.translate.listeners.index import listener_over
from ferrule.translate.policies.traffic import not_found_route
from ferrule.translate.routes.index import routes_at
from ferrule.xds_cache.host_routes import RUN_LENGTH, Run, encoded_routes, runs_of
from ferrule.xds_cache.stubs import WorldStubs

_NO_USAGE: Usage = {}


@derived
def _one_copy(_: World, shared: Host) -> Host:
    """Each host under a wildcard assembles that wildcard's routes anew. They keep one copy."""
    return shared


@derived
def _split_host(world: World, key: tuple[GatewayPort, str]) -> SplitHost | None:
    host, listener = stubbed_host_at(world, *key, shadowed=False), listener_over(world, *key)
    if host is None or listener is None:
        return None
    if host.routes and host.routes[0].precedence.is_login:
        host = replace(host, routes=login_routes.without_redundant(host.routes))
    takes_everything = host.routes and host.routes[-1].match.takes_everything
    reasons = [route.action.reason for route in host.routes if isinstance(route.action, Closed)]
    has_open_route = len(reasons) < len(host.routes)
    if DISCOVERY_PENDING in reasons:
        host = replace(host, awaits_discovery=True)
    if not takes_everything and (not_found := not_found_route(world, (listener, has_open_route))):
        host = replace(host, routes=(*host.routes, not_found))
    if any(map(internal_redirects.asks_to_follow, host.routes)):
        for port in ports.get(world, key[0]):
            trusts_proxies = bool(port.proxy_options.trusted_proxies)
            host = internal_redirects.with_targets(host, port.socket, trusts_proxies)
        if internal_redirects.has_targets(host):  # they name the host, so it can share nothing
            return SplitHost((), replace(host, name=""))
    split = host_groups.split(host, routes_at.get(world, (listener, host.name)))
    return SplitHost(split.own, _one_copy(world, split.shared)) if split.own else split


@evict_when_stale
@derived
def _usage_in_run(world: World, run: Run) -> Usage:
    return routes.filter_usage(run.routes, WorldStubs(world))


@evict_when_stale
@derived
def common_filters(world: World, host: Host) -> Usage:
    if len(host.routes) > RUN_LENGTH:
        usage = sharing.total(_usage_in_run(world, run) for run in runs_of(world, host))
    else:
        usage = routes.filter_usage(host.routes, WorldStubs(world))
    if not usage:
        return _NO_USAGE
    return login_routes.filter_usage(host.routes) | routes.common_filters(usage, host.routes)


@evict_when_stale
@derived
def encoded_host(world: World, key: tuple[HostGroup, Socket, Chain]) -> tuple[bytes, ...]:
    """A virtual host, for a table that holds this chain of filters."""
    group, socket, table_chain = key
    usage = common_filters(world, group.host)
    config, inherited = sharing.host_config(usage, table_chain, WorldStubs(world).full)
    if table_chain.body_limit:
        inherited = replace(inherited, body_limit=table_chain.body_limit)
    encoded = encoded_routes(world, group, one_copy(Encoding(socket, inherited)))
    return routes.encode_host(group, config, encoded)


def groups_of(world: World, gateway_port: GatewayPort, names: Iterable[str]) -> list[HostGroup]:
    if (socket := http_socket(world, gateway_port)) is None:
        return []

    def weight(shared: Host) -> int:
        alone = encoded_host(world, (HostGroup((ANY_HOST,), shared), socket, NO_CHAIN))
        return shards.weight(shared.routes, sum(map(len, alone)))

    hosts = {name: _split_host(world, (gateway_port, name)) for name in sorted(names)}
    groups = host_groups.groups({name: host for name, host in hosts.items() if host}, weight)
    if has_port_patches(world, gateway_port.gateway):
        return [replace(group, has_patched_listeners=True) for group in groups]
    return list(groups)
