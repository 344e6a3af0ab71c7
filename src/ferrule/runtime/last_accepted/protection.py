"""Adds the protection of a refused edit to the last accepted version. Nothing else changes."""

from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from ferrule.model.hostnames import intersection
from ferrule.model.proxy_options import networks, networks_outside
from ferrule.resources.base import Resource
from ferrule.resources.filters import ListenerFilterLists
from ferrule.resources.gateway import (
    AllowedListeners,
    AllowedRoutes,
    FrontendPort,
    FrontendSettings,
    FrontendTls,
    FrontendValidation,
    Gateway,
    GatewaySpec,
    LabelRequirement,
    LabelSelector,
    Listener,
    ListenerNamespaces,
    RouteNamespaces,
)
from ferrule.resources.gateway_config import (
    Allowances,
    ClientAddress,
    GatewayConfig,
    GatewayConfigSpec,
)
from ferrule.resources.listener_set import ListenerSet, PlaceholderListener
from ferrule.resources.proxy_settings import ProxySettings
from ferrule.resources.tls_settings import GatewayTlsSettings, TlsSettings, option_values
from ferrule.runtime.last_accepted.listeners import successors
from ferrule.translate.base.gateway_config import trusts_no_more
from ferrule.translate.base.tls_settings import inheriting, within

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Namespaces = TypeVar("Namespaces", RouteNamespaces, ListenerNamespaces)

_TLS_PROTOCOLS = ("HTTPS", "TLS")
_PERMISSIVENESS = (False, None, True)


def with_protection_of(kept: R, edit: Resource) -> R:
    """The kept version, with each setting that the edit makes stricter."""
    namespace = kept.ref.namespace
    spec: Struct
    match kept, edit:
        case GatewayConfig(spec=old_config), GatewayConfig():
            spec = _config(old_config, edit.spec)
        case Gateway(spec=old_gateway), Gateway():
            spec = _gateway(old_gateway, edit.spec, namespace)
        case ListenerSet(spec=old), ListenerSet():
            spec = replace(old, listeners=_listeners(old.listeners, edit.spec.listeners, namespace))
        case _:
            return kept
    return replace(kept, spec=spec)


def _config(old: GatewayConfigSpec, new: GatewayConfigSpec) -> GatewayConfigSpec:
    required = {name: True for name, value in asdict(new.require).items() if value is True}
    limiter = old.rate_limit_service
    if limiter and new.rate_limit_service and not new.rate_limit_service.fail_open:
        limiter = replace(limiter, fail_open=False)
    return replace(
        old,
        require=replace(old.require, **required),
        allow=_fewer_allowances(old.allow, new.allow),
        proxy=_proxy(old.proxy, new.proxy),
        external_backends=_common_hosts(old.external_backends, new.external_backends),
        tls=GatewayTlsSettings(
            _tls(old.tls.frontend, new.tls.frontend), _tls(old.tls.backend, new.tls.backend)
        ),
        client_address=_client_address(old.client_address, new.client_address),
        rate_limit_service=limiter,
    )


def _fewer_allowances(old: Allowances, new: Allowances) -> Allowances:
    stricter = {
        name: min(value, getattr(new, name), key=_PERMISSIVENESS.index)
        for name, value in asdict(old).items()
        if isinstance(value, bool | None)
    }
    return replace(old, **stricter)


def _proxy(old: ProxySettings, new: ProxySettings) -> ProxySettings:
    ranges, wanted = (
        old.service.load_balancer_source_ranges,
        new.service.load_balancer_source_ranges,
    )
    if wanted and not (ranges and networks_outside(networks(wanted), networks(ranges))):
        ranges = wanted
    return replace(
        old,
        service=replace(old.service, load_balancer_source_ranges=ranges),
        allow_gateway_image=old.allow_gateway_image and new.allow_gateway_image,
        allow_gateway_fields=tuple(
            field for field in old.allow_gateway_fields if field in new.allow_gateway_fields
        ),
    )


def _common_hosts(
    old: tuple[str, ...] | None, new: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    if old is None or old == new:
        return old
    common = (intersection(one, other) for one in old for other in new or ())
    return tuple(dict.fromkeys(filter(None, common)))


def _tls(old: TlsSettings, new: TlsSettings) -> TlsSettings:
    narrowed, _ = within(replace(new, max_version=None), old)
    return inheriting(narrowed, old)


def _client_address(old: ClientAddress | None, new: ClientAddress | None) -> ClientAddress | None:
    """The new setting if it trusts no more than the old one, and otherwise the old one.

    An absent setting would mean the class's, which may trust more than `old` does.
    """
    wanted = new or ClientAddress()
    return wanted if old and trusts_no_more(wanted, old) else old


def _gateway(old: GatewaySpec, new: GatewaySpec, namespace: str) -> GatewaySpec:
    sets = _namespaces(
        old.allowed_listeners.namespaces, new.allowed_listeners.namespaces, namespace
    )
    return replace(
        old,
        listeners=_listeners(old.listeners, new.listeners, namespace),
        allowed_listeners=AllowedListeners(sets),
        tls=replace(old.tls, frontend=_frontend(old.tls.frontend, new.tls.frontend)),
    )


def _frontend(old: FrontendTls, new: FrontendTls) -> FrontendTls:
    ports = dict.fromkeys(entry.port for entry in (*old.per_port, *new.per_port))
    per_port = (
        FrontendPort(port, _validation(old.validation_on(port), new.validation_on(port)))
        for port in ports
    )
    return FrontendTls(_validation(old.default.validation, new.default.validation), (*per_port,))


def _validation(old: FrontendValidation | None, new: FrontendValidation | None) -> FrontendSettings:
    if not (old and new):
        return FrontendSettings(old or new)
    mode = old.mode if old.mode == new.mode else "AllowValidOnly"
    trusted = _common(old.ca_certificate_refs, new.ca_certificate_refs)
    return FrontendSettings(FrontendValidation(trusted, mode))


def _common(old: tuple[T, ...], new: tuple[T, ...]) -> tuple[T, ...]:
    """The items in both lists. If none is, the new list, since an empty one would allow any."""
    return tuple(item for item in old if item in new) or new or old


def _listeners(
    old: tuple[Listener, ...], new: tuple[Listener, ...], namespace: str
) -> tuple[Listener, ...]:
    edited = {listener.name: listener for listener in new} | successors(old, new)
    return tuple(_listener(each, edited.get(each.name, each), namespace) for each in old)


def _listener(old: Listener, new: Listener, namespace: str) -> Listener:
    if (new.tls or new.protocol in _TLS_PROTOCOLS) and old.protocol not in _TLS_PROTOCOLS:
        return PlaceholderListener(old.name, old.port, old.protocol, old.hostname)
    routes = AllowedRoutes(
        _namespaces(old.allowed_routes.namespaces, new.allowed_routes.namespaces, namespace),
        _common(old.allowed_routes.kinds, new.allowed_routes.kinds),
    )
    tls = old.tls
    if tls and tls.mode == "Terminate" and new.tls and new.tls.options:
        tls = replace(tls, options=_tls_options(tls.options or {}, new.tls.options))
    filters = old.filters
    if new.filters and old.protocol in ("HTTP", "HTTPS"):
        both = (*(filters.requests if filters else ()), *new.filters.requests)
        filters = ListenerFilterLists(tuple(dict.fromkeys(both)))
    return replace(old, allowed_routes=routes, tls=tls, filters=filters)


def _tls_options(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    def stricter(key: str) -> str:
        if key.endswith("version"):
            return max(old[key], new[key]) if key.endswith("min-version") else old[key]
        return ",".join(_common(option_values(old[key]), option_values(new[key])))

    return old | new | {key: stricter(key) for key in old if new.get(key, old[key]) != old[key]}


def _namespaces(old: Namespaces, new: Namespaces, own: str) -> Namespaces:
    """Admits only the namespaces that both rules admit."""
    if old == new or new.from_ == "All":
        return old
    if old.from_ == "All":
        return new
    one, other = _requirements(old, own), _requirements(new, own)
    both = None if one is None or other is None else LabelSelector({}, one + other)
    return replace(old, from_="Selector", selector=both)


def _requirements(
    rule: RouteNamespaces | ListenerNamespaces, own: str
) -> tuple[LabelRequirement, ...] | None:
    """`None` if the rule admits no namespace."""
    if rule.from_ == "Same":
        return (LabelRequirement("kubernetes.io/metadata.name", "In", (own,)),)
    if rule.from_ != "Selector" or rule.selector is None:
        return None
    labels = rule.selector.match_labels.items()
    equal = (LabelRequirement(key, "In", (value,)) for key, value in labels)
    return (*equal, *rule.selector.match_expressions)
