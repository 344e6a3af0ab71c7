"""What must run in a cluster for each Gateway."""

from collections.abc import Iterator

from msgspec import Struct, json

from ferrule.incremental import Entry, Output, World, for_each
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway
from ferrule.resources.proxy_settings import ProxySettings
from ferrule.translate.configs import configs_of
from ferrule.translate.gateway_api.listeners import plan_of
from ferrule.translate.hosting.front import Front, front_of
from ferrule.translate.inputs import table
from ferrule.translate.listeners import entrances
from ferrule.translate.probe_port import probe_port_of


class ProxyDeployment(Struct, frozen=True):
    gateway_uid: str
    # If not, the fields below may be incomplete: leave alone what runs, and create nothing.
    accepted: bool
    ports: tuple[tuple[int, str], ...]  # with "TCP" or "UDP"
    addresses: tuple[str, ...]  # the static IPs that the Gateway asks for
    labels: dict[str, str]
    annotations: dict[str, str]
    settings: ProxySettings
    probe_port: int

    def __hash__(self) -> int:
        return hash(json.encode(self, order="sorted"))


deployments: Output[Ref, ProxyDeployment] = Output()


@for_each(table(Gateway))
def _deploy(world: World, ref: Ref) -> Iterator[Entry]:
    plan = plan_of(world, ref)
    if plan is None:
        return
    gateway = table(Gateway).require(world, ref)
    # A port stays while its listener is broken, so that mending it needs no new load balancer.
    own = (each.door.id.entrance for each in plan.listeners if each.owns_hostname)
    front = front_of(world)
    for_ingress = front if isinstance(front, Front) and front.gateway == ref else ()
    served = (*own, *for_ingress, *entrances.get(world, ref))
    ports = {(each.port, "UDP" if each.udp else "TCP") for each in served}
    infrastructure = gateway.spec.infrastructure
    deployment = ProxyDeployment(
        gateway.metadata.uid,
        accepted=not plan.problems and bool(ports),
        ports=tuple(sorted(ports)),
        addresses=tuple(each.value for each in gateway.spec.addresses if each.value),
        labels=infrastructure.labels or {},
        annotations=infrastructure.annotations or {},
        settings=configs_of(world, ref).proxy,
        probe_port=probe_port_of(gateway),
    )
    yield deployments.entry(ref, deployment)
