"""The TLS versions, ciphers and curves of a listener or a host, within those of its Gateway."""

from typing import Any

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.ports import DownstreamTls
from ferrule.model.tls_parameters import TLS_VERSIONS
from ferrule.resources.status import Problem
from ferrule.resources.tls_settings import LISTENER_OPTIONS, TlsSettings, from_listener_options
from ferrule.translate.base.gateway_config import tls_settings_of
from ferrule.translate.base.tls_settings import as_parameters, inheriting, within
from ferrule.translate.listeners.gateways import Parent

# The condition that is false while a listener is served with stricter TLS than it asks for.
TLS_OPTIONS_HONOURED = "TLSOptionsHonoured"


def with_listener_options(
    world: World, parent: Parent, tls: DownstreamTls, options: dict[str, str], field: str
) -> tuple[DownstreamTls, list[Problem]]:
    """Applies a listener's `tls.options`, within the limits that it inherits.

    The class limits a Gateway's listeners. The class and the Gateway limit a ListenerSet's.
    """
    try:
        asked = from_listener_options(options)
    except ValueError as error:
        return tls, [Problem("Accepted", "UnsupportedValue", f"In `tls.options`, {error}.", field)]
    settings, is_own = tls_settings_of(world, parent.gateway.ref), parent.resource is parent.gateway
    own, overruled = within(asked, settings.frontend_of_class if is_own else settings.frontend)
    tls = _with_settings(tls, own, settings.frontend)
    if own.max_version not in (None, tls.parameters.versions[-1]):
        overruled.append("max_version")
    problems = [
        Problem(
            TLS_OPTIONS_HONOURED,
            "Conflicted",
            f"{key} applies only as far as `tls.frontend` allows, in the GatewayConfig of "
            f"{parent.gateway.ref} or of its class.",
            field,
        )
        for key, (name, _) in LISTENER_OPTIONS.items()
        if name in overruled
    ]
    return tls, problems


def with_gateway_settings(world: World, gateway: Ref, tls: DownstreamTls) -> DownstreamTls:
    """Fits the TLS of an Ingress's or an HTTPProxy's host within the Gateway's TLS settings."""
    inherited = tls_settings_of(world, gateway).frontend
    if inherited == TlsSettings():
        return replace(tls, allows_fallback=False) if tls.parameters.ciphers else tls
    least, *_ = versions = tls.parameters.versions
    asked = TlsSettings() if versions == TLS_VERSIONS else TlsSettings(least, least)
    ciphers: Any = tls.parameters.ciphers or None
    asked = replace(asked, ciphers=ciphers)
    return _with_settings(tls, within(asked, inherited)[0], inherited)


def _with_settings(tls: DownstreamTls, own: TlsSettings, inherited: TlsSettings) -> DownstreamTls:
    parameters, shared = as_parameters(inheriting(own, inherited)), as_parameters(inherited)
    # Clients without SNI get the Gateway's ciphers and curves, and routes can test neither.
    is_alike = (parameters.ciphers, parameters.curves) == (shared.ciphers, shared.curves)
    return replace(tls, parameters=parameters, allows_fallback=tls.allows_fallback and is_alike)
