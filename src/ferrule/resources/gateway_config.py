"""GatewayConfig: the parameters of a GatewayClass or of a Gateway."""

from collections.abc import Hashable, Set
from typing import Annotated

from msgspec import Meta, field

from ferrule.resources.base import FERRULE_GROUP, Resource, Spec
from ferrule.resources.proxy_settings import ProxySettings
from ferrule.resources.strings import HostPattern


class Requirements(Spec, frozen=True):
    """What every route must have. A route without it is closed."""

    backend_tls: Annotated[bool, Meta(description="Verified TLS to every backend.")] = field(
        default=False, name="backendTLS"
    )
    auth: Annotated[bool, Meta(description="Auth on every rule.")] = False


class GatewayConfigSpec(Spec, frozen=True):
    """A Gateway's settings win over its class's, but cannot loosen them."""

    proxy: ProxySettings = ProxySettings()
    require: Requirements = Requirements()
    external_backends: Annotated[
        tuple[HostPattern, ...] | None,
        Meta(description="The hosts outside the cluster that other namespaces may name."),
    ] = None


class GatewayConfig(Resource, frozen=True):
    """Settings for a GatewayClass or a Gateway, which names it in `parametersRef`."""

    group = FERRULE_GROUP
    versions = ("v1alpha1",)

    spec: GatewayConfigSpec = GatewayConfigSpec()

    def protections(self) -> Set[Hashable]:
        required = self.spec.require
        stated = {"backendTLS": required.backend_tls, "auth": required.auth}
        return {name for name, is_set in stated.items() if is_set}
