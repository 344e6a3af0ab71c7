"""Finds the server that a backend reference or a URL names, its addresses, and who may use it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, for_each
from ferrule.model.base import Value
from ferrule.model.hops import Address, Plaintext, Protocol, Refused, Security, Server
from ferrule.model.hostnames import ip_of, is_local
from ferrule.model.pools import UNSET_POOL, CircuitBreakers, Pool
from ferrule.resources.base import EXPERIMENTAL_GROUP
from ferrule.resources.core import (
    BACKEND_NAME_LABEL,
    SERVICE_NAME_LABEL,
    EndpointSlice,
    Service,
    ServicePort,
)
from ferrule.resources.references import BackendRef
from ferrule.resources.x_backend import XBackend
from ferrule.translate.base import grants
from ferrule.translate.base.annotations import contour
from ferrule.translate.base.gateway_config import restrictions_of
from ferrule.translate.base.inputs import settings_of, table, why_missing
from ferrule.translate.upstreams.tls.policies import tls_of_x_backend
from ferrule.translate.upstreams.tls.resolver import Consumer


class _Terminating(Value, frozen=True):
    address: Address


# Keyed by Service and port name. Routes depend on DNS names but not on IPs, so each has an index.
_ip_addresses: Index[tuple[Ref, str], Address | _Terminating] = Index("ip_addresses")
_dns_names: Index[tuple[Ref, str], Address] = Index(
    "dns_names", sparse_by=lambda key: key[0].namespace
)


@for_each(table(EndpointSlice), writes=[_dns_names, _ip_addresses])
def _index_slice(world: World, ref: Ref) -> Iterator[Entry]:
    slice_ = table(EndpointSlice).require(world, ref)
    labels = slice_.metadata.labels or {}
    service = Service.named(ref.namespace, labels.get(SERVICE_NAME_LABEL, ""))
    if backend := labels.get(BACKEND_NAME_LABEL):
        service = XBackend.named(ref.namespace, backend)
    has_names = slice_.address_type == "FQDN"
    for endpoint in slice_.endpoints:
        conditions = endpoint.conditions
        is_draining = conditions.serving and conditions.terminating and not has_names
        if not (conditions.ready or is_draining):
            continue
        zone = "" if has_names else endpoint.zone or ""
        pod = endpoint.target_ref.name if endpoint.target_ref and not has_names else ""
        for port in slice_.ports:
            if port.port:
                # All addresses of an endpoint lead to the same Pod, so only the first is used.
                address = Address(endpoint.addresses[0], port.port, zone, pod)
                key = service, port.name
                if conditions.ready:
                    yield (_dns_names if has_names else _ip_addresses).entry(key, address)
                else:
                    yield _ip_addresses.entry(key, _Terminating(address))


def addresses_of(world: World, server: Server) -> list[Address]:
    """The ready endpoints or, as in kube-proxy, those that still serve while they terminate.

    A dual-stack Service lists each Pod in both IP families, though its app may listen on only one.
    Only the Service's primary family is used, which is that of its cluster IP.
    """
    listed = _ip_addresses.get(world, (server.service, server.port_name))
    ready = [at for at in listed if isinstance(at, Address)]
    terminating = [at.address for at in listed if isinstance(at, _Terminating)]
    if len({":" in at.host for at in (*ready, *terminating)}) > 1:
        service = table(Service).get(world, server.service)
        is_ipv6 = service is not None and service.spec.ip_families[:1] == ("IPv6",)
        ready = [at for at in ready if (":" in at.host) == is_ipv6]
        terminating = [at for at in terminating if (":" in at.host) == is_ipv6]
    return sorted(ready or terminating)


def dns_names_of(world: World, service: Ref, port_name: str) -> tuple[Address, ...]:
    return tuple(sorted(_dns_names.get(world, (service, port_name))))


# The protocol, and whether it needs TLS. If several annotations list a port, the first here wins.
_PROTOCOLS = {"h2": (Protocol.HTTP2, True), "tls": (None, True), "h2c": (Protocol.HTTP2, False)}
_LIMITS = {
    "max-connections": "connections",
    "max-pending-requests": "pending_requests",
    "max-requests": "requests",
    "max-retries": "retries",
    "per-host-max-connections": "connections_per_server",
}


class ServiceOptions(NamedTuple):
    protocol: Protocol | None = None  # if None, the port's appProtocol decides
    needs_tls: bool = False
    pool: Pool = UNSET_POOL
    errors: tuple[str, ...] = ()  # a message for each annotation that cannot be honoured
    refusal: Refused | None = None  # set if one of those may have been meant to ask for TLS


NO_OPTIONS = ServiceOptions()


def options_of(service: Service, port: int) -> ServiceOptions:
    """Reads Contour's annotations on a Service, which apply to every hop to it."""
    annotations = service.metadata.annotations or {}
    keys = [key for key in annotations if key.startswith(contour.PREFIX)]
    if not keys:
        return NO_OPTIONS
    ref, ports = service.ref, service.spec.ports
    port_names = {str(port), *(other.name for other in ports if other.port == port)} - {""}
    protocols, limits, errors = set(), {}, []
    for key in sorted(keys):
        name, value = key.removeprefix(contour.PREFIX), annotations[key]
        if name in _LIMITS and re.fullmatch("[0-9]{1,9}", value):
            limits[_LIMITS[name]] = int(value)
        elif name in _LIMITS:
            errors.append(f"On {ref}, {key} must be a whole number of nine digits at most.")
        elif not name.startswith("upstream-protocol"):
            errors.append(f"On {ref}, {key} is not supported.")
        elif port_names.intersection(map(str.strip, value.split(","))):
            protocols.add(protocol := name.removeprefix("upstream-protocol."))
            if protocol not in _PROTOCOLS:
                errors.append(f"On {ref}, {key} must end in .h2, .h2c or .tls.")
    chosen = next((_PROTOCOLS[name] for name in _PROTOCOLS if name in protocols), (None, False))
    refusal = None
    if protocols - _PROTOCOLS.keys():
        refusal = Refused(ref, "InvalidAnnotation", " ".join(errors), Cause.TLS)
    return ServiceOptions(*chosen, Pool(limits=CircuitBreakers(**limits)), tuple(errors), refusal)


_HTTP2_PROTOCOLS = ("kubernetes.io/h2c", "grpc", "http2", "h2", "h2c")
# With these appProtocols, a plaintext request would cross the network and then fail.
_TLS_PROTOCOLS = ("https", "kubernetes.io/wss")


class Target(NamedTuple):
    """A server, with all that its Service or XBackend says about how to connect to it."""

    server: Server
    app_protocol: str = ""
    has_selector: bool = False
    configured: Security | None = None  # the TLS that the reference itself gives
    alias: Server | None = None  # the ExternalName Service that led here
    options: ServiceOptions = NO_OPTIONS

    @property
    def protocol(self) -> Protocol:
        return Protocol.HTTP2 if self.app_protocol in _HTTP2_PROTOCOLS else Protocol.HTTP1

    @property
    def expects_tls(self) -> bool:
        return self.app_protocol in _TLS_PROTOCOLS

    def with_app_protocol(self, app_protocol: str) -> "Target":
        """Uses the appProtocol of an alias, unless the target's own requires TLS."""
        if self.expects_tls or not app_protocol:
            return self
        return self._replace(app_protocol=app_protocol)


def service_at(world: World, host: str) -> Ref | None:
    """The Service that a name leads to: `[POD.]SERVICE.NAMESPACE.svc[.CLUSTER_DOMAIN]`."""
    name = host.lower().removesuffix(".")
    for suffix in (*(f".svc.{domain}" for domain in settings_of(world).cluster_domains), ".svc"):
        labels = name.removesuffix(suffix).split(".")
        if name.endswith(suffix) and len(labels) >= 2:
            return Service.named(labels[-1], labels[-2])
    return None


def service_by_short_name(world: World, host: str, namespace: str) -> Ref | None:
    """The Service that the search domains of a Pod in this namespace would find first."""
    if is_local(host) or host.endswith("."):
        return None
    services = table(Service)
    match host.lower().split("."):
        case [name]:
            ref = Service.named(namespace, name)
        case [name, other]:
            ref = Service.named(other, name)
        case [_, name, other]:
            # Only a headless Service gives names to its Pods.
            ref = Service.named(other, name)
            service = services.get(world, ref)
            return ref if service and service.spec.cluster_ip == "None" else None
        case _:
            return None
    return ref if services.get(world, ref) else None


def find_target(
    world: World, consumer: Consumer, backend: BackendRef, udp: bool = False
) -> Target | Refused:
    ref = backend.seen_from(consumer.owner.namespace)
    if backend.is_service and backend.port:
        return _service(world, consumer, ref, backend.port, udp)
    if (backend.group, backend.kind) == (EXPERIMENTAL_GROUP, "XBackend") and not udp:
        return _x_backend(world, consumer, ref, backend.port)
    kind = f"{backend.group}/{backend.kind}".lstrip("/")
    message = f"A backend must be a Service or an XBackend, not {kind}."
    return Refused(None, "InvalidKind", message, Cause.SERVER)


def find_host(
    world: World, consumer: Consumer, at: Address, named_by: Ref | None = None, udp: bool = False
) -> Target | Refused:
    """The target that a hostname and a port lead to.

    In a cluster, a name that leads to a Service is a reference to it, and needs its grant.

    Elsewhere it is one only if the files make it a valid one. Any other name goes to DNS.
    """
    server = Server(named_by or Ref("Host", "", at.host), at.port, "", (at,))
    if restrictions_of(world, consumer.gateway).in_cluster:
        ref = service_at(world, at.host)
        if ref is None and _is_named_by_gateway_owner(consumer, server):
            ref = service_by_short_name(world, at.host, consumer.gateway.namespace)
        if ref:
            return _service(world, consumer, ref, at.port, udp, may_alias=False)
    elif ref := service_at(world, at.host):
        found = _service(world, consumer, ref, at.port, udp, may_alias=False)
        if isinstance(found, Target):
            return found
    return _permitted(world, consumer, Target(server))


def _not_found(message: str, decided_by: Ref | None = None) -> Refused:
    return Refused(decided_by, "BackendNotFound", message, Cause.SERVER)


def _is_named_by_gateway_owner(consumer: Consumer, server: Server) -> bool:
    """Whether the Gateway's namespace names the server. Only then do DNS search domains apply."""
    return {consumer.owner.namespace, server.service.namespace} <= {consumer.gateway.namespace, ""}


def _service(
    world: World, consumer: Consumer, ref: Ref, number: int, udp: bool, may_alias: bool = True
) -> Target | Refused:
    if message := grants.missing_grant(world, consumer.owner, ref):
        return Refused(None, "RefNotPermitted", message, Cause.SERVER)
    service = table(Service).get(world, ref)
    if service is None:
        return _not_found(why_missing(world, ref))
    spec, transport = service.spec, "UDP" if udp else "TCP"
    external = spec.type == "ExternalName"
    declared = (port for port in spec.ports if (port.port, port.protocol) == (number, transport))
    port = next(declared, ServicePort(number) if external else None)
    if port is None:
        return _not_found(f"{ref} has no {transport} port {number}.", ref)
    app_protocol, options = (port.app_protocol or "").lower(), options_of(service, number)
    if not external:
        server = Server(ref, number, port.name, dns_names_of(world, ref, port.name))
        selects = bool(spec.selector) and not server.dns_names
        return _permitted(world, consumer, Target(server, app_protocol, selects, options=options))
    if not may_alias:
        return _not_found(f"{ref} is an ExternalName behind another name.", ref)

    at = Address(spec.external_name, number)
    found = find_host(world, consumer, at, ref, udp)
    if isinstance(found, Refused):
        return found
    if found.server.service == ref:
        return Target(replace(found.server, port_name=port.name), app_protocol, options=options)
    alias = Server(ref, number, port.name, (at,))
    options = found.options if options is NO_OPTIONS else options
    return found.with_app_protocol(app_protocol)._replace(alias=alias, options=options)


def _x_backend(world: World, consumer: Consumer, ref: Ref, port: int | None) -> Target | Refused:
    if message := grants.missing_grant(world, consumer.owner, ref):
        return Refused(None, "RefNotPermitted", message, Cause.SERVER)
    backend = table(XBackend).get(world, ref)
    if backend is None:
        return _not_found(why_missing(world, ref))
    spec = backend.spec
    if port not in (None, spec.port_number):
        return _not_found(f"{ref} has no port {port}.", ref)
    found: Target | Refused = Target(Server(ref, spec.port_number, "", ()))
    if spec.hostname:
        found = find_host(world, consumer, Address(spec.hostname, spec.port_number), ref)
    if isinstance(found, Refused):
        return found
    configured = tls_of_x_backend(world, ref).security if spec.states_tls else None
    if isinstance(configured, Plaintext) and consumer.extension_service:
        # Only an XBackend in the caller's namespace can allow plaintext to an extension service.
        configured = configured if ref.namespace == consumer.owner.namespace else None
    return found.with_app_protocol((spec.protocol or "").lower())._replace(configured=configured)


def _permitted(world: World, consumer: Consumer, target: Target) -> Target | Refused:
    """The target, unless the consumer may not name its host.

    A DNS name can lead anywhere, so in a cluster a tenant's must be in `externalBackends`.
    """
    server, gateway = target.server, consumer.gateway
    if not server.dns_names or not (limits := restrictions_of(world, gateway)).in_cluster:
        return target
    if _is_named_by_gateway_owner(consumer, server):
        return target
    for at in server.dns_names:
        if not limits.allows_external(at.host):
            message = f"{at.host} is not among the `externalBackends` of {gateway}'s GatewayConfig."
            return Refused(gateway, "RefNotPermitted", message, Cause.SERVER)
        if is_local(at.host):
            message = f"{at.host} is loopback or link-local, which no tenant may name."
            return Refused(gateway, "RefNotPermitted", message, Cause.SERVER)
        # An FQDN EndpointSlice can name another Service, which then needs a grant too.
        behind = service_at(world, at.host)
        if behind and (error := grants.missing_grant(world, consumer.owner, behind)):
            return Refused(None, "RefNotPermitted", error, Cause.SERVER)
    names = tuple(_absolute(world, at) for at in server.dns_names)
    return target._replace(server=replace(server, dns_names=names))


def _absolute(world: World, at: Address) -> Address:
    """Adds a final dot, or search domains could resolve `vault.bank` to an ungranted Service."""
    is_absolute = ip_of(at.host) or service_at(world, at.host) or at.host.endswith(".")
    return at if is_absolute else Address(f"{at.host}.", at.port)
