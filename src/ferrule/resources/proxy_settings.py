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

    replicas: (
        Annotated[
            int,
            Meta(
                ge=0,
                le=1000,
                description="How many proxies to run. Without it Kubernetes starts one, and an "
                "autoscaler may own the number.",
            ),
        ]
        | None
    ) = None
    resources: Annotated[
        Resources | None,
        Meta(description="The container's. By default, requests of 100m and 128Mi."),
    ] = None
    image: (
        Annotated[
            str,
            Meta(
                min_length=1,
                max_length=1024,
                description="The Envoy image, if not the controller's `--proxy-image`. A Gateway "
                "may name one only if its class sets `allowGatewayImage`.",
            ),
        ]
        | None
    ) = None
    service_type: Annotated[
        Literal["LoadBalancer", "NodePort", "ClusterIP"] | None,
        Meta(
            description="By default, LoadBalancer. With another, the Gateway's addresses are the "
            "Service's cluster IPs."
        ),
    ] = None
    allow_gateway_image: Annotated[
        bool | None, Meta(description="On a class: lets its Gateways choose an image.")
    ] = None
