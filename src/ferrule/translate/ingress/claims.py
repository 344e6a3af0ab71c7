"""The hosts that an Ingress claims."""

from ferrule.incremental import World
from ferrule.ref import Ref
from ferrule.translate.hosting.claims import HostClaim


def ingress_claims(world: World, ref: Ref) -> list[HostClaim] | None:
    return None
