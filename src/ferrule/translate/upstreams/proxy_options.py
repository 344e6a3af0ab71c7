"""Builds a Gateway's proxy options and certificates from its GatewayConfigs.

A collector whose hop is refused is sent nothing, and requests are served without it.
"""

from collections.abc import Callable
from typing import NamedTuple

from ferrule.core.causes import Cause, Role
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.certificates import Identity
from ferrule.model.hops import Hop, Protocol, Refused, Tls
from ferrule.model.proxy_options import (
    LogCollector,
    LogEntries,
    LogFormat,
    Logs,
    ProxyOptions,
    networks,
)
from ferrule.model.tracing import Tracing
from ferrule.resources.gateway_config import ClientAddress, GatewayConfigSpec
from ferrule.resources.references import BackendRef, SecretRef
from ferrule.resources.tls_policies import BackendTLSOverride
from ferrule.resources.x_backend import XBackend
from ferrule.translate.base import grants, telemetry
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.http_settings import http_options
from ferrule.translate.base.inputs import find, settings_of
from ferrule.translate.upstreams.hops import resolve_hop
from ferrule.translate.upstreams.telemetry_policies import telemetry_policy_of, tracing_of
from ferrule.translate.upstreams.tls.key_pairs import find_identity
from ferrule.translate.upstreams.tls.resolver import Consumer


def _key_refusal(world: World, gateway: Ref, config: Ref, secret: Ref) -> Refused | None:
    """Refuses a key that the Gateway may not hold.

    A Gateway's owner can read its proxies' keys, so a key of the class needs a grant.
    """
    if config.namespace == gateway.namespace or not settings_of(world).in_cluster:
        return None
    message = grants.missing_grant(world, gateway, secret)
    return Refused(config, "RefNotPermitted", message, Cause.TLS) if message else None


def _client_key(world: World, source: Ref) -> SecretRef | None:
    match find(world, source):
        case BackendTLSOverride(spec=spec):
            return spec.client_certificate_ref
        case XBackend(spec=backend) if backend.tls:
            return backend.tls.client_certificate_ref
    return None


def config_hop(
    world: World, gateway: Ref, config: Ref, backend: BackendRef, purpose: str
) -> Hop | Refused:
    """The hop to a gRPC extension service, such as a rate limit service or a trace collector."""
    hop = resolve_hop(world, Consumer(config, None, gateway, purpose), backend, Protocol.HTTP2)
    if isinstance(hop, Hop) and isinstance(hop.security, Tls):
        source = hop.security.decided_by
        if key := _client_key(world, source):
            return _key_refusal(world, gateway, config, key.seen_from(source.namespace)) or hop
    return hop


class ConfigBackend(NamedTuple):
    """A backendRef in a GatewayConfig, and the hop that it resolved to."""

    config: Ref
    field: str
    server: Ref
    role: Role
    hop: Hop | Refused


class ProxyOptionsPlan(NamedTuple):
    proxy_options: ProxyOptions
    backends: list[ConfigBackend]


@derived
def proxy_options_of(world: World, gateway: Ref) -> ProxyOptionsPlan:
    return _Planner(world, gateway).plan()


class _Planner:
    def __init__(self, world: World, gateway: Ref) -> None:
        self._world, self._gateway = world, gateway
        self._configs = configs_of(world, gateway)
        self._proxy_name = f"{gateway.name}.{gateway.namespace}"
        self._backends: list[ConfigBackend] = []

    def plan(self) -> ProxyOptionsPlan:
        found = self._configs.configuring(lambda spec: spec.client_address)
        address = found[1] if found else ClientAddress()
        senders = address.proxy_protocol.senders if address.proxy_protocol else ()
        # This hop is resolved only for status. Routes with a rate limit resolve their own.
        if limiter := self._configs.configuring(lambda spec: spec.rate_limit_service):
            config, backend = limiter[0], limiter[1].backend_ref
            self._hop(config, "rateLimitService", backend, "rate limit service", "rate limit")
        trusted, http = networks(address.trusted_proxies), http_options(self._configs)
        logs, metrics = self._logs(), telemetry.metrics(self._configs)
        options = ProxyOptions(logs, self._tracing(), trusted, networks(senders), http, metrics)
        return ProxyOptionsPlan(options, self._backends)

    def _hop(
        self, config: Ref, field: str, backend: BackendRef, purpose: str, role: Role = "telemetry"
    ) -> Hop | None:
        hop = config_hop(self._world, self._gateway, config, backend, purpose)
        server = backend.seen_from(config.namespace)
        self._backends.append(ConfigBackend(config, f"spec.{field}.backendRef", server, role, hop))
        return hop if isinstance(hop, Hop) else None

    def _logs(self) -> Logs:
        """A Gateway's access logs add to its class's. On stdout, the class's settings win."""
        by_config = {layer.ref: layer.spec.access_logs for layer in self._configs.layers}
        if all(logs is None for logs in by_config.values()):
            return Logs(settings_of(self._world).log_format)
        stdout: LogFormat | None = None
        stdout_entries, collectors = LogEntries(), []
        for config, logs in by_config.items():
            for index, log in enumerate(logs or ()):
                sink, entries = log.grpc or log.otlp, telemetry.log_entries(log)
                field = f"accessLogs[{index}].{'grpc' if log.grpc else 'otlp'}"
                if log.stdout:
                    stdout = "json" if log.stdout.format == "JSON" else "text"
                    stdout_entries = entries
                elif sink and (hop := self._hop(config, field, sink.backend_ref, "log collector")):
                    collectors.append(
                        LogCollector(
                            hop, "envoy", self._proxy_name, log.grpc.include_query, entries
                        )
                        if log.grpc
                        else LogCollector(hop, "otlp", self._proxy_name, entries=entries)
                    )
        return Logs(stdout, tuple(dict.fromkeys(collectors)), stdout_entries)

    def _tracing(self) -> Tracing | None:
        """An XTelemetryPolicy replaces the GatewayConfigs' `tracing`, unless it has no mode."""
        policy = telemetry_policy_of(self._world, self._gateway)
        if policy is None or (settings := policy.spec.tracing).mode == "ImplementationDefault":
            return self._configured_tracing()
        if settings.provider is None:
            return None
        backend = settings.provider.backend_ref
        hop = self._hop(policy.ref, "tracing.provider", backend, "trace collector")
        return tracing_of(settings, hop, self._proxy_name) if hop else None

    def _configured_tracing(self) -> Tracing | None:
        found = self._configs.configuring(lambda spec: spec.tracing)
        if found is None:
            return None
        config, tracing = found
        hop = self._hop(config, "tracing", tracing.backend_ref, "trace collector")
        name = tracing.service_name or self._proxy_name
        return Tracing(hop, name, tracing.percent) if hop else None


# By field of a GatewayConfig's spec.
CERTIFICATE_FIELDS: dict[str, Callable[[GatewayConfigSpec], SecretRef | None]] = {
    "defaultCertificateRef": lambda spec: spec.default_certificate_ref,
    "fallbackCertificateRef": lambda spec: spec.fallback_certificate_ref,
}
Certificate = tuple[Ref, Identity]  # with the Secret that holds it


@derived
def configured_certificate(world: World, key: tuple[Ref, str]) -> Certificate | Refused | None:
    gateway, field = key
    found = configs_of(world, gateway).configuring(CERTIFICATE_FIELDS[field])
    if found is None:
        return None
    config, secret = found
    ref = secret.seen_from(config.namespace)
    refusal = _key_refusal(world, gateway, config, ref)
    identity = refusal or find_identity(world, config, secret, for_server=True)
    return identity if isinstance(identity, Refused) else (ref, identity)


def fallback_of(world: World, gateway: Ref) -> Certificate | None:
    """The certificate for clients that send no SNI."""
    found = configured_certificate(world, (gateway, "fallbackCertificateRef"))
    return None if isinstance(found, Refused) else found


def default_certificate_of(world: World, gateway: Ref) -> Certificate | None:
    """The certificate for hosts that have none."""
    found = configured_certificate(world, (gateway, "defaultCertificateRef"))
    return fallback_of(world, gateway) if isinstance(found, Refused) else found
