"""Joins the model to Envoy's resources, with each piece remembered at the grain it changes."""

from collections.abc import Iterator

from ferrule.envoy import clusters, listeners, routes, shards, tls
from ferrule.envoy.resource import Kind, Resource
from ferrule.incremental import Entry, Index, Output, World, derived, for_each
from ferrule.model.certificates import Identity, Roots
from ferrule.model.hops import Hop, Tls
from ferrule.model.hostnames import is_wildcard
from ferrule.model.ports import Entrance, Socket
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.translate.inputs import settings_of
from ferrule.translate.proxies import host_at, listener_hostnames, ports
from ferrule.translate.routing import hop_users, routes_at
from ferrule.translate.servers import addresses_of

Shard = tuple[Entrance, int | None]  # `None` holds the wildcard hosts

# By gateway, kind and name.
resources: Output[tuple[Ref, Kind, str], Resource] = Output()


def _serve(gateway: Ref, resource: Resource) -> Entry:
    return resources.entry((gateway, resource.kind, resource.name), resource)


@derived
def _hop_secret(_: World, material: Roots | Identity) -> Resource:
    return tls.hop_secret(material)


@for_each(hop_users)
def _compile_hop(world: World, key: tuple[Ref, Hop]) -> Iterator[Entry]:
    gateway, hop = key
    cluster = clusters.cluster(hop)
    yield _serve(gateway, cluster)
    if not hop.server.dns_names:
        yield _serve(gateway, clusters.endpoints(cluster.name, addresses_of(world, hop.server)))
    if isinstance(hop.security, Tls):
        for material in tls.materials_of(hop.security):
            yield _serve(gateway, _hop_secret(world, material))


_hostnames: Index[Shard, str] = Index()


def _place(entrance: Entrance, hostname: str) -> Entry:
    shard = None if is_wildcard(hostname) else shards.shard_of(hostname)
    return _hostnames.entry((entrance, shard), hostname)


@for_each(routes_at)
def _place_route_hostname(_: World, key: tuple[Entrance, str, str]) -> Iterator[Entry]:
    yield _place(key[0], key[2])


@for_each(listener_hostnames)
def _place_listener_hostname(_: World, key: tuple[Entrance, str]) -> Iterator[Entry]:
    yield _place(*key)


@derived
def _socket(world: World, entrance: Entrance) -> Socket | None:
    return next((port.socket for port in ports.get(world, entrance)), None)


@derived
def _encoded_route(_: World, key: tuple[Route, Socket]) -> bytes:
    return routes.encode_route(*key)


@derived
def _encoded_host(world: World, key: tuple[Entrance, str]) -> bytes:
    socket, host = _socket(world, key[0]), host_at(world, *key)
    if socket is None or host is None:
        return b""
    encoded = (_encoded_route(world, (route, socket)) for route in host.routes)
    return routes.encode_host(host, socket, encoded)


_open_shards: Index[Shard, bool] = Index()


@for_each(ports)
def _compile_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    (port,) = ports.get(world, entrance)
    for address in port.addresses:
        yield _serve(
            entrance.gateway, listeners.listener(port, address, settings_of(world).log_format)
        )
    for listener in port.listeners:
        for source, identity in listener.certificates:
            yield _serve(entrance.gateway, tls.server_secret(source, identity))
    refusal = routes.refusing_table(shards.table_name(entrance.port, shards.AMBIGUOUS))
    yield _serve(entrance.gateway, refusal)
    yield _serve(
        entrance.gateway, shards.scope(entrance.port, shards.AMBIGUOUS, has_own_table=True)
    )
    for shard in (None, *shards.SHARDS):
        yield _open_shards.entry((entrance, shard), True)


@for_each(_open_shards)
def _compile_shard(world: World, key: Shard) -> Iterator[Entry]:
    entrance, shard = key
    own = _hostnames.get(world, key)
    if shard is not None:
        yield _serve(entrance.gateway, shards.scope(entrance.port, shard, bool(own)))
    if shard is None or own:
        hostnames = sorted({*own, *_hostnames.get(world, (entrance, None))})
        hosts = (_encoded_host(world, (entrance, name)) for name in hostnames)
        table = routes.route_table(shards.table_name(entrance.port, shard), hosts)
        yield _serve(entrance.gateway, table)
        yield _serve(entrance.gateway, shards.pin(table.name))
