"""A host's `authorization` and `jwtProviders`."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.guards import (
    Credential,
    ExternalAuth,
    GrpcAuth,
    HttpAuth,
    Jwt,
    JwtProvider,
    RemoteKeys,
)
from ferrule.model.headers import CONTROL_HEADERS
from ferrule.model.hops import Hop, Protocol, Tls
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.pools import Pool
from ferrule.resources.contour import ExtensionService, guards
from ferrule.resources.policies import is_url
from ferrule.resources.references import SecretRef
from ferrule.resources.strings import HEADER_NAME, URL_PATH
from ferrule.resources.tls_policies import OverrideValidation, SubjectAltName, UrlTls
from ferrule.translate.base import grants
from ferrule.translate.base.diagnostics import FieldCheck, reported_as, usable
from ferrule.translate.base.guard_validation import jwks, secret_text
from ferrule.translate.base.inputs import settings_of, why_missing
from ferrule.translate.listeners.httpproxy_hosts import upstream_tls
from ferrule.translate.routes.httpproxy.extensions import extension_of
from ferrule.translate.routes.httpproxy.services import Context
from ferrule.translate.upstreams.hops import resolve_url
from ferrule.translate.upstreams.tls.resolver import Consumer

_FIELD = "spec.virtualhost.authorization"
_TIMEOUT = 200  # ms; Envoy's default, which Contour keeps
_ENDLESS = 86_400_000  # ms; one day stands in for `infinity`


def _check(reason: str, field: str) -> FieldCheck:
    return FieldCheck("AuthError", reason, f"{_FIELD}.{field}")


def _missing_grant(world: World, consumer: Consumer, extension: Ref) -> str | None:
    """An auth server in another namespace needs a grant, as a backend does.

    Those in the Gateway's namespace need none, because they are meant for all its tenants.
    """
    if not settings_of(world).in_cluster or extension.namespace == consumer.gateway.namespace:
        return None
    return grants.missing_grant(world, consumer.owner, extension)


@reported_as(cause=Cause.AUTH)
def external_auth(context: Context, spec: guards.Authorization) -> ExternalAuth:
    named = spec.extension_ref
    _check("AuthBadResourceVersion", "extensionRef").require(
        named.api_version == guards.ExtensionRef().api_version,
        f"`apiVersion` must be {guards.ExtensionRef().api_version}.",
    )
    not_found = _check("ExtensionServiceNotFound", "extensionRef")
    not_found.require(
        named.name, "Name an ExtensionService, or set `contour.globalExtAuth` in the GatewayConfig."
    )
    ref = ExtensionService.named(named.namespace or context.consumer.owner.namespace, named.name)
    if message := _missing_grant(context.world, context.consumer, ref):
        raise _check("RefNotPermitted", "extensionRef").error(message)
    extension = extension_of(context.world, ref)
    if extension is None:
        raise not_found.error(why_missing(context.world, ref))
    context.diagnostics.referenced |= extension.referenced
    if extension.hop is None:
        raise not_found.error(f"{ref} is broken: {extension.problems[-1].message}")

    timeout = _check("AuthResponseTimeoutInvalid", "responseTimeout").duration(
        spec.response_timeout
    )
    timeout = next(value for value in (timeout, extension.timeout, _TIMEOUT) if value is not None)
    body = spec.with_request_body
    auth: ExternalAuth
    if spec.service_type == "http":
        auth = _over_http(extension.hop, spec.http_settings or guards.HttpAuthSettings())
    else:
        speaks_grpc = extension.hop.protocol is Protocol.HTTP2
        not_found.require(speaks_grpc, f"gRPC needs HTTP/2, and {ref} speaks HTTP/1.1.")
        raw = bool(body and body.pack_as_bytes)
        auth = GrpcAuth(extension.hop, copies_all=True, body_as_bytes=raw, sends_certificate=True)
    auth = replace(
        auth,
        max_body_bytes=body.max_request_bytes if body else 0,
        partial_body=bool(body and body.allow_partial_message),
        timeout=timeout or _ENDLESS,
        fail_open=spec.fail_open,
    )
    return with_context(auth, spec.auth_policy, f"{_FIELD}.authPolicy")


@reported_as(cause=Cause.AUTH)
def with_context(
    auth: ExternalAuth, policy: guards.AuthorizationPolicy, field: str
) -> ExternalAuth:
    if not policy.context:
        return auth
    FieldCheck("AuthError", "AuthContextForHTTP", f"{field}.context").require(
        isinstance(auth, GrpcAuth), "Only a gRPC auth server takes a `context`."
    )
    return replace(auth, context=tuple(sorted((dict(auth.context) | policy.context).items())))


def _over_http(hop: Hop, settings: guards.HttpAuthSettings) -> HttpAuth:
    to_auth, more_to_auth = _header_names(settings.allowed_authorization_headers)
    to_backend, more_to_backend = _header_names(settings.allowed_upstream_headers)
    for name in to_backend:
        _check("AuthBadAllowedHeader", "httpSettings.allowedUpstreamHeaders").require(
            name not in CONTROL_HEADERS, f"An auth server cannot set the control header {name}."
        )
    prefix = _check("AuthBadPathPrefix", "httpSettings.pathPrefix").matching(
        f"(?:/(?:{URL_PATH})?)?", settings.path_prefix, "a percent-encoded path"
    )
    return HttpAuth(
        hop,
        path_prefix=prefix,
        headers_to_auth=to_auth,
        more_to_auth=more_to_auth,
        headers_to_backend=to_backend,
        more_to_backend=more_to_backend,
    )


def _header_names(
    listed: Sequence[guards.AllowedHeaders],
) -> tuple[tuple[str, ...], tuple[Pattern, ...]]:
    """The exact names, and the patterns for the others, all in lower case."""
    check = _check("AuthBadAllowedHeader", "httpSettings")
    patterns = [
        Pattern(compare, check.matching(HEADER_NAME, text.lower(), "a header name"))
        for allowed in listed
        for compare, text in (
            (Compare.EXACT, allowed.exact),
            (Compare.STARTS, allowed.prefix),
            (Compare.ENDS, allowed.suffix),
            (Compare.CONTAINS, allowed.contains),
        )
        if text
    ]
    exact = tuple(pattern.value for pattern in patterns if pattern.compare is Compare.EXACT)
    return exact, tuple(pattern for pattern in patterns if pattern.compare is not Compare.EXACT)


_IP_VERSIONS = {"auto": None, "v4": 4, "v6": 6}


@reported_as(cause=Cause.AUTH)
def jwt_of(context: Context, spec: guards.JwtProvider, field: str) -> Jwt:
    keys: Credential | RemoteKeys
    if spec.remote_jwks:
        keys = _remote_keys(context, spec.remote_jwks, f"{field}.remoteJWKS")
    else:
        assert spec.local_jwks
        secret, key = SecretRef(name=spec.local_jwks.secret_name), spec.local_jwks.key
        check = FieldCheck("JWTVerificationError", "LocalJWKSInvalid", f"{field}.localJWKS")
        with check.reporting():
            keys = jwks(secret_text(context.world, context.consumer.owner, secret, key))
    provider = JwtProvider(spec.issuer, spec.audiences, keys)
    return Jwt((provider,), forward_token=spec.forward_jwt)


def _with_inline_cas(tls: Tls) -> UrlTls:
    """The same TLS settings, as those of a URL.

    The CAs go inline, because a delegated Secret may be in another namespace.
    """
    wanted = tls.verification
    names = tuple(SubjectAltName("Hostname", hostname=name) for name in wanted.dns_names)
    assert wanted.roots  # an HTTPProxy's `validation` always names a CA
    roots = wanted.roots.pem.decode()
    return UrlTls(
        OverrideValidation(wanted.server_name, ca_certificates=roots, subject_alt_names=names)
    )


def _remote_keys(context: Context, spec: guards.RemoteJwks, field: str) -> RemoteKeys:
    def check(what: str, name: str) -> FieldCheck:
        return FieldCheck("JWTVerificationError", f"RemoteJWKS{what}Invalid", f"{field}.{name}")

    world, consumer, diagnostics = context
    check("URI", "uri").require(is_url(spec.uri), "`uri` must be an http:// or https:// URL.")
    tls = None
    if spec.validation:
        invalid = check("UpstreamValidation", "validation")
        invalid.require(spec.uri.startswith("https:"), "An http:// URL has no `validation`.")
        found = upstream_tls(world, consumer.owner, spec.validation, invalid, diagnostics)
        tls = _with_inline_cas(found)
    pool = Pool(ip_version=_IP_VERSIONS[spec.dns_lookup_family])
    consumer = consumer._replace(extension_service="JWKS server")
    with reported_as(condition="JWTVerificationError"):
        hop = resolve_url(world, consumer, spec.uri, tls, pool=pool)
        hop = usable(hop, "JWKS", f"{field}.uri")
    return RemoteKeys(
        hop,
        spec.uri,
        check("Timeout", "timeout").duration(spec.timeout) or 1000,
        check("CacheDuration", "cacheDuration").duration(spec.cache_duration) or 30_000,
    )
