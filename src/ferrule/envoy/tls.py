"""TLS on both sides of the proxy. Keys and CAs travel only as SDS secrets."""

from typing import Any

from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import (
    DownstreamTlsContext,
    UpstreamTlsContext,
)

from ferrule.envoy.resource import FROM_ADS, Kind, Resource, extension, serialise
from ferrule.model.certificates import Identity, Roots
from ferrule.model.hops import Protocol, Tls, Verification
from ferrule.model.ports import ClientCheck, Termination
from ferrule.ref import Ref

_SOCKET = "envoy.transport_sockets.tls"
_VERSIONS = {"tls_minimum_protocol_version": "TLSv1_2", "tls_maximum_protocol_version": "TLSv1_3"}
_ALPN = {Protocol.HTTP1: ["http/1.1"], Protocol.HTTP2: ["h2"]}


def hop_secret_name(material: Roots | Identity) -> str:
    """By content: new material means a new cluster, and no connection made under the old."""
    return f"{'roots' if isinstance(material, Roots) else 'client'}/{material.fingerprint}"


def _server_secret_name(source: Ref) -> str:
    """By source: a renewal leaves the listener, and its connections, alone."""
    return f"server/{source.path}"


def _secret(name: str, material: Roots | Identity) -> Resource:
    if isinstance(material, Roots):
        secret = Secret(
            name=name, validation_context={"trusted_ca": {"inline_bytes": material.pem}}
        )
    else:
        pair = {
            "certificate_chain": {"inline_bytes": material.chain},
            "private_key": {"inline_bytes": material.private_key},
        }
        secret = Secret(name=name, tls_certificate=pair)
    return Resource(Kind.SECRET, name, serialise(secret))


def hop_secret(material: Roots | Identity) -> Resource:
    return _secret(hop_secret_name(material), material)


def _client_roots_name(check: ClientCheck) -> str:
    return f"clients/{check.name}"


def server_secrets(termination: Termination) -> list[Resource]:
    secrets = [_secret(_server_secret_name(ref), each) for ref, each in termination.certificates]
    if isinstance(check := termination.client_check, ClientCheck):
        secrets.append(_secret(_client_roots_name(check), check.roots))
    return secrets


def materials_of(tls: Tls) -> list[Roots | Identity]:
    return [tls.verification.roots, tls.identity] if tls.identity else [tls.verification.roots]


def _from_sds(name: str) -> dict[str, Any]:
    return {"name": name, "sds_config": FROM_ADS}


def _is_ip(name: str) -> bool:
    return ":" in name or name.replace(".", "").isdigit()


def _host_matcher(name: str) -> dict[str, Any]:
    if name.startswith("*"):
        return {"san_type": "DNS", "matcher": {"suffix": name[1:], "ignore_case": True}}
    return {"san_type": "IP_ADDRESS" if _is_ip(name) else "DNS", "matcher": {"exact": name}}


def _accepted_names(verification: Verification) -> list[dict[str, Any]]:
    uris = [{"san_type": "URI", "matcher": {"exact": uri}} for uri in verification.uris]
    return [*map(_host_matcher, verification.dns_names), *uris]


def upstream_socket(tls: Tls, protocol: Protocol) -> dict[str, Any]:
    verification = tls.verification
    identities = [_from_sds(hop_secret_name(tls.identity))] if tls.identity else []
    validation = {
        # SNI only asks for a name. These are what is checked.
        "default_validation_context": {
            "match_typed_subject_alt_names": _accepted_names(verification)
        },
        "validation_context_sds_secret_config": _from_sds(hop_secret_name(verification.roots)),
    }
    common = {
        "tls_params": _VERSIONS,
        "alpn_protocols": _ALPN.get(protocol),
        "combined_validation_context": validation,
        "tls_certificate_sds_secret_configs": identities,
    }
    sni = "" if _is_ip(verification.server_name) else verification.server_name
    context = UpstreamTlsContext(sni=sni, common_tls_context=common)
    return extension(_SOCKET, context)


def downstream_socket(termination: Termination, serves_http: bool) -> dict[str, Any]:
    common: dict[str, Any] = {
        "tls_params": _VERSIONS,
        "alpn_protocols": ["h2", "http/1.1"] if serves_http else [],
        "tls_certificate_sds_secret_configs": [
            _from_sds(_server_secret_name(source)) for source, _ in termination.certificates
        ],
    }
    if isinstance(check := termination.client_check, ClientCheck):
        verify = "VERIFY_TRUST_CHAIN" if check.enforced else "ACCEPT_UNTRUSTED"
        common["combined_validation_context"] = {
            "default_validation_context": {"trust_chain_verification": verify},
            "validation_context_sds_secret_config": _from_sds(_client_roots_name(check)),
        }
    required = {"value": isinstance(check, ClientCheck) and check.required}
    context = DownstreamTlsContext(common_tls_context=common, require_client_certificate=required)
    return extension(_SOCKET, context)
