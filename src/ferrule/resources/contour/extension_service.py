"""ExtensionService: how to reach an auth server."""

from collections.abc import Hashable, Set
from typing import Annotated, Literal

from msgspec import Meta

from ferrule.resources.base import Resource, Spec
from ferrule.resources.contour.common import (
    CONTOUR_GROUP,
    Count,
    LoadBalancerPolicy,
    TimeoutPolicy,
    UpstreamValidation,
)
from ferrule.resources.strings import Port


class ExtensionTarget(Spec, frozen=True):
    name: str
    port: Port
    weight: Count = 0


class CircuitBreakerPolicy(Spec, frozen=True):
    max_connections: Count = 0
    max_pending_requests: Count = 0
    max_requests: Count = 0
    max_retries: Count = 0
    per_host_max_connections: Count = 0


class ExtensionSpec(Spec, frozen=True):
    services: Annotated[tuple[ExtensionTarget, ...], Meta(min_length=1)]
    protocol: Literal["http/1.1", "h2", "h2c"] = "h2"
    protocol_version: Literal["v3"] = "v3"
    validation: UpstreamValidation | None = None
    load_balancer_policy: LoadBalancerPolicy = LoadBalancerPolicy()
    timeout_policy: TimeoutPolicy = TimeoutPolicy()
    circuit_breaker_policy: CircuitBreakerPolicy = CircuitBreakerPolicy()


class ExtensionService(Resource, frozen=True):
    group = CONTOUR_GROUP
    versions = ("v1alpha1",)

    spec: ExtensionSpec

    def protections(self) -> Set[Hashable]:
        return {self.spec.protocol, self.spec.validation} - {None}
