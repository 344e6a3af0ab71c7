"""Decides whether to keep, secure or close one of Kuadrant's Envoy clusters on a Gateway."""

import re
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext
from google.protobuf import any_pb2, json_format

from ferrule.core.ref import Ref
from ferrule.envoy.resource import packed
from ferrule.envoy.tls import upstream_socket
from ferrule.incremental import World
from ferrule.model.hops import Plaintext, Protocol, Refused, Server, Tls, Verification
from ferrule.resources.core import Service
from ferrule.resources.gateway import Gateway
from ferrule.resources.status import Problem
from ferrule.resources.tls_policies import BackendTLSOverride
from ferrule.translate.base.inputs import decode_errors, table, why_missing
from ferrule.translate.upstreams.tls.key_pairs import gateway_identity
from ferrule.translate.upstreams.tls.policies import TlsTarget, find_policy, tls_of_policy
from ferrule.translate.upstreams.tls.resolver import (
    NO_TLS,
    Consumer,
    ranked_tls_targets,
    security_of,
)

Cluster = dict[str, Any]

# The cluster names that Kuadrant's Wasm module calls.
AUTH, RATE_LIMIT = "kuadrant-auth-service", "kuadrant-ratelimit-service"
PURPOSES = {AUTH: "auth server", RATE_LIMIT: "rate-limit server"}

_SERVICE_HOST = re.compile(r"([^.]+)\.([^.]+)\.svc(?:\..*)?")
GRPC_PORT_NAME = "grpc"  # in the Services of both Authorino and Limitador
_FROM_ISTIOD = {"ads": {}, "resource_api_version": "V3"}
_NO_DELIVERY = (
    "Envoy Gateway delivers no client key to a patched cluster, and Ferrule puts none in a policy. "
    "Remove `clientCertificateRef`."
)


def destination(cluster: Cluster) -> tuple[Ref, int] | None:
    """The cluster's Service and port, or None unless its only endpoint is a Service."""
    match cluster:
        case {"load_assignment": {"endpoints": [{"lb_endpoints": [{"endpoint": endpoint}]}]}}:
            match endpoint:
                case {
                    "address": {"socket_address": {"address": str(host), "port_value": int(port)}}
                }:
                    name = _SERVICE_HOST.fullmatch(host)
                    return (Service.named(name[2], name[1]), port) if name else None
    return None


def _with_tls(cluster: Cluster, source: Ref, server: Verification, identity: Ref | None) -> Cluster:
    """Adds Ferrule's upstream TLS, with the CA inline and the client certificate from istiod."""
    socket = upstream_socket(Tls(source, server, None), Protocol.HTTP2)
    context = UpstreamTlsContext.FromString(socket["typed_config"]["value"])
    common = context.common_tls_context
    if server.roots:  # pins are inline already
        common.validation_context.CopyFrom(
            common.combined_validation_context.default_validation_context
        )
        common.validation_context.trusted_ca.inline_string = server.roots.pem.decode()
    if identity:
        name = f"kubernetes://{identity.name}"
        common.tls_certificate_sds_secret_configs.add(name=name, sds_config=_FROM_ISTIOD)
    config = json_format.MessageToDict(
        any_pb2.Any(**packed(context)), preserving_proto_field_name=True
    )
    return cluster | {"transport_socket": socket | {"typed_config": msgspec.to_builtins(config)}}


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Outcome(NamedTuple):
    level: Level
    message: str
    replacement: Cluster | None = None  # without one, Kuadrant's own stays in force
    targets: tuple[TlsTarget, ...] = ()  # of the policies that cover the hop, the winner first
    # Why the winning policy, though valid, cannot be applied here.
    problems: tuple[Problem, ...] = ()


def outcome_of(world: World, gateway: Ref, cluster: Cluster, *, on_istio: bool) -> Outcome:
    purpose = PURPOSES[cluster["name"]]
    if "transport_socket" in cluster:
        return Outcome(Level.INFO, f"Kuadrant gives the {purpose} mesh mTLS, so it is left alone.")
    server = _server(world, cluster)
    if server is None:
        message = f"The {purpose} is not one Service, so no TLS settings apply. It stays plaintext."
        return Outcome(Level.WARNING, message)
    consumer = Consumer(gateway, None, gateway, purpose)
    outcome = _decide(world, consumer, server, cluster, on_istio)
    return outcome._replace(targets=tuple(ranked_tls_targets(world, consumer, server)))


def _decide(
    world: World, consumer: Consumer, server: Server, cluster: Cluster, on_istio: bool
) -> Outcome:
    gateway, subject = consumer.gateway, f"The {consumer.extension_service} {server}"
    security = security_of(world, consumer, server)
    if isinstance(security, Plaintext):
        return Outcome(Level.INFO, f"{subject} stays plaintext, as {security.decided_by} asks.")
    if isinstance(security, Refused):
        if security.reason == NO_TLS:
            return Outcome(Level.WARNING, f"{security.message} It stays plaintext.")
        closed = _closed(subject, cluster, security.message)
        is_reported = security.decided_by and tls_of_policy(world, security.decided_by).problems
        return closed._replace(problems=()) if is_reported else closed

    if on_istio:
        identity = _client_secret(world, gateway, security)
    else:
        identity = _NO_DELIVERY if security.identity else None
    if isinstance(identity, str):
        return _closed(subject, cluster, identity)
    message = f"{subject} is verified TLS, by {security.decided_by}."
    if identity:
        message += (
            f" istiod delivers {identity} as the client certificate, if the Gateway's service "
            f"account may list Secrets in {gateway.namespace}."
        )
    secured = _with_tls(cluster, security.decided_by, security.verification, identity)
    return Outcome(Level.INFO, message, secured)


def _closed(subject: str, cluster: Cluster, cause: str) -> Outcome:
    """A cluster with no endpoints, which shadows Kuadrant's plaintext one of the same name."""
    name = cluster["name"]
    empty = {
        "name": name,
        "type": "STATIC",
        "http2_protocol_options": {},
        "load_assignment": {"cluster_name": name},
    }
    message = f"{subject} is closed. {cause}"
    return Outcome(Level.ERROR, message, empty, problems=(Problem("Accepted", "Invalid", message),))


def _server(world: World, cluster: Cluster) -> Server | None:
    if (found := destination(cluster)) is None:
        return None
    ref, number = found
    service = table(Service).get(world, ref)
    names = (port.name for port in (service.spec.ports if service else ()) if port.port == number)
    # A policy for a named port must hold while its Service is being recreated.
    return Server(ref, number, next(names, GRPC_PORT_NAME))


def _client_secret(world: World, gateway: Ref, tls: Tls) -> Ref | str | None:
    """The override's client certificate, else the Gateway's, or why istiod cannot deliver it."""
    policy = find_policy(world, tls.decided_by) if tls.identity else None
    if isinstance(policy, BackendTLSOverride) and policy.spec.client_certificate_ref:
        secret = policy.spec.client_certificate_ref.seen_from(policy.ref.namespace)
    else:
        if decode_errors.get(world, gateway):
            return f"{why_missing(world, gateway)} It may name a client certificate."
        found = table(Gateway).get(world, gateway)
        if not (secret_ref := found and found.spec.tls.backend.client_certificate_ref):
            return None
        if isinstance(identity := gateway_identity(world, gateway), Refused):
            return f"The client certificate of {gateway} is broken: {identity.message}"
        secret = secret_ref.seen_from(gateway.namespace)
    if secret.namespace != gateway.namespace:
        return (
            f"istiod gives a gateway only the keys of its own namespace. Move {secret} to "
            f"{gateway.namespace}, and name it in a BackendTLSOverride from {gateway}."
        )
    return secret
