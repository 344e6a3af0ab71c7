"""Which GatewayClasses name this controller, and their status."""

import re
from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, World, for_each
from ferrule.resources.base import Metadata
from ferrule.resources.gateway import GatewayClass, GatewayClassSpec
from ferrule.resources.status import (
    Condition,
    Feature,
    GatewayClassStatus,
    Problem,
    Report,
    condition,
)
from ferrule.translate.base.gateway_config import class_config
from ferrule.translate.base.inputs import (
    decode_errors,
    gateway_api_release,
    lacks_trust_bundles,
    settings_of,
    table,
)
from ferrule.translate.base.placement import reports
from ferrule.translate.base.refused_edits import edit_problems

SUPPORTED_FEATURES = (
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "ClusterTrustBundle",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "GRPCRouteRequestHeaderModifier",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayAddressRoutability",
    "GatewayAddressRoutabilityCluster",
    "GatewayBackendClientCertificate",
    "GatewayFrontendClientCertificateValidation",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayInfrastructure",
    "GatewayListenerFilters",
    "GatewayPort8080",
    "GatewayRouteHostnameIntersectionPrecedence",
    "GatewayStaticAddresses",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteBackendURLRewrite",
    "HTTPRouteCORS",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteExternalAuth",
    "HTTPRouteExternalAuthForwardBody",
    "HTTPRouteExternalAuthHTTP",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteRetryCodes",
    "HTTPRouteRetryConnectionError",
    "HTTPRouteSchemeRedirect",
    "ListenerSet",
    "ReferenceGrant",
    "TCPRoute",
    "TLSRoute",
    "TLSRouteModeMixed",
    "TLSRouteModeTerminate",
    "UDPRoute",
)


IMPLICIT_CLASS = "ferrule"


def find_class(world: World, name: str) -> GatewayClass | None:
    """The class of this name. In a folder, `ferrule` exists without a manifest."""
    found = table(GatewayClass).get(world, GatewayClass.named("", name))
    if found is None and name == IMPLICIT_CLASS and not settings_of(world).in_cluster:
        return GatewayClass(Metadata(name), GatewayClassSpec(settings_of(world).controller_name))
    return found


def is_ours(world: World, gateway_class: GatewayClass) -> bool:
    return gateway_class.spec.controller_name == settings_of(world).controller_name


def _features(world: World) -> tuple[Feature, ...]:
    missing = {"ClusterTrustBundle"} if lacks_trust_bundles.get(world, None) else set()
    return tuple(Feature(name) for name in SUPPORTED_FEATURES if name not in missing)


def _supported_version(world: World) -> Iterator[Condition]:
    """The SupportedVersion condition. It never refuses the class, so an upgrade stops nothing."""
    if release := gateway_api_release.get(world, None):
        version, channel = release
        message = f"Found Gateway API {version}, {channel} channel. Ferrule supports v1.2 to v1.7."
        if re.match(r"v1\.[2-7]\.", version):
            yield Condition("SupportedVersion", "True", "SupportedVersion", message)
        else:
            yield Condition("SupportedVersion", "False", "UnsupportedVersion", message)


@for_each(table(GatewayClass), writes=[reports])
def _report_class(world: World, ref: Ref) -> Iterator[Entry]:
    gateway_class = table(GatewayClass).require(world, ref)
    if is_ours(world, gateway_class):
        config = class_config(world, gateway_class)
        problem = decode_errors.get(world, ref)
        if problem is None and isinstance(config, Problem):
            problem = config
        problems = (problem,) if problem else edit_problems(world, ref)
        conditions = (condition("Accepted", problems), *_supported_version(world))
        status = GatewayClassStatus(conditions, _features(world))
        yield reports.entry(ref, Report(gateway_class.metadata.generation, status, problems))
