"""Adds the ingress Gateway's default annotations to an Ingress, as nginx applies its ConfigMap."""

import re

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.resources.ingress import Ingress
from ferrule.resources.nginx_settings import NginxSettings
from ferrule.resources.references import BackendRef
from ferrule.translate.base.annotations.ineffective import ineffective, lacks_root_path
from ferrule.translate.base.annotations.nginx import PREFIX, SSL_PASSTHROUGH
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.inputs import ingress_gateway

_EXTERNAL_AUTH = re.compile(
    "auth-(url|method|signin|response-headers|request-redirect|snippet|proxy-set-headers|cache"
    "|always-set-cookie|keepalive)"
)
_ALLOWLISTS = ("allowlist-source-range", "whitelist-source-range")
_SNIPPETS = ("server-snippet", "configuration-snippet")


@derived
def nginx_settings(world: World, _: None) -> NginxSettings | None:
    gateway = ingress_gateway(world)
    found = gateway and configs_of(world, gateway).configuring(lambda spec: spec.ingress_nginx)
    return found[1] if found else None


@derived
def error_backend(world: World, gateway: Ref) -> tuple[Ref, BackendRef] | None:
    """The default error backend of a Gateway's Ingresses, with the GatewayConfig that names it."""
    found = configs_of(world, gateway).configuring(lambda spec: spec.ingress_nginx)
    return (found[0], found[1].error_backend_ref) if found and found[1].error_backend_ref else None


def go_bool(text: str | None) -> bool | None:
    """As ingress-nginx reads a boolean. `None` if it is missing or unreadable."""
    word = (text or "").strip().lower()
    return True if word in ("true", "t", "1") else False if word in ("false", "f", "0") else None


def with_defaults(world: World, ingress: Ingress) -> Ingress:
    if nginx_settings(world, None) is None:
        return ingress
    texts = ingress.annotations
    if SSL_PASSTHROUGH.key in texts and lacks_root_path(ingress):
        texts = {key: text for key, text in texts.items() if key != SSL_PASSTHROUGH.key}
    annotations = _texts_with_defaults(world, tuple(texts.items()))
    return replace(ingress, metadata=replace(ingress.metadata, annotations=annotations))


@derived
def _texts_with_defaults(world: World, texts: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Adds the defaults. Keyed by content, so Ingresses with equal annotations share a result."""
    ignored = dict(ineffective(dict(texts)))
    read = [(key, text) for key, text in texts if key not in ignored]
    others = {key: text for key, text in read if not key.startswith(PREFIX)}
    own = {key.removeprefix(PREFIX): text for key, text in read if key not in others}
    merged = _merged(own, nginx_settings(world, None) or NginxSettings())
    return others | {PREFIX + name: text for name, text in merged.items()}


def _merged(own: dict[str, str], settings: NginxSettings) -> dict[str, str]:
    if not settings.ssl_passthrough:
        own.pop("ssl-passthrough", None)
    if go_bool(own.get("canary")) or go_bool(own.get("ssl-passthrough")):
        return own  # a canary has its main Ingress's settings, and passthrough hides the requests
    # Any annotation of nginx's makes the Ingress read as nginx's, whatever its class is called.
    defaults = {"ssl-redirect": "true"} | settings.defaults
    own = {name: text for name, text in own.items() if not _is_skipped(name, text, own)}
    if "auth-url" in own or go_bool(own.get("enable-global-auth")) is False:
        defaults = _without_external_auth(defaults)
    elif "auth-url" in defaults:
        own = _without_external_auth(own)
    if not own.keys().isdisjoint(_ALLOWLISTS):
        defaults = {name: text for name, text in defaults.items() if name not in _ALLOWLISTS}
    for name, text in defaults.items():
        if name not in own:
            own[name] = text
        elif name in _SNIPPETS:
            own[name] += f"\n{text}"
    return own


def _is_skipped(name: str, text: str, own: dict[str, str]) -> bool:
    """Whether an annotation counts as absent.

    nginx skips an empty annotation, but refuses all requests if an address list is empty.
    """
    if not name.endswith("-source-range"):
        return not text.strip()
    # nginx looks for the allowlist under the older name only if the newer one has no text.
    newer, older = _ALLOWLISTS
    return not text and (name == older or (name == newer and bool(own.get(older))))


def _without_external_auth(annotations: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in annotations.items() if not _EXTERNAL_AUTH.match(name)}
