"""The addresses in the status of Ingresses and HTTPProxies, from which DNS records are made."""

from ferrule.incremental import World, derived
from ferrule.resources.gateway import GatewayAddress
from ferrule.resources.status import LoadBalancer, LoadBalancerAddress
from ferrule.translate.hosting.front import Front, front_of
from ferrule.translate.inputs import ProxyState, find_gateway, proxy_states, settings_of


def load_balancer(world: World) -> LoadBalancer:
    return _load_balancer(world, None)


@derived
def _load_balancer(world: World, _: None) -> LoadBalancer:
    hosts = settings_of(world).ingress.status_addresses or _gateway_addresses(world)
    return LoadBalancer(tuple(map(_address, hosts)))


def _gateway_addresses(world: World) -> tuple[str, ...]:
    front, settings = front_of(world), settings_of(world)
    if not isinstance(front, Front):
        return ()
    if settings.in_cluster:
        return (proxy_states.get(world, front.gateway) or ProxyState()).addresses
    gateway = find_gateway(world, front.gateway)
    stated = (each.value for each in (gateway.spec.addresses if gateway else ()))
    return tuple(filter(None, stated)) or (settings.bind,)


def _address(host: str) -> LoadBalancerAddress:
    is_ip = GatewayAddress.of(host).type == "IPAddress"
    return LoadBalancerAddress(ip=host) if is_ip else LoadBalancerAddress(hostname=host)
