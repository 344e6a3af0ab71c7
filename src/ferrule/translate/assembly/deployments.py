"""What must run in a cluster for each Gateway."""

from collections.abc import Iterator

from msgspec import Struct, json
from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Output, World, for_each
from ferrule.resources.core import Namespace
from ferrule.resources.gateway import Gateway
from ferrule.resources.proxy_settings import Patches, ProxySettings
from ferrule.translate.base.gateway_config import configs_of, probe_port_of
from ferrule.translate.base.http_settings import http3_of
from ferrule.translate.base.inputs import table
from ferrule.translate.listeners.gateway_listeners import Plan, plan_of
from ferrule.translate.listeners.index import gateway_ports, https_ports
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of


class ProxyDeployment(Struct, frozen=True):
    gateway_uid: str
    # If false, the fields below may be incomplete, so nothing may be created or changed.
    accepted: bool
    ports: tuple[tuple[int, str], ...]  # with "TCP" or "UDP"
    addresses: tuple[str, ...]  # the static IPs that the Gateway asks for
    labels: dict[str, str]
    annotations: dict[str, str]
    settings: ProxySettings
    class_settings: ProxySettings  # an edit to these is rolled out a few Gateways at a time
    patches: tuple[Patches, ...]  # in order of application
    probe_port: int
    platform_assigns_user: bool

    def __hash__(self) -> int:
        return hash(json.encode(self, order="sorted"))


def _https_ports(world: World, plan: Plan) -> Iterator[int]:
    """The Gateway's HTTPS ports, even if a listener is broken or no Ingress has TLS yet."""
    listeners = (planned.attachable for planned in plan.listeners if planned.owns_hostname)
    yield from (each.id.gateway_port.port for each in listeners if each.protocol == "HTTPS")
    yield from https_ports.get(world, plan.gateway)
    ingress_ports = ingress_ports_of(world)
    if isinstance(ingress_ports, IngressPorts) and ingress_ports.gateway == plan.gateway:
        yield ingress_ports.https.port


deployments: Output[Ref, ProxyDeployment] = Output("deployments")


@for_each(table(Gateway), writes=[deployments])
def _deploy(world: World, ref: Ref) -> Iterator[Entry]:
    plan = plan_of(world, ref)
    if plan is None:
        return
    gateway = table(Gateway).require(world, ref)
    # A port stays while its listener is broken, so that fixing it needs no new load balancer.
    owning = (listener.attachable for listener in plan.listeners if listener.owns_hostname)
    open_ports = {listener.id.gateway_port for listener in owning}
    open_ports.update(gateway_ports.get(world, ref))
    ingress_ports = ingress_ports_of(world)
    if isinstance(ingress_ports, IngressPorts) and ingress_ports.gateway == ref:
        open_ports.update(ingress_ports)
    ports = {(port.port, "UDP" if port.udp else "TCP") for port in open_ports}
    configs = configs_of(world, ref)
    if http3_of(configs):
        ports.update((number, "UDP") for number in _https_ports(world, plan))
    infrastructure = gateway.spec.infrastructure
    settings = configs.proxy
    outward = [address for address in gateway.spec.addresses if address.takes_default_address]
    if gateway.spec.addresses and not outward:  # it must not get a load balancer in their place
        settings = replace(settings, service_type="ClusterIP")
    namespace = table(Namespace).get(world, Namespace.named("", ref.namespace))
    deployment = ProxyDeployment(
        gateway.metadata.uid,
        accepted=not plan.problems and bool(ports),
        ports=tuple(sorted(ports)),
        addresses=tuple(address.value for address in outward if address.value),
        labels=infrastructure.labels or {},
        annotations=infrastructure.annotations or {},
        settings=settings,
        class_settings=configs.of_class.spec.proxy if configs.of_class else ProxySettings(),
        patches=tuple(filter(None, (config.spec.proxy.patch for config in configs.layers))),
        probe_port=probe_port_of(gateway),
        platform_assigns_user=namespace is not None and namespace.assigns_users,
    )
    yield deployments.entry(ref, deployment)
