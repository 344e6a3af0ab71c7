"""How a Gateway's proxies are deployed in a cluster."""

from typing import Annotated, Literal

from msgspec import Meta

from ferrule.resources.base import Spec

Quantities = dict[str, str | int]


class Resources(Spec, frozen=True):
    """The proxy container's requests and limits."""

    requests: Quantities | None = None
    limits: Quantities | None = None


class ProxySettings(Spec, frozen=True):
    """How the proxies are deployed. A Gateway's fields win over its class's, one by one."""

    replicas: Annotated[int, Meta(ge=0, le=1000)] | None = None
    resources: Resources | None = None
    image: Annotated[str, Meta(min_length=1, max_length=1024)] | None = None
    service_type: Literal["LoadBalancer", "NodePort", "ClusterIP"] | None = None
    allow_gateway_image: Annotated[
        bool | None, Meta(description="On a class: lets its Gateways choose an image.")
    ] = None
