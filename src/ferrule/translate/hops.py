"""The only place where a hop is made."""

from ferrule.incremental import World
from ferrule.model.hops import Hop, Plaintext, Protocol, Refused
from ferrule.resources.references import BackendRef
from ferrule.translate import servers
from ferrule.translate.tls.resolver import Consumer, security_of


def resolve_hop(
    world: World, consumer: Consumer, backend: BackendRef, protocol: Protocol | None = None
) -> Hop | Refused:
    """Without a `protocol`, the Service's port says which it speaks."""
    found = servers.find_server(world, consumer.owner, backend)
    if isinstance(found, Refused):
        return found
    server, port = found
    security = security_of(world, consumer, server)
    if isinstance(security, Refused):
        return security
    if security == Plaintext(None) and servers.expects_tls(port):
        return Refused(
            server.service,
            "BackendTLSRequired",
            f"{server} has appProtocol {port.app_protocol} but no TLS settings. "
            "Add a BackendTLSPolicy for it.",
        )
    return Hop(server, protocol or servers.protocol_of(port), security)
