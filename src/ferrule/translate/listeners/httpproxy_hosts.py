"""The host that a root HTTPProxy claims, its TLS, and the Secrets that Contour's kinds name."""

from typing import NamedTuple, get_args

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.hops import Refused, Tls, Verification
from ferrule.model.ports import (
    ClientValidation,
    DownstreamTls,
    ForwardedDetail,
)
from ferrule.model.tls_parameters import TLS_VERSIONS, TlsParameters, TlsVersion
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.common import UpstreamValidation
from ferrule.resources.contour.http_proxy import DownstreamValidation, HostTls
from ferrule.resources.core import Secret
from ferrule.resources.status import Problem
from ferrule.translate.base import host_claims
from ferrule.translate.base.contour_settings import contour_settings_of
from ferrule.translate.base.diagnostics import (
    Diagnostics,
    FieldCheck,
    ProblemError,
    reported_as,
    warn_ignored,
    warn_stale,
)
from ferrule.translate.base.grants import delegated
from ferrule.translate.base.ingress_classes import class_of, is_served
from ferrule.translate.base.inputs import ingress_gateway, settings_of, table
from ferrule.translate.upstreams.tls.client_validation import CrlRef, host_validation
from ferrule.translate.upstreams.tls.key_pairs import date_problems, stored_identity
from ferrule.translate.upstreams.tls.trust import stored_roots

_TLS = "spec.virtualhost.tls"


class Claimed(NamedTuple):
    claim: host_claims.HostClaim | None = None
    problems: tuple[Problem, ...] = ()


def our_proxy(world: World, ref: Ref) -> HTTPProxy | None:
    """The HTTPProxy, if Ferrule serves its class. As in Contour, included ones need it too."""
    proxy = table(HTTPProxy).get(world, ref)
    if proxy is None:
        return None
    name = class_of(proxy.metadata.annotations, proxy.spec.ingress_class_name)
    return proxy if is_served(world, name) else None


def proxy_claims(world: World, ref: Ref) -> list[host_claims.HostClaim] | None:
    if our_proxy(world, ref) is None:
        return None
    claim = claimed_by(world, ref).claim
    return [claim] if claim else []


@derived
def claimed_by(world: World, ref: Ref) -> Claimed:
    proxy = our_proxy(world, ref)
    if proxy is None or (host := proxy.spec.virtualhost) is None:
        return Claimed()
    allowed = settings_of(world).ingress.root_namespaces
    if allowed and ref.namespace not in allowed:
        message = f"A root HTTPProxy must be in {' or '.join(allowed)}."
        reason = "RootProxyNotAllowedInNamespace"
        return Claimed(None, (Problem("RootNamespaceError", reason, message, "spec.virtualhost"),))
    diagnostics, tls = Diagnostics(), None
    if configured := host.tls:
        built = diagnostics.attempt(lambda: _host_tls(world, proxy, configured, diagnostics))
        tls = host_claims.BROKEN_TLS if isinstance(built, Problem) else built
    claim = host_claims.HostClaim(host.fqdn, ref, proxy.age, True, tls)
    return Claimed(claim, tuple(diagnostics.problems))


def _host_tls(
    world: World, proxy: HTTPProxy, configured: HostTls, diagnostics: Diagnostics
) -> host_claims.HostTls:
    ref, is_stream = proxy.ref, proxy.spec.tcpproxy is not None
    invalid = FieldCheck("TLSError", "TLSConfigNotValid", _TLS)
    incompatible = FieldCheck("TLSError", "TLSIncompatibleFeatures", _TLS)
    has_one_mode = bool(configured.secret_name) != configured.passthrough
    invalid.require(has_one_mode, "Set either `secretName` or `passthrough`.")
    if configured.passthrough:
        incompatible.require(
            not (configured.client_validation or configured.enable_fallback_certificate),
            "With `passthrough`, the backend handles all certificates.",
        )
        if configured.minimum_protocol_version or configured.maximum_protocol_version:
            message = "With `passthrough`, the backend chooses the versions of TLS."
            warn_ignored(diagnostics, message, _TLS)
        invalid.require(is_stream, "`passthrough` needs a `tcpproxy`.")
        return host_claims.HostTls("stream")

    field = f"{_TLS}.secretName"
    secret = usable_secret(world, ref, configured.secret_name, field)
    identity = stored_identity(world, secret)
    if isinstance(identity, Problem):
        raise ProblemError(Problem("TLSError", "SecretNotValid", identity.message, field))
    warn_stale(diagnostics, date_problems(world, secret, field, for_server=True))
    versions = _versions(configured, diagnostics)
    invalid.require(versions, "`minimumProtocolVersion` is above `maximumProtocolVersion`.")
    clients = diagnostics.attempt(lambda: _client_validation(world, ref, configured, diagnostics))
    downstream_tls = DownstreamTls(
        ((secret, identity),),
        Refused(ref, clients.reason, clients.message, Cause.AUTH)
        if isinstance(clients, Problem)
        else clients,
        TlsParameters(versions),
        allows_fallback=configured.enable_fallback_certificate and not is_stream,
        refuses_unknown_hosts=True,
    )
    return host_claims.HostTls("stream" if is_stream else "http", downstream_tls)


def _versions(configured: HostTls, diagnostics: Diagnostics) -> tuple[TlsVersion, ...]:
    def bound(name: str, text: str, default: str) -> str:
        if text and text not in TLS_VERSIONS:
            message = f"TLS {text} is not offered, so {default} is used."
            warn_ignored(diagnostics, message, f"{_TLS}.{name}")
        return text if text in TLS_VERSIONS else default

    least = bound("minimumProtocolVersion", configured.minimum_protocol_version, TLS_VERSIONS[0])
    most = bound("maximumProtocolVersion", configured.maximum_protocol_version, TLS_VERSIONS[-1])
    return tuple(version for version in TLS_VERSIONS if least <= version <= most)


@reported_as(cause=Cause.AUTH)
def _client_validation(
    world: World, ref: Ref, tls: HostTls, diagnostics: Diagnostics
) -> ClientValidation | None:
    configured, field = tls.client_validation, f"{_TLS}.clientValidation"
    if configured is None:
        return None
    FieldCheck("TLSError", "TLSIncompatibleFeatures", field).require(
        not tls.enable_fallback_certificate,
        "A client without SNI is asked for no certificate. Remove `enableFallbackCertificate`.",
    )
    skips, gateway = configured.skip_client_cert_validation, ingress_gateway(world)
    FieldCheck("TLSError", "UnsupportedField", f"{field}.skipClientCertValidation").require(
        not skips or (gateway and contour_settings_of(world, gateway).allow_unverified_clients),
        "`skipClientCertValidation` needs `contour.allowUnverifiedClients` in the Gateway's "
        "GatewayConfig. Or remove it, and name the clients' CAs in `caSecret`.",
    )
    if skips and not configured.ca_secret:
        validation = ClientValidation(str(ref), ref, None, per_host=True)
    else:
        validation = _trusting_cas(world, ref, configured, field, diagnostics)
    wanted, optional = configured.forward_client_certificate, configured.optional_client_certificate
    return replace(
        validation,
        enforced=not skips,
        optional=optional,
        # Contour requires a certificate here only if there are CAs, as Envoy does.
        needs_any=skips and bool(validation.roots) and not optional,
        forwarded=tuple(name for name in get_args(ForwardedDetail) if getattr(wanted, name)),
    )


def _trusting_cas(
    world: World, ref: Ref, configured: DownstreamValidation, field: str, diagnostics: Diagnostics
) -> ClientValidation:
    invalid = FieldCheck("TLSError", "ClientValidationInvalid", field)
    invalid.require(configured.ca_secret, "`clientValidation` needs a `caSecret`.")
    secret = usable_secret(world, ref, configured.ca_secret, f"{field}.caSecret")
    crl = None
    if configured.crl_secret:
        crl_secret = usable_secret(world, ref, configured.crl_secret, f"{field}.crlSecret")
        crl = CrlRef(crl_secret, "crl.pem", configured.crl_only_verify_leaf_cert)
    cas = stored_roots(world, secret, field)
    with invalid.reporting():
        validation = host_validation(world, str(ref), secret, cas, crl)
    warn_stale(diagnostics, cas[1])
    return validation


def usable_secret(
    world: World, owner: Ref, name: str, field: str, reason: str = "DelegationNotPermitted"
) -> Ref:
    """The Secret that `name` or `namespace/name` refers to. It raises without a delegation."""
    namespace, _, name = name.rpartition("/")
    secret = Secret.named(namespace or owner.namespace, name)
    if not delegated(world, secret, owner.namespace):
        message = (
            f"{secret} is in another namespace. Add a TLSCertificateDelegation in "
            f"{secret.namespace} that delegates it to {owner.namespace}."
        )
        raise ProblemError(Problem("TLSError", reason, message, field))
    return secret


def upstream_tls(
    world: World,
    owner: Ref,
    validation: UpstreamValidation,
    check: FieldCheck,
    diagnostics: Diagnostics,
    server_name: str | None = None,
) -> Tls:
    names = validation.subject_names or (validation.subject_name,)
    for name in names:
        check.matching("[!-~]{1,250}", name, "a DNS name")
    field = f"{check.field}.caSecret"
    secret = usable_secret(world, owner, validation.ca_secret, field, "CACertificateNotDelegated")
    roots, stale = stored_roots(world, secret, check.field)
    if roots is None:
        raise check.error(" ".join(problem.message for problem in stale))
    warn_stale(diagnostics, stale)
    return Tls(owner, Verification(server_name or names[0], roots, names), None)
