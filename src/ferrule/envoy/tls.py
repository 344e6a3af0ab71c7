"""TLS on both sides of the proxy. Keys and CAs travel only as SDS secrets."""

from typing import Any

from envoy.extensions.transport_sockets.tls.v3 import tls_pb2
from envoy.extensions.transport_sockets.tls.v3.common_pb2 import CertificateValidationContext
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret

from ferrule.core.ref import Ref
from ferrule.envoy.resource import (
    CLIENT_CAS_PREFIX,
    XdsResource,
    XdsType,
    extension,
    from_sds,
    serialise,
)
from ferrule.model.certificates import AltName, Identity, Roots
from ferrule.model.hops import Protocol, Tls
from ferrule.model.hostnames import ip_of
from ferrule.model.ports import ClientValidation, DownstreamTls
from ferrule.model.tls_parameters import TlsParameters

TLS_SOCKET = "envoy.transport_sockets.tls"
_ALPN = {Protocol.HTTP1: ["http/1.1"], Protocol.HTTP2: ["h2"]}
# Envoy's own lists lack P-384, P-521 and Ed25519, so peers with such keys fail their handshakes.
_CURVES = ("X25519", "P-256", "P-384", "P-521")
_SIGNATURE_ALGORITHMS = (
    *("ecdsa_secp256r1_sha256", "rsa_pss_rsae_sha256", "rsa_pkcs1_sha256"),
    *("ecdsa_secp384r1_sha384", "rsa_pss_rsae_sha384", "rsa_pkcs1_sha384"),
    *("ecdsa_secp521r1_sha512", "rsa_pss_rsae_sha512", "rsa_pkcs1_sha512"),
    *("ed25519", "rsa_pkcs1_sha1"),
)


def _parameters(parameters: TlsParameters) -> dict[str, Any]:
    names = [f"TLSv{version.replace('.', '_')}" for version in parameters.versions]
    return {
        "tls_minimum_protocol_version": names[0],
        "tls_maximum_protocol_version": names[-1],
        "cipher_suites": parameters.ciphers,
        "ecdh_curves": parameters.curves or _CURVES,
        "signature_algorithms": _SIGNATURE_ALGORITHMS,
    }


def hop_secret_name(material: Roots | Identity) -> str:
    """The SDS name of a CA bundle or a client certificate for connections to a server.

    It is a hash of the content, so a rotation makes a new cluster and reuses no old connection.
    """
    return f"{'roots' if isinstance(material, Roots) else 'client'}/{material.fingerprint}"


def _server_secret_name(source: Ref) -> str:
    """The SDS name of a listener's certificate. A renewal keeps it, so no connection drains."""
    return f"server/{source.path}"


def secret_resource(secret: Secret) -> XdsResource:
    return XdsResource(XdsType.SECRET, secret.name, serialise(secret))


def _secret(name: str, material: Roots | Identity) -> Secret:
    secret = Secret(name=name)
    if isinstance(material, Roots):
        secret.validation_context.trusted_ca.inline_bytes = material.pem
    else:
        secret.tls_certificate.certificate_chain.inline_bytes = material.chain
        secret.tls_certificate.private_key.inline_bytes = material.private_key
    return secret


def named_secret(name: str, material: Roots | Identity) -> XdsResource:
    return secret_resource(_secret(name, material))


def hop_secret(material: Roots | Identity) -> XdsResource:
    return named_secret(hop_secret_name(material), material)


def client_roots_name(check: ClientValidation) -> str:
    """The SDS name of the CAs that verify clients.

    Changing the CAs keeps the name, so no connection drains. Changing the CRL does not.
    """
    revoked = f"/{check.revocations.fingerprint}" if check.revocations else ""
    return f"{CLIENT_CAS_PREFIX}{check.name}{revoked}"


def server_secrets(settings: DownstreamTls) -> list[XdsResource]:
    """A filter chain's certificates and client CAs."""
    secrets = [_secret(_server_secret_name(ref), pair) for ref, pair in settings.certificates]
    if isinstance(check := settings.client_validation, ClientValidation) and check.roots:
        roots = _secret(client_roots_name(check), check.roots)
        if check.revocations:
            roots.validation_context.crl.inline_bytes = check.revocations.pem
            roots.validation_context.only_verify_leaf_cert_crl = check.revocations.leaf_only
        secrets.append(roots)
    return list(map(secret_resource, secrets))


def materials_of(tls: Tls) -> list[Roots | Identity]:
    """The CA bundle and the client certificate that a cluster needs as SDS secrets."""
    return [material for material in (tls.verification.roots, tls.identity) if material]


def _host_matcher(name: str) -> dict[str, Any]:
    """Matches a certificate's SAN against a hostname, a wildcard or an IP address."""
    if name.startswith("*"):
        return {"san_type": "DNS", "matcher": {"suffix": name[1:], "ignore_case": True}}
    address = ip_of(name)  # Envoy compares an address in its shortest form
    san_type = "IP_ADDRESS" if address else "DNS"
    return {"san_type": san_type, "matcher": {"exact": str(address or name)}}


def name_matcher(name: AltName) -> dict[str, Any]:
    if name.type == "DNS":
        return _host_matcher(name.value)
    return {"san_type": name.type, "matcher": {"exact": name.value}}


def _validation(rules: CertificateValidationContext, roots_secret: str) -> dict[str, Any]:
    roots = from_sds(roots_secret)
    return {"default_validation_context": rules, "validation_context_sds_secret_config": roots}


def upstream_socket(tls: Tls, protocol: Protocol) -> dict[str, Any]:
    """The transport socket of a cluster that connects with TLS."""
    verification = tls.verification
    roots, pins = verification.roots, verification.pins
    # SNI only asks for a certificate. These are the names that the certificate is checked for.
    names = list(map(_host_matcher, verification.dns_names))
    names += (name_matcher(AltName("URI", uri)) for uri in verification.uris)
    rules = CertificateValidationContext(match_typed_subject_alt_names=names)
    identities = [from_sds(hop_secret_name(tls.identity))] if tls.identity else []
    common = tls_pb2.CommonTlsContext(
        tls_params=_parameters(tls.parameters),
        alpn_protocols=_ALPN.get(protocol),
        combined_validation_context=_validation(rules, hop_secret_name(roots)) if roots else None,
        validation_context={"verify_certificate_spki": pins} if pins else None,
        tls_certificate_sds_secret_configs=identities,
    )
    sni = "" if ip_of(verification.server_name) else verification.server_name
    return extension(TLS_SOCKET, tls_pb2.UpstreamTlsContext(sni=sni, common_tls_context=common))


def _client_validation(check: ClientValidation) -> dict[str, Any]:
    rules = CertificateValidationContext(
        trust_chain_verification="VERIFY_TRUST_CHAIN" if check.enforced else "ACCEPT_UNTRUSTED",
        match_typed_subject_alt_names=list(map(name_matcher, check.names)),
        max_verify_depth=None if check.max_depth is None else {"value": check.max_depth},
    )
    if check.roots is None:
        return {"validation_context": rules}
    return {"combined_validation_context": _validation(rules, client_roots_name(check))}


def downstream_socket(settings: DownstreamTls, serves_http: bool) -> dict[str, Any]:
    """The transport socket of a filter chain that terminates TLS."""
    validation = settings.client_validation
    check = validation if isinstance(validation, ClientValidation) else None
    certificates = [from_sds(_server_secret_name(source)) for source, _ in settings.certificates]
    common = tls_pb2.CommonTlsContext(
        tls_params=_parameters(settings.parameters),
        alpn_protocols=["h2", "http/1.1"] if serves_http else [],
        tls_certificate_sds_secret_configs=certificates,
        **(_client_validation(check) if check else {}),
    )
    context = tls_pb2.DownstreamTlsContext(
        common_tls_context=common,
        require_client_certificate={"value": bool(check and (check.required or check.needs_any))},
        # A resumed session skips the check, and could outlive its certificate.
        disable_stateless_session_resumption=bool(check),
        disable_stateful_session_resumption=bool(check),
    )
    return extension(TLS_SOCKET, context)
