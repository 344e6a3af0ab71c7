"""Matches the addresses that a Gateway's Service has with those that the Gateway asks for."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Table, World
from ferrule.resources.gateway import CLUSTER, Gateway, GatewayAddress
from ferrule.resources.status import Condition, Problem
from ferrule.translate.base.inputs import ProxyState

_CONDITION = "AddressesAssigned"

# By Gateway: the cluster IPs of its Service, which a Service of any type has.
cluster_ips: Table[Ref, tuple[str, ...]] = Table("cluster_ips")


class Assignment(NamedTuple):
    addresses: tuple[GatewayAddress, ...]
    condition: Condition
    problems: tuple[Problem, ...] = ()


def assignment_of(world: World, gateway: Gateway, proxy: ProxyState) -> Assignment:
    """The addresses that the Gateway's status lists, with their condition.

    Each entry of `spec.addresses` gets an address of its own. Unless an entry states a routability,
    all the Service's addresses are listed.
    """
    available = [*_available(proxy, cluster_ips.get(world, gateway.ref) or ())]
    wanted, free = gateway.spec.addresses, [*available]
    listed, unmet = [], []
    for index, request in sorted(enumerate(wanted), key=lambda pair: not pair[1].value):
        if found := next((address for address in free if _meets(address, request, proxy)), None):
            free.remove(found)
            listed.append(replace(found, routability=request.routability or found.routability))
        else:
            unmet.append(f"spec.addresses[{index}]")
    has_routability = any(request.routability for request in wanted)
    if not has_routability:
        listed = [address for address in available if address.value in proxy.addresses]
    if listed and not unmet:
        return Assignment(tuple(listed), Condition(_CONDITION, "True", _CONDITION))
    message = f"No address was assigned for {', '.join(unmet) or 'the Service'}."
    reason = "PartiallyAssigned" if len(unmet) < len(wanted) else "NotAssigned"
    unassigned = Problem("Programmed", "AddressNotAssigned", message, "spec.addresses")
    problems = (unassigned,) if has_routability and not listed else ()
    return Assignment(tuple(listed), Condition(_CONDITION, "False", reason, message), problems)


def _available(proxy: ProxyState, inner: tuple[str, ...]) -> Iterator[GatewayAddress]:
    for host in dict.fromkeys((*proxy.addresses, *inner)):
        routability = CLUSTER if host in inner else ""
        yield replace(GatewayAddress.of(host), routability=routability)


def _meets(address: GatewayAddress, request: GatewayAddress, proxy: ProxyState) -> bool:
    if request.value not in (None, address.value):
        return False
    if request.routability == CLUSTER:
        return address.routability == CLUSTER
    return request.takes_default_address and address.value in proxy.addresses
