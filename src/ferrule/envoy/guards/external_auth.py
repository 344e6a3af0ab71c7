"""Asking an auth server."""

from collections.abc import Iterable, Iterator
from typing import Any

from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz
from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation

from ferrule.envoy import headers
from ferrule.envoy.clusters import cluster_name
from ferrule.envoy.resource import ON, seconds
from ferrule.model.edits import HeaderEdits
from ferrule.model.guards import AuthProtocol, ExternalAuth, Guard
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.hops import Hop, Tls

_AUTH_TIMEOUT = seconds(5)
# These describe the auth server's own reply. On the request they would misdescribe its body.
_REPLY_HEADERS = "content-.*|transfer-encoding|connection|keep-alive|upgrade|trailer|date|server"


def filters_of(guard: Guard) -> Iterator[tuple[str, Any]]:
    assert isinstance(guard, ExternalAuth)
    edits = headers.mutations(HeaderEdits(remove=guard.identity_headers))
    edits += headers.mutations(guard.edits_before)
    if edits:
        yield "header_mutation", HeaderMutation(mutations={"request_mutations": edits})
    yield "ext_authz", _ext_authz(guard)


def _any_of(names: Iterable[str]) -> dict[str, Any] | None:
    patterns = [{"exact": name} for name in names]
    return {"patterns": patterns} if patterns else None


def _authority(hop: Hop) -> str:
    if isinstance(hop.security, Tls):
        return hop.security.verification.server_name
    if hop.server.dns_names:
        return hop.server.dns_names[0].host
    return f"{hop.server.service.name}.{hop.server.service.namespace}.svc"


def _ext_authz(auth: ExternalAuth) -> Any:
    body = {"max_request_bytes": auth.max_body_bytes} if auth.max_body_bytes else None
    service = _grpc_service(auth) if auth.protocol is AuthProtocol.GRPC else _http_service(auth)
    return ExtAuthz(
        # Envoy's default of 403 would make an outage look like a denial.
        status_on_error={"code": "ServiceUnavailable"},
        validate_mutations=True,
        allowed_headers=_any_of(auth.headers_to_auth),
        disallowed_headers={"patterns": [{"prefix": PRIVATE_PREFIX}]},
        with_request_body=body,
        **service,
    )


def _grpc_service(auth: ExternalAuth) -> dict[str, Any]:
    server = {"cluster_name": cluster_name(auth.hop), "authority": _authority(auth.hop)}
    return {"grpc_service": {"envoy_grpc": server, "timeout": _AUTH_TIMEOUT}}


def _http_service(auth: ExternalAuth) -> dict[str, Any]:
    server = {
        "uri": f"http://{_authority(auth.hop)}",  # required, but the cluster decides TLS
        "cluster": cluster_name(auth.hop),
        "timeout": _AUTH_TIMEOUT,
    }
    everything = {"patterns": [{"safe_regex": {"regex": "[^:].*"}}]}
    copied = _any_of(auth.headers_to_backend) or everything
    return {
        "http_service": {
            "server_uri": server,
            "path_prefix": auth.path_prefix,
            "authorization_response": {"allowed_upstream_headers": copied},
        },
        "decoder_header_mutation_rules": {
            "disallow_system": ON,
            "disallow_expression": {"regex": _REPLY_HEADERS},
        },
    }
