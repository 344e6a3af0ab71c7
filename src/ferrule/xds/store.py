"""The resources that one gateway's proxies should have."""

import asyncio
from collections.abc import Callable

from ferrule.envoy.resource import Key, Kind, Resource, is_checkpoint

# A request that waits on its auth server still needs the cluster that its route named.
LINGER_SECONDS = 30
_LINGERING_KINDS = (Kind.CLUSTER, Kind.ENDPOINTS, Kind.SECRET)


def lingers(kind: Kind, name: str) -> bool:
    return kind in _LINGERING_KINDS or is_checkpoint(kind, name)


class Store:
    def __init__(self, on_removal: Callable[[], None] = lambda: None) -> None:
        self._on_removal = on_removal
        self.resources: dict[Kind, dict[str, Resource]] = {kind: {} for kind in Kind}
        self.watchers: set[Callable[[Kind, str], None]] = set()
        self._removals: dict[Key, asyncio.TimerHandle] = {}

    @property
    def is_unused(self) -> bool:
        return not (self.watchers or self._removals or any(self.resources.values()))

    def put(self, kind: Kind, name: str, resource: Resource | None) -> None:
        if removal := self._removals.pop((kind, name), None):
            removal.cancel()
        if resource is None and lingers(kind, name):
            self.retire(kind, name)
        else:
            self._set(kind, name, resource)

    def retire(self, kind: Kind, name: str) -> None:
        """Removes it once it has lingered. To ask again does not put that off."""
        if (kind, name) not in self._removals:
            loop = asyncio.get_running_loop()
            self._removals[kind, name] = loop.call_later(
                LINGER_SECONDS, self._set, kind, name, None
            )

    def _set(self, kind: Kind, name: str, resource: Resource | None) -> None:
        if resource is None:
            self._removals.pop((kind, name), None)
            self.resources[kind].pop(name, None)
            self._on_removal()
        else:
            self.resources[kind][name] = resource
        for watcher in self.watchers:
            watcher(kind, name)
