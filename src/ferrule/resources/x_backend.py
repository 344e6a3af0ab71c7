"""XBackend: a server outside the cluster, or the Pods that have certain labels."""

from collections.abc import Hashable, Set
from typing import Annotated, Literal

from msgspec import Meta

from ferrule.resources.base import (
    EXPERIMENTAL_GROUP,
    Resource,
    Spec,
    at_field,
    require,
    require_union,
)
from ferrule.resources.http_route import SessionPersistence
from ferrule.resources.references import SecretRef
from ferrule.resources.strings import DomainName, LabelKey, LabelValue, Port
from ferrule.resources.tls_policies import Validation

# On the Service that Ferrule creates for an EndpointSelector, and so on its EndpointSlices.


class ExternalHostname(Spec, frozen=True):
    hostname: DomainName

    def __post_init__(self) -> None:
        require(not self.hostname.endswith(".cluster.local"), "a name in the cluster is a Service")


class EndpointSelector(Spec, frozen=True):
    match_labels: Annotated[dict[LabelKey, LabelValue], Meta(min_length=1, max_length=64)]


class BackendPort(Spec, frozen=True):
    number: Port | None = None
    # Before v1.7, a port had these two instead.
    port: Port | None = None
    name: Annotated[str, Meta(max_length=63)] = ""

    def __post_init__(self) -> None:
        require(self.number or self.port, "`number` is required")
        require(not (self.number and (self.port or self.name)), "`number` replaces `port`")


class XBackendTls(Spec, frozen=True):
    mode: Literal["None", "ServerOnly", "ClientAndServer"]
    validation: Validation | None = None
    client_certificate_ref: SecretRef | None = None

    def __post_init__(self) -> None:
        require(
            (self.mode == "ClientAndServer") == bool(self.client_certificate_ref),
            "`clientCertificateRef` goes with mode ClientAndServer, and only with it",
        )


class XBackendSpec(Spec, frozen=True):
    type: Literal["ExternalHostname", "EndpointSelector"]
    port: BackendPort
    external_hostname: ExternalHostname | None = None
    endpoint_selector: EndpointSelector | None = None
    protocol: Literal["TCP", "HTTP", "HTTP2", "HTTP11", "H2C", "MCP", "GRPC", "WSS"] | None = None
    tls: XBackendTls | None = None
    session_persistence: SessionPersistence | None = None

    def __post_init__(self) -> None:
        fields = {"ExternalHostname": "externalHostname", "EndpointSelector": "endpointSelector"}
        require_union(self, self.type, fields)
        has_tls = self.tls is not None and self.tls.mode != "None"
        require(has_tls or self.protocol != "WSS", "protocol WSS needs TLS")
        if self.external_hostname:
            require(not self.session_persistence, "`sessionPersistence` needs an EndpointSelector")
        elif self.tls and has_tls:
            require(self.tls.validation, "TLS to an EndpointSelector needs `validation`")

    @property
    def port_number(self) -> int:
        return self.port.number or self.port.port or 0

    @property
    def hostname(self) -> str:
        return self.external_hostname.hostname if self.external_hostname else ""

    @property
    def states_tls(self) -> bool:
        """Whether its author chose TLS or plaintext.

        Since v1.7, the only version with `port.number`, the API server fills in `mode: None`. That
        must not override a BackendTLSPolicy, or allow plaintext to an auth server.
        """
        if self.port.number and (self.tls is None or self.tls.mode == "None"):
            return self.protocol == "H2C"
        return self.tls is not None


class XBackend(Resource, frozen=True):
    group = EXPERIMENTAL_GROUP
    versions = ("v1alpha1",)

    spec: XBackendSpec

    def validate(self) -> None:
        with at_field("metadata.name"):
            fits_label = not self.spec.endpoint_selector or len(self.metadata.name) <= 63
            require(fits_label, "an EndpointSelector's name takes 63 characters at most")

    def protections(self) -> Set[Hashable]:
        return {self.spec.tls} - {None}

    def waivers(self) -> Set[Hashable]:
        is_plaintext = self.spec.tls is None or self.spec.tls.mode == "None"
        return {"tls"} if is_plaintext and self.spec.states_tls else set()
