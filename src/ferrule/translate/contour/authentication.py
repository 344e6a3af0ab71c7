"""A host's `authorization` and `jwtProviders`."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.guards import (
    AuthProtocol,
    Credential,
    ExternalAuth,
    Jwt,
    JwtProvider,
    RemoteKeys,
)
from ferrule.model.hops import Protocol, Refused, Tls
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.pools import Pool
from ferrule.resources.contour import ExtensionService, guards
from ferrule.resources.policies import is_url
from ferrule.resources.references import SecretRef
from ferrule.resources.strings import HEADER_NAME, URL_PATH
from ferrule.resources.tls_policies import OverrideValidation, StatedTls, SubjectAltName
from ferrule.translate.contour.extensions import extension_of
from ferrule.translate.contour.faults import Blame, Notes
from ferrule.translate.contour.secrets import upstream_tls
from ferrule.translate.hops import resolve_url
from ferrule.translate.inputs import absence
from ferrule.translate.policies import materials
from ferrule.translate.tls.resolver import Consumer

_FIELD = "spec.virtualhost.authorization"
_TIMEOUT = 200  # Contour leaves Envoy's default
_ENDLESS = 86_400_000
_IP_VERSIONS = {"auto": None, "v4": 4, "v6": 6}


def _blame(reason: str, field: str) -> Blame:
    return Blame("AuthError", reason, f"{_FIELD}.{field}")


def external_auth(
    world: World, namespace: str, stated: guards.Authorization, notes: Notes
) -> ExternalAuth:
    named = stated.extension_ref
    _blame("AuthBadResourceVersion", "extensionRef").unless(
        named.api_version == guards.ExtensionRef().api_version,
        f"`apiVersion` must be {guards.ExtensionRef().api_version}.",
    )
    not_found = _blame("ExtensionServiceNotFound", "extensionRef")
    not_found.unless(named.name, "Name an ExtensionService: there is no global auth server.")
    ref = ExtensionService.named(named.namespace or namespace, named.name)
    extension = extension_of(world, ref)
    if extension is None:
        raise not_found(absence(world, ref))
    notes.used |= extension.used
    if extension.hop is None:
        raise not_found(f"{ref} is broken: {extension.problems[-1].message}")

    timeout = _blame("AuthResponseTimeoutInvalid", "responseTimeout").duration(
        stated.response_timeout
    )
    timeout = next(each for each in (timeout, extension.timeout, _TIMEOUT) if each is not None)
    body = stated.with_request_body
    auth = ExternalAuth(
        extension.hop,
        AuthProtocol.GRPC,
        max_body_bytes=body.max_request_bytes if body else 0,
        partial_body=bool(body and body.allow_partial_message),
        body_as_bytes=bool(body and body.pack_as_bytes),
        timeout=timeout or _ENDLESS,
        fail_open=stated.fail_open,
    )
    if stated.service_type == "http":
        auth = _over_http(auth, stated.http_settings or guards.HttpAuthSettings())
    else:
        speaks_grpc = extension.hop.protocol is Protocol.HTTP2
        not_found.unless(speaks_grpc, f"gRPC needs HTTP/2, and {ref} speaks HTTP/1.1.")
        auth = replace(auth, sends_certificate=True)
    return with_context(auth, stated.auth_policy, f"{_FIELD}.authPolicy")


def with_context(
    auth: ExternalAuth, policy: guards.AuthorizationPolicy, field: str
) -> ExternalAuth:
    if not policy.context:
        return auth
    Blame("AuthError", "AuthContextForHTTP", f"{field}.context").unless(
        auth.protocol is AuthProtocol.GRPC, "Only a gRPC auth server takes a `context`."
    )
    return replace(auth, context=tuple(sorted((dict(auth.context) | policy.context).items())))


def _over_http(auth: ExternalAuth, settings: guards.HttpAuthSettings) -> ExternalAuth:
    to_auth, more_to_auth = _header_names(settings.allowed_authorization_headers)
    to_backend, more_to_backend = _header_names(settings.allowed_upstream_headers)
    prefix = _blame("AuthBadPathPrefix", "httpSettings.pathPrefix").matching(
        f"(?:/(?:{URL_PATH})?)?", settings.path_prefix, "a percent-encoded path"
    )
    return replace(
        auth,
        protocol=AuthProtocol.HTTP,
        path_prefix=prefix,
        headers_to_auth=to_auth,
        more_to_auth=more_to_auth,
        headers_to_backend=to_backend,
        more_to_backend=more_to_backend,
        copies_all=False,
    )


def _header_names(
    stated: Sequence[guards.AllowedHeaders],
) -> tuple[tuple[str, ...], tuple[Pattern, ...]]:
    """The exact names, and the partial ones. The case of a name never counts."""
    blame = _blame("AuthBadAllowedHeader", "httpSettings")
    patterns = [
        Pattern(compare, blame.matching(HEADER_NAME, text.lower(), "a header name"))
        for each in stated
        for compare, text in (
            (Compare.EXACT, each.exact),
            (Compare.STARTS, each.prefix),
            (Compare.ENDS, each.suffix),
            (Compare.CONTAINS, each.contains),
        )
        if text
    ]
    exact = tuple(each.value for each in patterns if each.compare is Compare.EXACT)
    return exact, tuple(each for each in patterns if each.compare is not Compare.EXACT)


def jwt_of(
    world: World, consumer: Consumer, stated: guards.JwtProvider, field: str, notes: Notes
) -> Jwt:
    keys: Credential | RemoteKeys
    if stated.remote_jwks:
        keys = _remote_keys(world, consumer, stated.remote_jwks, f"{field}.remoteJWKS", notes)
    else:
        assert stated.local_jwks
        secret, key = SecretRef(name=stated.local_jwks.secret_name), stated.local_jwks.key
        try:
            keys = materials.jwks(materials.secret_text(world, consumer.owner, secret, key))
        except materials.GuardError as error:
            blame = Blame("JWTVerificationError", "LocalJWKSInvalid", f"{field}.localJWKS")
            raise blame(error.message) from None
    provider = JwtProvider(stated.issuer, stated.audiences, keys)
    return Jwt((provider,), forward_token=stated.forward_jwt)


def _restated(tls: Tls) -> StatedTls:
    """With its CAs inline, since a delegation may have brought them from another namespace."""
    wanted = tls.verification
    names = tuple(SubjectAltName("Hostname", hostname=name) for name in wanted.dns_names)
    roots = wanted.roots.pem.decode()
    return StatedTls(
        OverrideValidation(wanted.server_name, ca_certificates=roots, subject_alt_names=names)
    )


def _remote_keys(
    world: World, consumer: Consumer, stated: guards.RemoteJwks, field: str, notes: Notes
) -> RemoteKeys:
    def blame(what: str, name: str) -> Blame:
        return Blame("JWTVerificationError", f"RemoteJWKS{what}Invalid", f"{field}.{name}")

    blame("URI", "uri").unless(is_url(stated.uri), "`uri` must be an http:// or https:// URL.")
    tls = None
    if stated.validation:
        invalid = blame("UpstreamValidation", "validation")
        invalid.unless(stated.uri.startswith("https:"), "An http:// URL has no `validation`.")
        tls = _restated(upstream_tls(world, consumer.owner, stated.validation, invalid, notes))
    hop = resolve_url(world, consumer._replace(side_service="JWKS server"), stated.uri, tls)
    if isinstance(hop, Refused):
        raise Blame("JWTVerificationError", hop.reason, f"{field}.uri")(hop.message)
    return RemoteKeys(
        replace(hop, pool=Pool(ip_version=_IP_VERSIONS[stated.dns_lookup_family])),
        stated.uri,
        blame("Timeout", "timeout").duration(stated.timeout) or 1000,
        blame("CacheDuration", "cacheDuration").duration(stated.cache_duration) or 300_000,
    )
