"""The listener that a host's TLS claim becomes."""

from typing import NamedTuple

from ferrule.incremental import World, derived
from ferrule.model.ports import Listener
from ferrule.translate.gateway_api.conflicts import conflict_of
from ferrule.translate.hosting.claims import HostClaim
from ferrule.translate.hosting.front import Front, front_of
from ferrule.translate.hosting.holders import tls_holder
from ferrule.translate.translation import ListenerId


class SecurePlan(NamedTuple):
    id: ListenerId
    holder: HostClaim
    listener: Listener | None  # `None` only keeps the hostname from others


@derived
def secure_plan(world: World, hostname: str) -> SecurePlan | None:
    """`None` unless a claim has won the hostname, also against the Gateway API's listeners."""
    front, holder = front_of(world), tls_holder(world, hostname)
    if not isinstance(front, Front) or holder is None or holder.tls is None:
        return None
    id = front.secure_listener(hostname)
    if conflict_of(world, id, "HTTPS"):
        return None
    serves, termination = holder.tls
    listener = Listener(hostname, "http" if serves == "http" else None, termination)
    return SecurePlan(id, holder, listener if serves else None)
