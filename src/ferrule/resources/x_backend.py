"""XBackend: a server outside the cluster."""

from collections.abc import Hashable, Set
from typing import Annotated, Literal

from msgspec import Meta

from ferrule.resources.base import EXPERIMENTAL_GROUP, Resource, Spec, require
from ferrule.resources.references import SecretRef
from ferrule.resources.strings import DomainName, Port
from ferrule.resources.tls_policies import Validation


class ExternalHostname(Spec, frozen=True):
    hostname: DomainName

    def __post_init__(self) -> None:
        require(not self.hostname.endswith(".cluster.local"), "a name in the cluster is a Service")


class BackendPort(Spec, frozen=True):
    port: Port
    name: Annotated[str, Meta(max_length=63)] = ""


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
    type: Literal["ExternalHostname"]
    external_hostname: ExternalHostname
    port: BackendPort
    protocol: Literal["TCP", "HTTP", "HTTP2", "HTTP11", "H2C", "MCP"] | None = None
    tls: XBackendTls | None = None


class XBackend(Resource, frozen=True):
    group = EXPERIMENTAL_GROUP
    versions = ("v1alpha1",)

    spec: XBackendSpec

    def protections(self) -> Set[Hashable]:
        return {self.spec.tls} - {None}

    def waivers(self) -> Set[Hashable]:
        return {"tls"} if self.spec.tls and self.spec.tls.mode == "None" else set()
