"""The gRPC endpoint. Each proxy is served from its own gateway's store, and from no other."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import grpc
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse

from ferrule.envoy.resource import Kind, Resource
from ferrule.ref import Ref
from ferrule.xds.ledger import Verdict
from ferrule.xds.store import Store
from ferrule.xds.stream import Stream

_SERVICE = "envoy.service.discovery.v3.AggregatedDiscoveryService"
_OPTIONS = (("grpc.max_receive_message_length", 64 << 20),)


class XdsServer:
    def __init__(
        self, on_verdict: Callable[[Ref, Verdict], None], on_nack: Callable[[Kind], None]
    ) -> None:
        self._on_nack = on_nack
        self._on_verdict = on_verdict
        self._stores: defaultdict[Ref, Store] = defaultdict(Store)
        self._streams: dict[Stream, Ref] = {}
        handler: Any = grpc.stream_stream_rpc_method_handler(
            self._serve_proxy,
            DeltaDiscoveryRequest.FromString,
            DeltaDiscoveryResponse.SerializeToString,
        )
        service = grpc.method_handlers_generic_handler(
            _SERVICE, {"DeltaAggregatedResources": handler}
        )
        self._server = grpc.aio.server(handlers=[service], options=_OPTIONS)

    @asynccontextmanager
    async def serving(self, unix_socket: str) -> AsyncIterator[None]:
        self._server.add_insecure_port(f"unix:{unix_socket}")
        await self._server.start()
        try:
            yield
        finally:
            await self._server.stop(grace=None)

    def publish(self, changes: Mapping[tuple[Ref, Kind, str], Resource | None]) -> None:
        for (gateway, kind, name), resource in changes.items():
            self._stores[gateway].put(kind, name, resource)

    def has_served(self, gateway: Ref) -> bool:
        """Whether a connected proxy of this gateway has accepted a whole configuration."""
        return any(each.was_whole for each, owner in self._streams.items() if owner == gateway)

    def _tell_verdict(self, gateway: Ref) -> None:
        """What any of a gateway's proxies accepted, and what any refused."""
        verdicts = [each.verdict for each, owner in self._streams.items() if owner == gateway]
        listeners = frozenset(name for each in verdicts for name in each.listeners)
        refusals = dict(refusal for each in verdicts for refusal in each.refusals)
        self._on_verdict(gateway, Verdict(listeners, tuple(sorted(refusals.items()))))

    async def _serve_proxy(self, requests: AsyncIterator[Any], context: Any) -> None:
        first = await anext(requests, None)
        if first is None:
            return
        # Only this user can reach the socket, so a proxy is taken at its word.
        namespace, _, name = first.node.id.partition("/")
        gateway = Ref("Gateway", namespace, name)

        async def all_requests() -> AsyncIterator[Any]:
            yield first
            async for request in requests:
                yield request

        stream = Stream(
            self._stores[gateway],
            context.write,
            on_verdict=lambda: self._tell_verdict(gateway),
            on_nack=self._on_nack,
        )
        self._streams[stream] = gateway
        try:
            await stream.run(all_requests())
        finally:
            del self._streams[stream]
            self._tell_verdict(gateway)
