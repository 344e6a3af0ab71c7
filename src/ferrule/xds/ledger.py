"""What one proxy has asked for, been sent, and accepted. No I/O."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse

from ferrule.envoy.resource import Key, XdsResource, XdsType, opens_port
from ferrule.envoy.sds_preload import ABSENT_SECRET

# Envoy subscribes to every resource of these types. It subscribes to the others by name.
WILDCARD_TYPES = (XdsType.CLUSTER, XdsType.SCOPE, XdsType.LISTENER)

# The key under which an `AckState` says why a proxy is too old or too limited to be served.
UNSUPPORTED_PROXY: Key = (XdsType.CLUSTER, "*")

Update = Mapping[str, XdsResource | None]  # `None` removes


class AckState(NamedTuple):
    """What a proxy has ACKed and NACKed."""

    listeners: frozenset[str] = frozenset()  # the accepted listeners that open a port
    refusals: tuple[tuple[Key, str], ...] = ()  # each NACKed resource, with Envoy's error
    refused_versions: tuple[tuple[Key, str], ...] = ()  # of the same resources


class Ledger:
    def __init__(self) -> None:
        self._wanted: dict[XdsType, set[str]] = {}
        # The version of each resource that the proxy has been sent, by type and name.
        self.held: dict[XdsType, dict[str, str]] = {kind: {} for kind in XdsType}
        # By nonce, the responses that await an ACK. A name maps to its version, or "" if removed.
        self.unanswered: dict[str, tuple[XdsType, dict[str, str]]] = {}
        self._expected: set[Key] = set()  # sent before the proxy's subscription has arrived
        self._listeners: set[str] = set()
        self._refusals: dict[Key, tuple[str, str]] = {}  # Envoy's error, and the version
        self._nonces = itertools.count(1)

    @property
    def ack_state(self) -> AckState:
        if not self._refusals:
            return AckState(frozenset(self._listeners))
        refusals = sorted(self._refusals.items())
        errors = tuple((key, error) for key, (error, _) in refusals)
        versions = tuple((key, version) for key, (_, version) in refusals)
        return AckState(frozenset(self._listeners), errors, versions)

    def has_refused(self, kind: XdsType, name: str) -> bool:
        """Whether the proxy has refused the version that it was last sent."""
        refusal = self._refusals.get((kind, name))
        return refusal is not None and refusal[1] == self.held[kind].get(name)

    def has_asked_for(self, kind: XdsType) -> bool:
        return kind in self._wanted

    def wants(self, kind: XdsType, name: str) -> bool:
        return kind in self._wanted and (kind in WILDCARD_TYPES or name in self._wanted[kind])

    def subscribe(self, kind: XdsType, request: DeltaDiscoveryRequest) -> None:
        wanted = self._wanted.setdefault(kind, set())
        wanted.difference_update(request.resource_names_unsubscribe)
        wanted.update(request.resource_names_subscribe)
        subscribed = set(request.resource_names_subscribe)
        self.forget(kind, subscribed - self._take_expected(kind, subscribed))
        self.forget(kind, request.resource_names_unsubscribe)
        for name in request.resource_names_unsubscribe:
            self._refusals.pop((kind, name), None)
        self.held[kind].update(request.initial_resource_versions)
        self._listeners.update(n for n in request.initial_resource_versions if opens_port(kind, n))

    def expect(self, keys: Iterable[Key]) -> None:
        """Assumes that the proxy will subscribe to these, so they can be sent before it does."""
        for kind, name in keys:
            if self.has_asked_for(kind) and not self.wants(kind, name):
                self._wanted[kind].add(name)
                self._expected.add((kind, name))

    def _take_expected(self, kind: XdsType, subscribed: set[str]) -> set[str]:
        """The expected resources that the proxy subscribed to before it answered their response."""
        expected = {name for name in subscribed if (kind, name) in self._expected}
        if not expected:
            return expected
        self._expected.difference_update((kind, name) for name in expected)
        on_the_way = (sent for of_kind, sent in self.unanswered.values() if of_kind is kind)
        return expected.intersection(itertools.chain.from_iterable(on_the_way))

    def forget(self, kind: XdsType, names: Iterable[str]) -> None:
        """Treats these resources as never sent."""
        for name in names:
            self.held[kind].pop(name, None)

    def missing(self, kind: XdsType, update: Update) -> Update:
        """The part of an update that the proxy subscribes to and has not been sent."""
        held = self.held[kind]
        # A listener warms until its absent chains are explicitly removed. So does a cluster with an
        # absent secret.
        is_chain = kind is XdsType.CHAIN
        return {
            name: resource
            for name, resource in update.items()
            if self.wants(kind, name)
            and (
                held.get(name) != resource.version
                if resource
                else is_chain or name == ABSENT_SECRET or (name in held and kind in WILDCARD_TYPES)
            )
        }

    def respond(self, kind: XdsType, update: Update) -> DeltaDiscoveryResponse:
        response = DeltaDiscoveryResponse(type_url=kind, nonce=str(next(self._nonces)))
        for name, resource in update.items():
            if resource:
                self._hold(kind, resource)
                body = {"type_url": kind, "value": resource.body}
                response.resources.add(name=name, version=resource.version, resource=body)
            else:
                self.forget(kind, [name])
                response.removed_resources.append(name)
        self.unanswered[response.nonce] = (
            kind,
            {name: self.held[kind].get(name, "") for name in update},
        )
        return response

    def _hold(self, kind: XdsType, resource: XdsResource) -> None:
        """Keeps the resource's copy of the name, and frees that of the proxy's request."""
        self.held[kind][resource.name] = resource.version
        if resource.name in (wanted := self._wanted.get(kind, set())):
            wanted.remove(resource.name)
            wanted.add(resource.name)

    def record_answer(self, nonce: str, error: str | None) -> Collection[str]:
        """Records an ACK or a NACK, and returns the names of the refused resources."""
        kind, update = self.unanswered.pop(nonce, (XdsType.CLUSTER, {}))
        for name, version in update.items():
            if error is None or not version:
                self._refusals.pop((kind, name), None)
                if opens_port(kind, name):
                    (self._listeners.add if version else self._listeners.discard)(name)
            elif len(update) == 1:  # Envoy does not say which of several resources it refused
                self._refusals[kind, name] = error, version
        return () if error is None else update
