"""Gives ports and filter chains the EnvoyPatches of their Gateway and its listeners."""

from collections.abc import Iterable

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.patches import Patches, applying_to, ordered
from ferrule.model.ports import FALLBACK, GatewayPort, Host, Listener, Port, Socket
from ferrule.translate.assembly.http3 import advertised_port
from ferrule.translate.base.inputs import port_offset_of
from ferrule.translate.base.patches import attached, broken, failure_words, has_patches
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.base.policy_targets import attachments_by_target, levels_of, listener_levels
from ferrule.translate.upstreams.proxy_options import proxy_options_of


def _patches_of(world: World, id: ListenerId) -> Patches:
    return attached(world, id.gateway_port.gateway, listener_levels(world, id)).patches


def _of_gateway(world: World, port: GatewayPort) -> Patches:
    return attached(world, port.gateway, levels_of(world, port.gateway)).patches


def has_port_patches(world: World, gateway: Ref) -> bool:
    if not has_patches(world):
        return False
    patches = attached(world, gateway, [[*attachments_by_target.get(world, gateway)]]).patches
    return any(patch.apply_to in ("Listener", "HTTPConnectionManager") for patch in patches)


def with_chain_patches(world: World, id: ListenerId, listener: Listener) -> Listener:
    """Tries the connection manager's patches on an HTTPS listener, which has one of its own."""
    tls, port = listener.downstream_tls, id.gateway_port
    patches = applying_to("HTTPConnectionManager", _patches_of(world, id))
    if not (patches and tls and listener.serves == "http"):
        return listener
    from ferrule.envoy.patches import trials  # Envoy's API is slow to load

    if not {*patches} <= {*_of_gateway(world, port)}:
        # A client with no SNI gets another chain, and would pass by the listener's own patches.
        listener = replace(listener, downstream_tls=replace(tls, allows_fallback=False))
    socket = Socket(port.port, port_offset_of(world, port.gateway), secure=True)
    options, http3 = (
        proxy_options_of(world, port.gateway).proxy_options,
        advertised_port(world, port),
    )
    tried = trials.on_connection_manager(socket, listener, options, http3, patches)
    return replace(listener, patches=tried)


def with_port_patches(
    world: World, gateway_port: GatewayPort, port: Port, ids: Iterable[ListenerId]
) -> Port:
    """A port's listeners share one Envoy listener, and without TLS one connection manager."""
    by_listener = [{*_patches_of(world, id)} for id in ids]
    patches = ordered(patch for each in by_listener for patch in each)
    of_socket, of_manager = (
        applying_to("Listener", patches),
        applying_to("HTTPConnectionManager", patches),
    )
    manager = Listener(ANY_HOST, "http")
    if port.socket.secure:
        manager = Listener(FALLBACK, "http", port.fallback)
        of_fallback = _of_gateway(world, gateway_port) if port.fallback else ()
        of_manager = applying_to("HTTPConnectionManager", of_fallback)
    if not port.serves_http:
        of_manager = ()
    if not (of_socket or of_manager):
        return port
    from ferrule.envoy.patches import trials

    partial = [p for p in of_socket + of_manager if not all(p in each for each in by_listener)]
    # A new version is refused for this error. One that is already accepted goes on applying, so
    # that adding a listener cannot lift a guard from its neighbour.
    why = f"every listener of port {port.socket.port} shares it, so target them all"
    tried = tuple(replace(patch, error=why) for patch in partial)
    tried += trials.on_listener(port, of_socket)
    if of_manager:
        tried += trials.on_connection_manager(
            port.socket, manager, port.proxy_options, 0, of_manager
        )
    return replace(port, patches=tried)


def closed_by_lost_patches(
    world: World, id: ListenerId, host: Host, trials: Iterable[Patches]
) -> Host:
    """Closes a host if an accepted patch of its connection manager no longer applies.

    That can follow a change of a GatewayConfig or of another patch, and the patch may be a guard.
    """
    own = {patch.key for patch in applying_to("HTTPConnectionManager", _patches_of(world, id))}
    for tried in trials:
        lost = own - {patch.key for patch in tried if not patch.error}
        if problems := [broken(p.source, failure_words(p)) for p in tried if p.key in lost]:
            return replace(host, routes=tuple(route.closed_by(*problems) for route in host.routes))
    return host
