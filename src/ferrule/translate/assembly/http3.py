"""Which ports of a Gateway are also served over QUIC."""

from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.ports import GatewayPort
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.http_settings import http3_of
from ferrule.translate.base.inputs import port_offset_of, settings_of
from ferrule.translate.listeners.conflicts import family_of
from ferrule.translate.listeners.index import gateway_ports


def _is_taken(world: World, https: GatewayPort) -> bool:
    return family_of(world, GatewayPort(https.gateway, https.port, udp=True)) is not None


def advertised_port(world: World, https: GatewayPort) -> int:
    """The UDP port at which clients find an HTTPS port's HTTP/3, or 0 if it has none."""
    http3 = http3_of(configs_of(world, https.gateway))
    if http3 is None or _is_taken(world, https):
        return 0
    # In a cluster, clients connect to the Service. Elsewhere they connect to the proxy itself.
    offset = 0 if settings_of(world).in_cluster else port_offset_of(world, https.gateway)
    return http3.advertised_port or https.port + offset


def port_conflicts(world: World, gateway: Ref) -> Iterator[tuple[Ref, Problem]]:
    """A problem for each HTTPS port that a UDP listener takes, and the GatewayConfig to tell."""
    configs = configs_of(world, gateway)
    found = configs.configuring(lambda spec: spec.http.http3)
    if not (found and http3_of(configs)):
        return
    for port in sorted(gateway_ports.get(world, gateway), key=lambda port: port.port):
        if family_of(world, port) == "TLS" and _is_taken(world, port):
            message = f"Port {port.port} of {gateway} has no HTTP/3, since a UDP listener has it."
            yield found[0], Problem("Accepted", "Conflicted", message, "spec.http.http3")
