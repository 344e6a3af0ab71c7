"""Raw edits of Envoy's messages, from EnvoyPatches.

They are part of the model, so a patched cluster gets another name than the unpatched one.
"""

from collections.abc import Iterable
from typing import Literal

from ferrule.core.ref import Ref
from ferrule.model.base import Value

ApplyTo = Literal["Listener", "HTTPConnectionManager", "VirtualHost", "Route", "Cluster"]


class Patch(Value, frozen=True):
    """One item of an EnvoyPatch's `patches`, attached to a route, a hop, a listener or a port.

    Translation tries it there, and fills in `changed` or `error`.
    """

    source: Ref  # the EnvoyPatch
    index: int  # in its `patches`
    rank: tuple[int, tuple[float, str]]  # the EnvoyPatch's priority, and then its age
    apply_to: ApplyTo
    text: str  # JSON: a list of RFC 6902 operations, or an object to merge
    needs_backend: bool = False  # it edits the `route` field, which only forwarding routes have
    on_gateway: bool = False  # its target is a Gateway or a listener
    changed: tuple[str, ...] = ()  # the fields that it changed, as JSON pointers
    error: str = ""  # why it failed on this route, hop, listener or port

    @property
    def key(self) -> tuple[Ref, int]:
        return self.source, self.index


Patches = tuple[Patch, ...]


def ordered(patches: Iterable[Patch]) -> Patches:
    """The patches in the order in which they apply, each once even if several targets bring it."""
    distinct = {patch.key: patch for patch in patches}.values()
    return tuple(sorted(distinct, key=lambda patch: (patch.rank, patch.index)))


def applying_to(apply_to: ApplyTo, patches: Iterable[Patch]) -> Patches:
    """The patches for one type of Envoy message, without those that failed."""
    return tuple(patch for patch in patches if patch.apply_to == apply_to and not patch.error)


def sources(patches: Iterable[Patch]) -> tuple[Ref, ...]:
    """The EnvoyPatch objects that these patches come from, leaving out patches that failed."""
    return tuple(dict.fromkeys(patch.source for patch in patches if not patch.error))
