"""Resolves the references of one rule, and keeps what status needs to know of them."""

from ferrule.incremental import World
from ferrule.model.hops import Hop, Protocol, Refused
from ferrule.ref import Ref
from ferrule.resources.references import BackendRef
from ferrule.resources.status import Problem
from ferrule.translate.hops import resolve_hop
from ferrule.translate.tls.resolver import Consumer


class References:
    def __init__(self, world: World, consumer: Consumer) -> None:
        self._world = world
        self._consumer = consumer
        self.owner = consumer.owner
        self.problems: list[Problem] = []
        self.backends: set[Ref] = set()

    def hop(
        self,
        backend: BackendRef,
        field: str,
        protocol: Protocol | None,
        side_service: str | None = None,
    ) -> Hop | Refused:
        consumer = self._consumer._replace(side_service=side_service)
        self.backends.add(backend.seen_from(self.owner.namespace))
        hop = resolve_hop(self._world, consumer, backend, protocol)
        if isinstance(hop, Refused):
            self.problems.append(Problem("ResolvedRefs", hop.reason, hop.message, field))
        return hop
