"""An unused cluster that makes Envoy subscribe to the secrets of filter chains.

Envoy does not start SDS for a filter chain that comes by FCDS after start-up, but the chain can use
a secret that is already loaded. It then keeps the subscription open, so the cluster can go.
"""

from collections.abc import Iterable
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.filters.http.credential_injector.v3.credential_injector_pb2 import (
    CredentialInjector,
)
from envoy.extensions.filters.http.upstream_codec.v3.upstream_codec_pb2 import UpstreamCodec
from envoy.extensions.http.injected_credentials.generic.v3.generic_pb2 import Generic
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from ferrule.envoy.resource import XdsResource, XdsType, extension, from_sds, serialise
from ferrule.envoy.tls import TLS_SOCKET

NAME = "sds_preload"
# Envoy builds no TLS context while one of its secrets is missing. So each context here also names
# a secret that never exists. That saves most of its memory, and no bad key can fail the cluster.
ABSENT_SECRET = "sds_preload/absent"


def _socket_match(certificate: str = ABSENT_SECRET, roots: str = ABSENT_SECRET) -> dict[str, Any]:
    common = {
        "tls_certificate_sds_secret_configs": [from_sds(certificate)],
        "validation_context_sds_secret_config": from_sds(roots),
    }
    socket = extension(TLS_SOCKET, UpstreamTlsContext(common_tls_context=common))
    return {"name": "unused", "transport_socket": socket}


def _injector(name: str) -> dict[str, Any]:
    """A filter whose only job is to name a generic secret, which a TLS context cannot do."""
    credential = extension("generic", Generic(credential=from_sds(name)))
    return extension("injector", CredentialInjector(credential=credential))


def cluster(secrets: Iterable[XdsResource]) -> XdsResource:
    matches, injectors = [], []
    for secret in secrets:
        match Secret.FromString(secret.body).WhichOneof("type"):
            case "tls_certificate":
                matches.append(_socket_match(certificate=secret.name))
            case "validation_context":
                matches.append(_socket_match(roots=secret.name))
            case _:
                injectors.append(_injector(secret.name))
    message = Cluster(name=NAME, transport_socket_matches=matches)
    if injectors:
        options = HttpProtocolOptions(
            explicit_http_config={"http_protocol_options": {}},
            http_filters=[*injectors, extension("codec", UpstreamCodec())],
        )
        message.typed_extension_protocol_options[options.DESCRIPTOR.full_name].Pack(options)
    return XdsResource(XdsType.CLUSTER, NAME, serialise(message))
