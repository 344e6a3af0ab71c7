"""The GatewayConfigs of a Gateway and of its class, how they combine, and its probe port."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, get_args

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.hostnames import covers
from ferrule.model.http_options import RequestId
from ferrule.model.proxy_options import networks, networks_outside
from ferrule.model.tls_parameters import TlsParameters
from ferrule.resources.gateway import Gateway, GatewayClass
from ferrule.resources.gateway_config import (
    Allowances,
    ClientAddress,
    GatewayConfig,
    GatewayConfigSpec,
    Requirements,
)
from ferrule.resources.proxy_settings import ProxySettings
from ferrule.resources.status import Problem
from ferrule.resources.tls_settings import TlsSettings
from ferrule.translate.base import quotas
from ferrule.translate.base.inputs import (
    decode_errors,
    find_gateway,
    settings_of,
    table,
    why_missing,
)
from ferrule.translate.base.parameters import invalid_parameters, named_config
from ferrule.translate.base.proxy_settings import combined, forbidden_annotations, forbidden_fields
from ferrule.translate.base.refused_edits import refused_edits
from ferrule.translate.base.tls_settings import as_parameters, inheriting, within

T = TypeVar("T")

_DEFAULT_PROBE_PORT = 19001
_ID_MODES = get_args(RequestId)  # the strictest first


def _config_of(world: World, user: Gateway | GatewayClass) -> GatewayConfig | Problem | None:
    if (refused := refused_edits.get(world, user.ref)) and refused.config:
        return refused.config
    ref = named_config(user)
    if not isinstance(ref, Ref):
        return ref
    found = None if decode_errors.get(world, ref) else table(GatewayConfig).get(world, ref)
    return found or invalid_parameters(user, why_missing(world, ref))


def class_config(world: World, gateway_class: GatewayClass) -> GatewayConfig | Problem | None:
    return _config_of(world, gateway_class)


class Configs(NamedTuple):
    of_class: GatewayConfig | None = None
    of_gateway: GatewayConfig | None = None
    problems: tuple[Problem, ...] = ()  # any of these keeps the Gateway from serving
    overruled: tuple[Problem, ...] = ()  # Gateway settings dropped for loosening the class's

    @property
    def layers(self) -> list[GatewayConfig]:
        """The configs that exist, the Gateway's before the class's."""
        return [config for config in (self.of_gateway, self.of_class) if config]

    def configuring(self, setting: Callable[[GatewayConfigSpec], T | None]) -> tuple[Ref, T] | None:
        """The first config that has the setting, and its value. Values are not merged."""
        configured = ((config.ref, setting(config.spec)) for config in self.layers)
        return next(((ref, value) for ref, value in configured if value is not None), None)

    @property
    def has_fallback(self) -> bool:
        return any(config.spec.fallback_certificate_ref for config in self.layers)

    @property
    def proxy(self) -> ProxySettings:
        return combined(_proxy_of(self.of_gateway), _proxy_of(self.of_class))


def _proxy_of(config: GatewayConfig | None) -> ProxySettings:
    return config.spec.proxy if config else ProxySettings()


def fields_not_allowed(own: GatewayConfig, of_class: GatewayConfig | None) -> list[str]:
    is_same = of_class and own.ref == of_class.ref
    return [] if is_same else forbidden_fields(own.spec.proxy, _proxy_of(of_class))


def forbidden_settings(own: GatewayConfig, of_class: GatewayConfig | None) -> str | None:
    """An error message if a Gateway's GatewayConfig sets what its class does not allow."""
    if not (fields := fields_not_allowed(own, of_class)):
        return None
    named = ", ".join(f"`proxy.{field}`" for field in fields)
    return f"{own.ref} sets {named}, which the class's `proxy.allowGatewayFields` lacks."


def annotation_problem(gateway: Gateway, of_class: GatewayConfig | None) -> Problem | None:
    """The annotations in `spec.infrastructure` reach the Pods, just as `proxy.pod`'s do."""
    keys = forbidden_annotations(gateway.spec.infrastructure.annotations, _proxy_of(of_class))
    if not keys:
        return None
    message = f"`{keys[0]}` needs `pod.annotations` in the class's `proxy.allowGatewayFields`."
    return Problem("Accepted", "Invalid", message, "spec.infrastructure.annotations")


@derived
def configs_of(world: World, ref: Ref) -> Configs:
    gateway = find_gateway(world, ref)
    if gateway is None:
        return Configs()
    spec = gateway.spec
    gateway_class = table(GatewayClass).get(world, GatewayClass.named("", spec.gateway_class_name))
    of_class = class_config(world, gateway_class) if gateway_class else None
    own = _config_of(world, gateway)
    if isinstance(of_class, Problem):
        message = f"Its class is not accepted: {of_class.message}"
        return Configs(
            problems=(replace(of_class, message=message, field="spec.gatewayClassName"),)
        )
    if isinstance(own, Problem):
        return Configs(problems=(own,))
    if own and (forbidden := forbidden_settings(own, of_class)):
        return Configs(problems=(invalid_parameters(gateway, forbidden),))
    if problem := annotation_problem(gateway, of_class):
        return Configs(problems=(problem,))
    if own and of_class:
        own, overruled = _within_class(own, of_class)
        return Configs(of_class, own, overruled=overruled)
    return Configs(of_class, own)


class GatewayRestrictions(NamedTuple):
    """What a gateway lets its routes do."""

    in_cluster: bool
    require: Requirements
    external_backends: tuple[tuple[str, ...], ...]  # a host must be in every list

    def allows_external(self, host: str) -> bool:
        name = host.removesuffix(".")
        return bool(self.external_backends) and all(
            any(covers(pattern, name) for pattern in patterns)
            for patterns in self.external_backends
        )


@derived
def restrictions_of(world: World, gateway: Ref) -> GatewayRestrictions:
    specs = [config.spec for config in configs_of(world, gateway).layers]
    require = Requirements(
        backend_tls=any(spec.require.backend_tls for spec in specs),
        auth=any(spec.require.auth for spec in specs),
    )
    lists = tuple(spec.external_backends for spec in specs if spec.external_backends is not None)
    return GatewayRestrictions(settings_of(world).in_cluster, require, lists)


def _allowed_by(
    world: World, gateway: Ref, mode: Callable[[Allowances], bool | None]
) -> Ref | None:
    """The GatewayConfig that allows this mode, if any.

    The Gateway's setting wins, except that in a cluster its class may forbid it.
    """
    layers = ((config.ref, mode(config.spec.allow)) for config in configs_of(world, gateway).layers)
    stated = [(config, is_allowed) for config, is_allowed in layers if is_allowed is not None]
    deciding = stated if settings_of(world).in_cluster else stated[:1]
    return stated[0][0] if stated and all(is_allowed for _, is_allowed in deciding) else None


@derived
def shares_hosts(world: World, gateway: Ref) -> bool:
    return _allowed_by(world, gateway, lambda allow: allow.shared_hosts) is not None


@derived
def unverified_tls_allowed_by(world: World, gateway: Ref) -> Ref | None:
    return _allowed_by(world, gateway, lambda allow: allow.unverified_backend_tls)


def combined_quotas(world: World, gateway: Ref) -> tuple[quotas.Quotas, tuple[Problem, ...]]:
    configs, in_cluster = configs_of(world, gateway), settings_of(world).in_cluster
    return quotas.combined(configs.of_class, configs.of_gateway, may_raise=not in_cluster)


@derived
def quotas_of(world: World, gateway: Ref) -> quotas.Quotas:
    return combined_quotas(world, gateway)[0]


class CombinedTlsSettings(NamedTuple):
    frontend: TlsSettings
    backend: TlsSettings
    frontend_of_class: TlsSettings


@derived
def tls_settings_of(world: World, gateway: Ref) -> CombinedTlsSettings:
    configs = configs_of(world, gateway)
    return CombinedTlsSettings(
        inheriting(*(config.spec.tls.frontend for config in configs.layers)),
        inheriting(*(config.spec.tls.backend for config in configs.layers)),
        configs.of_class.spec.tls.frontend if configs.of_class else TlsSettings(),
    )


@derived
def hop_tls_parameters(world: World, gateway: Ref) -> TlsParameters:
    return as_parameters(tls_settings_of(world, gateway).backend)


def _within_class(
    own: GatewayConfig, of_class: GatewayConfig
) -> tuple[GatewayConfig, tuple[Problem, ...]]:
    """Drops each setting of a Gateway that would loosen its class's, with a problem for each.

    `require`, `externalBackends` and `accessLogs` need nothing here: they are read from both.
    """
    if own.ref == of_class.ref:
        return own, ()
    spec, limits, problems = own.spec, of_class.spec, []

    def overrule(field: str, why: str, extent: str = "") -> None:
        message = f"`{field}` does not apply{extent}, because the class's {of_class.ref} {why}."
        problems.append(Problem("Accepted", "Conflicted", message, f"spec.{field}"))

    address, allowed = spec.client_address, limits.client_address
    if address and allowed and not trusts_no_more(address, allowed):
        spec = replace(spec, client_address=None)
        overrule("clientAddress", "trusts fewer peers, or asks for the PROXY protocol")
    if spec.tracing and limits.tracing:
        spec = replace(spec, tracing=None)
        overrule("tracing", "has its own, and a proxy sends traces to one collector only")
    if spec.ingress_nginx and limits.ingress_nginx:
        spec = replace(spec, ingress_nginx=None)
        overrule("ingressNginx", "has its own")
    limiter, class_limiter = spec.rate_limit_service, limits.rate_limit_service
    if limiter and class_limiter and limiter.fail_open and not class_limiter.fail_open:
        spec = replace(spec, rate_limit_service=replace(limiter, fail_open=False))
        overrule("rateLimitService.failOpen", "does not fail open")
    own_ids, class_ids = spec.http.request_id, limits.http.request_id
    if own_ids and class_ids and _ID_MODES.index(own_ids) > _ID_MODES.index(class_ids):
        spec = replace(spec, http=replace(spec.http, request_id=None))
        overrule("http.requestID", "keeps the request IDs of fewer clients")
    for side in ("frontend", "backend"):
        narrowed, fields = within(getattr(spec.tls, side), getattr(limits.tls, side))
        spec = replace(spec, tls=replace(spec.tls, **{side: narrowed}))
        for field in fields:
            overrule(f"tls.{side}.{field.replace('_v', 'V')}", "allows less", " in full")
    return replace(own, spec=spec), tuple(problems)


def trusts_no_more(own: ClientAddress, allowed: ClientAddress) -> bool:
    if not _covered(own.trusted_proxies, allowed.trusted_proxies):
        return False
    if own.proxy_protocol is None:
        return allowed.proxy_protocol is None  # or clients could bypass the load balancer
    # A PROXY protocol sender can claim any client address, just as a trusted proxy can.
    senders = allowed.proxy_protocol.senders if allowed.proxy_protocol else allowed.trusted_proxies
    return _covered(own.proxy_protocol.senders, senders)


def _covered(texts: Sequence[str], by: Sequence[str]) -> bool:
    return not networks_outside(networks(texts), networks(by))


def probe_port_of(gateway: Gateway) -> int:
    """The port for the kubelet's probes.

    Changing it restarts the Pods, so the ports of tenants' ListenerSets do not affect it.
    """
    taken = {listener.port for listener in gateway.spec.listeners}
    return next(port for port in itertools.count(_DEFAULT_PROBE_PORT) if port not in taken)
