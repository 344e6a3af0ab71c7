"""From a reference to a Service's port, and from there to addresses."""

from collections.abc import Iterator

from ferrule.incremental import Entry, Index, World, for_each
from ferrule.model.hops import Address, Protocol, Refused, Server
from ferrule.ref import Ref
from ferrule.resources.core import SERVICE_NAME_LABEL, EndpointSlice, Service, ServicePort
from ferrule.resources.references import BackendRef
from ferrule.translate import grants
from ferrule.translate.inputs import absence, table

_HTTP2_APP_PROTOCOLS = ("kubernetes.io/h2c", "grpc", "http2", "h2", "h2c")
# Speaking plaintext to these could only fail, after the request had crossed the network.
_TLS_APP_PROTOCOLS = ("https", "kubernetes.io/wss")

# By Service and port name. DNS names are apart because routes depend on them, and not on IPs.
_ip_addresses: Index[tuple[Ref, str], Address] = Index()
_dns_names: Index[tuple[Ref, str], Address] = Index()


@for_each(table(EndpointSlice))
def _index_slice(world: World, ref: Ref) -> Iterator[Entry]:
    slice_ = table(EndpointSlice).require(world, ref)
    service = Service.named(
        ref.namespace, (slice_.metadata.labels or {}).get(SERVICE_NAME_LABEL, "")
    )
    index = _dns_names if slice_.address_type == "FQDN" else _ip_addresses
    # An endpoint's other addresses are the same server again.
    hosts = [each.addresses[0] for each in slice_.endpoints if each.conditions.ready]
    for port in slice_.ports:
        if port.port and port.protocol == "TCP":
            for host in hosts:
                yield index.entry((service, port.name), Address(host, port.port))


def addresses_of(world: World, server: Server) -> list[Address]:
    return sorted(_ip_addresses.get(world, (server.service, server.port_name)))


def find_server(
    world: World, referrer: Ref, backend: BackendRef
) -> tuple[Server, ServicePort] | Refused:
    ref = backend.seen_from(referrer.namespace)
    if not backend.is_service or backend.port is None:
        kind = f"{backend.group}/{backend.kind}".lstrip("/")
        return Refused(None, "InvalidKind", f"A backend must be a Service, not {kind}.")
    if denial := grants.denial(world, referrer, ref):
        return Refused(None, "RefNotPermitted", denial)
    service = table(Service).get(world, ref)
    if service is None:
        return Refused(None, "BackendNotFound", absence(world, ref))
    spec = service.spec
    external = spec.type == "ExternalName"
    declared = (each for each in spec.ports if (each.port, each.protocol) == (backend.port, "TCP"))
    port = next(declared, ServicePort(backend.port) if external else None)
    if port is None:
        return Refused(ref, "BackendNotFound", f"{ref} has no TCP port {backend.port}.")
    if external:
        names = [Address(spec.external_name, port.port)]
    else:
        names = sorted(_dns_names.get(world, (ref, port.name)))
    return Server(ref, port.port, port.name, tuple(names)), port


def protocol_of(port: ServicePort) -> Protocol:
    speaks_http2 = (port.app_protocol or "").lower() in _HTTP2_APP_PROTOCOLS
    return Protocol.HTTP2 if speaks_http2 else Protocol.HTTP1


def expects_tls(port: ServicePort) -> bool:
    return (port.app_protocol or "").lower() in _TLS_APP_PROTOCOLS
