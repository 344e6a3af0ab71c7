"""Dry-runs EnvoyPatches on the Envoy messages that a route, a hop or a listener encodes to."""

from functools import cache

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.listener.v3 import listener_pb2
from envoy.extensions.filters.network.http_connection_manager.v3 import (
    http_connection_manager_pb2 as hcm,
)

from ferrule.envoy import chains, clusters, http, listeners, routes
from ferrule.envoy.patches import try_patches
from ferrule.model.hops import Hop
from ferrule.model.patches import Patches
from ferrule.model.ports import Listener, Port, Socket
from ferrule.model.proxy_options import Logs, ProxyOptions
from ferrule.model.routes import Route
from ferrule.urls.repeated_slashes import route_variants


@cache
def filter_names() -> set[str]:
    """The names of the HTTP filters that every listener has."""
    socket, options = Socket(80, 0, secure=False), ProxyOptions(Logs(None))
    body = http.connection_manager(socket, Listener("", "http"), options)["typed_config"]["value"]
    return {each.name for each in hcm.HttpConnectionManager.FromString(body).http_filters}


def on_route(route: Route, socket: Socket, patches: Patches) -> Patches:
    return try_patches(routes.standalone(route, socket), patches)


def on_served_route(route: Route, socket: Socket, patches: Patches) -> Patches:
    """Tries patches on a route as its virtual host serves it, and on all its variants."""
    messages = [each for it in route_variants(route) for each in routes.standalone(it, socket)]
    return try_patches(messages, patches)


def on_virtual_host(patches: Patches) -> Patches:
    return try_patches([routes.host_settings()], patches)


def on_cluster(hop: Hop, patches: Patches) -> Patches:
    return try_patches([Cluster.FromString(clusters.cluster(hop).body)], patches)


def on_connection_manager(
    socket: Socket, listener: Listener, options: ProxyOptions, http3_port: int, patches: Patches
) -> Patches:
    filters = [chains.filters(socket, listener, options, http3_port)[-1]]
    if http3_port and listener.suits_http3:
        filters.append(http.connection_manager(socket, listener, options, over_quic=True))
    bodies = (each["typed_config"]["value"] for each in filters)
    return try_patches([*map(hcm.HttpConnectionManager.FromString, bodies)], patches)


def on_listener(port: Port, patches: Patches) -> Patches:
    if port.socket.secure:
        built = listeners.tls_listeners(port, {})
    else:
        built = listeners.plain_listeners(port, Listener("", None))
    return try_patches([listener_pb2.Listener.FromString(next(built).body)], patches)
