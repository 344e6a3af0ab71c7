"""The parts of Kubernetes' own kinds that a gateway reads."""

import base64
import re
from collections.abc import Hashable, Set
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from ferrule.resources.base import (
    AnnotatedMetadata,
    Partial,
    Resource,
    Spec,
    at_field,
    field_value,
    keep_labels,
    require,
    require_unique,
    share,
)
from ferrule.resources.strings import HOSTNAME, IPV4, Port

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
BACKEND_NAME_LABEL = "ferrule.dev/x-backend"
_SERVING_SECRET_ANNOTATIONS = tuple(
    f"service.{stage}.openshift.io/serving-cert-secret-name" for stage in ("beta", "alpha")
)
# The annotations with which clouds decide who can reach a load balancer, and how it connects.
REACH_ANNOTATIONS = re.compile(
    ".*(load-?balancer|lb).*(internal|scheme|type|source-ranges|security-groups|proxy-?protocol)"
    "|.*(internal-load-balancer|address-pool)"
)
# A fast path, ten times as fast as `ipaddress`, which checks every other address.
_ORDINARY_IPV4 = re.compile(rf"(?!0\.|169\.254\.){IPV4}")

Transport = Literal["TCP", "UDP", "SCTP"]


def _require_dns_name(name: str) -> None:
    precise = len(name) <= 254 and not name.startswith("*")
    require(
        precise and re.fullmatch(HOSTNAME, name.removesuffix(".")),
        f"{name!r} is not a lower-case DNS name",
    )


class Namespace(Resource, frozen=True):
    namespaced = False

    metadata: AnnotatedMetadata

    @property
    def assigns_users(self) -> bool:
        """OpenShift gives each namespace a range of UIDs, and refuses a Pod that names another."""
        return "openshift.io/sa.scc.uid-range" in (self.metadata.annotations or {})

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels or {}


class ServicePort(Spec, frozen=True):
    port: Port
    name: str = ""
    protocol: Transport = "TCP"
    app_protocol: str | None = None
    target_port: int | str | None = None
    node_port: int | None = None


class ServiceSpec(Partial, frozen=True):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"] = "ClusterIP"
    ports: tuple[ServicePort, ...] = ()
    external_name: str = ""
    selector: dict[str, str] | None = None
    cluster_ip: str | None = field(default=None, name="clusterIP")
    ip_families: tuple[str, ...] = ()  # the primary one first
    # `ferrule migrate` reads these of an old controller's Service.
    load_balancer_class: str | None = None
    load_balancer_source_ranges: tuple[str, ...] = ()
    external_traffic_policy: str | None = None

    def __post_init__(self) -> None:
        share(self, "ports", "ip_families")
        if len(self.ports) > 1:
            require_unique((repr(port.name) for port in self.ports), "port name")
            require_unique((f"{port.port}/{port.protocol}" for port in self.ports), "port")
        if self.type == "ExternalName":
            require(self.external_name, "type ExternalName needs `externalName`")
            _require_dns_name(self.external_name)


class ServiceMetadata(AnnotatedMetadata, frozen=True):
    @staticmethod
    def is_read(key: str) -> bool:
        return AnnotatedMetadata.is_read(key) or bool(REACH_ANNOTATIONS.match(key))


class Service(Resource, frozen=True):
    metadata: ServiceMetadata
    spec: ServiceSpec = ServiceSpec()

    def __post_init__(self) -> None:
        keep_labels(self)

    @property
    def serving_secret(self) -> str:
        """The Secret into which OpenShift issues this Service's certificate, if any."""
        names = map((self.metadata.annotations or {}).get, _SERVING_SECRET_ANNOTATIONS)
        return next(filter(None, names), "")

    def protections(self) -> Set[Hashable]:
        annotations = (self.metadata.annotations or {}).items()
        asking_for_tls = {(key, value) for key, value in annotations if "upstream-protocol" in key}
        return asking_for_tls | ({self.serving_secret} - {""})

    def sections(self) -> Set[Hashable]:
        return {(port.port, port.name) for port in self.spec.ports if port.name}


class EndpointConditions(Partial, frozen=True):
    ready: bool = True
    serving: bool = True
    terminating: bool = False


class EndpointTarget(Partial, frozen=True):
    name: str = ""


class Endpoint(Partial, frozen=True):
    addresses: Annotated[tuple[str, ...], Meta(min_length=1, max_length=100)]
    conditions: EndpointConditions = EndpointConditions()
    zone: str | None = None
    target_ref: EndpointTarget | None = None

    def __post_init__(self) -> None:
        share(self, "conditions", "zone")


class EndpointPort(Partial, frozen=True):
    name: str = ""
    port: Port | None = None
    protocol: Transport = "TCP"


class EndpointSlice(Resource, frozen=True):
    group = "discovery.k8s.io"

    address_type: Literal["IPv4", "IPv6", "FQDN"]
    endpoints: Annotated[tuple[Endpoint, ...], Meta(max_length=1000)] = ()
    ports: tuple[EndpointPort, ...] = ()

    def __post_init__(self) -> None:
        keep_labels(self, SERVICE_NAME_LABEL, BACKEND_NAME_LABEL)
        share(self, "ports")

    def validate(self) -> None:
        for index, endpoint in enumerate(self.endpoints):
            with at_field(f"endpoints[{index}].addresses"):
                for address in endpoint.addresses:
                    self._require_usable(address)

    def _require_usable(self, address: str) -> None:
        if self.address_type == "FQDN":
            _require_dns_name(address)
            return
        if self.address_type == "IPv4" and _ORDINARY_IPV4.fullmatch(address):
            return
        ip = (IPv4Address if self.address_type == "IPv4" else IPv6Address)(address)
        ordinary = not (ip.is_link_local or ip.is_unspecified or "%" in address)
        require(ordinary, f"{address} is link-local or unspecified")


class _KeyedData(Resource, frozen=True):
    """A Secret or a ConfigMap: values by key, some as text and some in base64."""

    _text_field: ClassVar[str]
    _encoded_field: ClassVar[str]

    def keys(self) -> list[str]:
        return sorted(
            {*field_value(self, self._text_field), *field_value(self, self._encoded_field)}
        )

    def read(self, key: str) -> bytes | None:
        if (text := field_value(self, self._text_field).get(key)) is not None:
            return str.encode(text, errors="replace")
        if (encoded := field_value(self, self._encoded_field).get(key)) is not None:
            # The API server lets base64 wrap over lines.
            return base64.b64decode("".join(encoded.splitlines()), validate=True)
        return None

    def validate(self) -> None:
        for key in field_value(self, self._encoded_field):
            with at_field(f"{self._encoded_field}.{key}"):
                try:
                    self.read(key)
                except ValueError:
                    raise ValueError("the value is not base64") from None


class Secret(_KeyedData, frozen=True):
    _text_field = "stringData"
    _encoded_field = "data"

    data: dict[str, str] = field(default_factory=dict)
    string_data: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.ref}>"


class ConfigMap(_KeyedData, frozen=True):
    _text_field = "data"
    _encoded_field = "binaryData"

    data: dict[str, str] = field(default_factory=dict)
    binary_data: dict[str, str] = field(default_factory=dict)
