"""Route tables and their scopes, from hosts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.envoy import internal_redirects, refusing_tables, routes, shards
from ferrule.envoy.filters import sharing
from ferrule.envoy.filters.sharing import NO_CHAIN, Chain
from ferrule.envoy.host_groups import HostGroup
from ferrule.envoy.shards import Table
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.hostnames import is_wildcard
from ferrule.model.ports import GatewayPort, Host
from ferrule.translate.assembly.ports import http_socket, ports
from ferrule.translate.assembly.virtual_hosts import host_at, withheld_hostnames
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.index import listener_hostnames, served_hostname
from ferrule.translate.policies.traffic import gateway_body_limit
from ferrule.translate.routes.index import routes_at
from ferrule.xds_cache.output import resources, serve
from ferrule.xds_cache.stubs import WorldStubs
from ferrule.xds_cache.virtual_hosts import common_filters, encoded_host, groups_of

# By port and shard. The shard `None` holds the wildcard hosts.
_hostnames: Index[tuple[GatewayPort, int | None], str] = Index("hostnames")


def _place(gateway_port: GatewayPort, hostname: str) -> Entry:
    shard = None if is_wildcard(hostname) else shards.shard_of(hostname)
    return _hostnames.entry((gateway_port, shard), hostname)


@for_each(routes_at, writes=[_hostnames])
def _place_route_hostname(_: World, key: tuple[ListenerId, str]) -> Iterator[Entry]:
    yield _place(key[0].gateway_port, served_hostname(*key))


@for_each(listener_hostnames, withheld_hostnames, writes=[_hostnames])
def _place_listener_hostname(_: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    yield _place(*key)


_listener_names: Index[GatewayPort, str] = Index("listener_names")


@for_each(listener_hostnames, writes=[_listener_names])
def _note_listener_hostname(_: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    yield _listener_names.entry(*key)


@for_each(_listener_names, writes=[resources])
def _compile_misdirected(world: World, gateway_port: GatewayPort) -> Iterator[Entry]:
    if (socket := http_socket(world, gateway_port)) and socket.secure:
        hostnames = _listener_names.get(world, gateway_port)
        for resource in refusing_tables.misdirected(gateway_port.port, hostnames):
            yield serve(gateway_port.gateway, resource)


def _hostnames_in(
    world: World, gateway_port: GatewayPort, in_shards: Iterable[int | None]
) -> list[str]:
    return [name for shard in in_shards for name in _hostnames.get(world, (gateway_port, shard))]


def _encoded_hosts(
    world: World, gateway_port: GatewayPort, groups: Iterable[HostGroup], table_chain: Chain
) -> tuple[bytes, ...]:
    if (socket := http_socket(world, gateway_port)) is None:
        return ()
    hosts = (encoded_host(world, (group, socket, table_chain)) for group in groups)
    return tuple(piece for host in hosts for piece in host)


def _table_chain(world: World, groups: Sequence[HostGroup]) -> Chain:
    return sharing.table_chain([common_filters(world, group.host) for group in groups])


@derived
def _wildcard_groups(world: World, gateway_port: GatewayPort) -> list[HostGroup]:
    return groups_of(world, gateway_port, _hostnames_in(world, gateway_port, [None]))


@derived
def _wildcard_chain(world: World, gateway_port: GatewayPort) -> Chain:
    return _table_chain(world, _wildcard_groups(world, gateway_port))


@derived
def _encoded_wildcards(world: World, key: tuple[GatewayPort, Chain]) -> tuple[bytes, ...]:
    gateway_port, table_chain = key
    return _encoded_hosts(world, gateway_port, _wildcard_groups(world, gateway_port), table_chain)


@derived
def _wildcard_weight(world: World, gateway_port: GatewayPort) -> int:
    """What the wildcard hosts add to each table."""
    wide = [route for group in _wildcard_groups(world, gateway_port) for route in group.host.routes]
    encoded = _encoded_wildcards(world, (gateway_port, _wildcard_chain(world, gateway_port)))
    return shards.weight(wide, sum(map(len, encoded)))


@derived
def _table_count(world: World, gateway_port: GatewayPort) -> int:
    weight = _wildcard_weight(world, gateway_port)
    if shards.table_count(weight, exact_hosts=0) == len(shards.SHARDS):
        return len(shards.SHARDS)  # the usual case, which reads no hostnames
    hosts = sum(len(_hostnames.get(world, (gateway_port, shard))) for shard in shards.SHARDS)
    return shards.table_count(weight, hosts)


# The tables that a port may have. `None` is the one that holds only the wildcard hosts.
_tables: Index[tuple[GatewayPort, Table | None], bool] = Index("tables")


@for_each(ports, writes=[_tables, resources])
def _plan_tables(world: World, gateway_port: GatewayPort) -> Iterator[Entry]:
    if http_socket(world, gateway_port) is None:
        return
    for resource in refusing_tables.ambiguous(gateway_port.port):
        yield serve(gateway_port.gateway, resource)
    count = _table_count(world, gateway_port)
    for table in (None, *(Table(number, count) for number in range(count))):
        yield _tables.entry((gateway_port, table), True)


def hosts_in_table(world: World, gateway: Ref, name: str) -> list[Host]:
    port, table = shards.parse_table_name(name)
    gateway_port = GatewayPort(gateway, port)
    names = _hostnames_in(world, gateway_port, (*(table.shards if table else ()), None))
    hosts = (host_at(world, gateway_port, name, shadowed=False) for name in sorted(names))
    return [host for host in hosts if host]


@derived
def _is_needed(world: World, key: tuple[GatewayPort, Table | None]) -> bool:
    gateway_port, table = key
    return table is None or any(_hostnames.get(world, (gateway_port, at)) for at in table.shards)


def _await_discovery(groups: Iterable[HostGroup]) -> bool:
    return any(group.host.awaits_discovery for group in groups)


@derived
def _wildcards_await_discovery(world: World, gateway_port: GatewayPort) -> bool:
    return _await_discovery(_wildcard_groups(world, gateway_port))


class _ExactHosts(NamedTuple):
    """The parts of a table that a new wildcard seldom changes."""

    chain: Chain
    pieces: tuple[bytes, ...]
    await_discovery: bool


@derived
def _exact_hosts(world: World, key: tuple[GatewayPort, Table | None]) -> _ExactHosts:
    gateway_port, table = key
    names = _hostnames_in(world, gateway_port, table.shards if table else ())
    groups = groups_of(world, gateway_port, names)
    chain = _table_chain(world, groups)
    if chain == NO_CHAIN:
        chain = _wildcard_chain(world, gateway_port)
    chain = replace(chain, body_limit=gateway_body_limit(world, gateway_port.gateway))
    pieces = _encoded_hosts(world, gateway_port, groups, chain)
    if any(internal_redirects.has_targets(group.host) for group in groups):
        pieces += (internal_redirects.KEEP_PRIVATE_HEADERS,)
    return _ExactHosts(chain, pieces, _await_discovery(groups))


@for_each(_tables, writes=[resources])
def _compile_scopes(world: World, key: tuple[GatewayPort, Table | None]) -> Iterator[Entry]:
    (gateway_port, table), is_needed = key, _is_needed(world, key)
    name = shards.table_name(gateway_port.port, table if is_needed else None)
    for shard in table.shards if table else ():
        yield serve(gateway_port.gateway, shards.scope(gateway_port.port, shard, name))
    if is_needed:
        yield serve(gateway_port.gateway, shards.keepalive_scope(name))


@for_each(_tables, writes=[resources])
def _compile_table(world: World, key: tuple[GatewayPort, Table | None]) -> Iterator[Entry]:
    gateway_port, table = key
    if _is_needed(world, key):
        chain, exact, is_provisional = _exact_hosts(world, key)
        hosts = exact + _encoded_wildcards(world, (gateway_port, chain))
        name = shards.table_name(gateway_port.port, table)
        full_chain = sharing.without_stubs(chain, WorldStubs(world).full)
        resource = routes.route_table(name, hosts, full_chain)
        if is_provisional or _wildcards_await_discovery(world, gateway_port):
            resource = replace(resource, is_provisional=True)
        yield serve(gateway_port.gateway, resource)
