"""Resources as plain data for people to read, with private keys left out."""

from typing import Any

import msgspec
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from google.protobuf import any_pb2, json_format

from ferrule.envoy.resource import Kind, Resource, serialise


def _redacted(body: bytes) -> bytes:
    secret = Secret.FromString(body)
    if secret.HasField("tls_certificate"):
        secret.tls_certificate.private_key.inline_string = "[redacted]"
        public = secret.tls_certificate.certificate_chain
    else:
        public = secret.validation_context.trusted_ca
    public.inline_string = public.inline_bytes.decode()
    return serialise(secret)


def readable(resource: Resource) -> dict[str, Any]:
    body = _redacted(resource.body) if resource.kind is Kind.SECRET else resource.body
    message = any_pb2.Any(type_url=resource.kind, value=body)
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    return dict(msgspec.to_builtins(fields))  # with no OrderedDict, which YAML would refuse
