"""The ConfigMap's keys that are defaults for each Ingress. They become default annotations."""

import re

from ferrule.migrate.nginx.controller import Controller, split
from ferrule.migrate.plan import Plan, in_parts
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.reader import TABLE

_FIELD = "ingressNginx.defaults"
# Where nginx's default refuses a request that Ferrule's would let through.
_NGINX_DEFAULTS = {"proxy-body-size": "1m", "proxy-read-timeout": "60"}
# These have an annotation of the same name, and protect nothing.
_SAME_NAME = (
    *("proxy-body-size", "proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout"),
    *("proxy-cookie-path", "proxy-cookie-domain", "proxy-redirect-from", "proxy-redirect-to"),
    *("proxy-next-upstream", "proxy-next-upstream-timeout", "proxy-next-upstream-tries"),
    *("load-balance", "upstream-hash-by", "app-root", "preserve-trailing-slash"),
    *("use-port-in-redirects", "relative-redirects"),
    *("custom-http-errors", "disable-proxy-intercept-errors"),
)
_GLOBAL_AUTH = (
    *("url", "method", "signin", "signin-redirect-param", "response-headers", "request-redirect"),
    *("snippet", "always-set-cookie"),
)
_MOST_IN_REGEX = 16
# Directives that refuse requests, and that every server inherits from nginx's `http` block.
_REFUSING = re.compile(
    r"(^|[;{}])\s*(allow|deny|auth_(basic|request)|limit_(req|conn)|ssl_verify_client"
    r"|(access|rewrite)_by_lua\w*)\s",
    re.MULTILINE,
)
_RULES_ENFORCED = re.compile(r"^\s*SecRuleEngine\s+On|^\s*Include", re.MULTILINE | re.IGNORECASE)


def carry_over(controller: Controller, plan: Plan) -> None:
    defaults = _NGINX_DEFAULTS | _tuning(controller)
    defaults |= _redirects(controller) | _addresses(controller) | _global_auth(controller)
    defaults |= _snippets(controller) | _modsecurity(controller)
    plan.configure(_FIELD, defaults)


def _tuning(controller: Controller) -> dict[str, str]:
    carried = {}
    for key in filter(controller.text, _SAME_NAME):
        try:
            TABLE[nginx.PREFIX + key].parse(controller.text(key))
        except KeyError:
            continue
        except ValueError as error:
            controller.config.dropped(f"Ferrule cannot use the value: {error}.", key)
        else:
            carried[key] = controller.text(key)
    # With no default backend of its own, nginx only swapped an error's body for a line of text.
    if "custom-http-errors" in carried and "default-backend-service" not in controller.flags.values:
        del carried["custom-http-errors"]
        advice = "There is no default backend, so errors keep their own bodies."
        controller.config.dropped(advice, "custom-http-errors")
    controller.config.carried(_FIELD, *carried)
    return carried


def _redirects(controller: Controller) -> dict[str, str]:
    usual = {"ssl-redirect": True, "force-ssl-redirect": False}
    controller.config.carried(_FIELD, *usual)
    return {
        key: str(not default).lower()
        for key, default in usual.items()
        if controller.is_on(key, default) != default
    }


def _addresses(controller: Controller) -> dict[str, str]:
    """The default address lists. `block-cidrs` joins the denylist: an Ingress's replaces both."""
    sources: dict[str, tuple[str, ...]] = {
        # The controller ignores the newer name in its ConfigMap, but whoever wrote it meant it.
        "whitelist-source-range": ("whitelist-source-range", "allowlist-source-range"),
        "denylist-source-range": ("denylist-source-range", "block-cidrs"),
    }
    if controller.text("whitelist-source-range"):
        sources["whitelist-source-range"] = ("whitelist-source-range",)
    lists = {}
    for name, keys in sources.items():
        controller.config.carried(_FIELD, *keys)
        if ranges := [item for key in keys for item in split(controller.text(key))]:
            lists[name] = ",".join(ranges)
    return lists


def _global_auth(controller: Controller) -> dict[str, str]:
    keys = {f"global-auth-{name}": f"auth-{name}" for name in _GLOBAL_AUTH}
    controller.config.needless("global-auth-cache-key", "global-auth-cache-duration")
    if not controller.text("global-auth-url"):
        controller.config.needless(*keys)
        return {}
    controller.config.carried(_FIELD, *keys)
    return {name: controller.text(key) for key, name in keys.items() if controller.text(key)}


def _snippets(controller: Controller) -> dict[str, str]:
    """The ConfigMap's snippets, as default annotations.

    A guard is included even if Ferrule cannot honour it, so that its hosts close and are not left
    open.
    """
    config = controller.config
    server = [controller.text("server-snippet")]
    config.carried(_FIELD, "server-snippet", "location-snippet")
    for key, variable in (
        ("block-user-agents", "$http_user_agent"),
        ("block-referers", "$http_referer"),
    ):
        # Each `if` becomes a route on every host, so one tests several entries.
        for _, entries in in_parts("", split(controller.text(key)), _MOST_IN_REGEX):
            server.append(f'if ({variable} ~ "{"|".join(map(_regex, entries))}") {{ return 403; }}')
        config.carried(f"{_FIELD}, as a server-snippet", key)
    if _REFUSING.search(text := controller.text("http-snippet")):
        server.append(text)
        config.carried(f"{_FIELD}, as a server-snippet, since it refuses requests", "http-snippet")
    snippets = {
        "server-snippet": "\n".join(filter(None, server)),
        "configuration-snippet": controller.text("location-snippet"),
    }
    return {name: text for name, text in snippets.items() if text}


def _regex(entry: str) -> str:
    """An entry of nginx's `map`: a regex after `~` or `~*`, or else a whole value in any case."""
    entry = entry.strip("\"'")
    operator = next((start for start in ("~*", "~") if entry.startswith(start)), "")
    pattern = entry.removeprefix(operator) if operator else f"^{re.escape(entry)}$"
    quoted = pattern.replace('"', r"\"")
    return f"(?:{quoted})" if operator == "~" else f"(?i:{quoted})"


def _modsecurity(controller: Controller) -> dict[str, str]:
    """ModSecurity only logs, unless a snippet turns its engine on."""
    keys = ("enable-modsecurity", "enable-owasp-modsecurity-crs", "modsecurity-snippet")
    if not controller.is_on("enable-modsecurity"):
        controller.config.needless(*keys)
    elif _RULES_ENFORCED.search(controller.text("modsecurity-snippet")):
        advice = (
            "Ferrule has no web application firewall, so the hosts are closed. To serve them "
            f"without one, remove `enable-modsecurity` from {_FIELD}."
        )
        controller.config.dropped(advice, *keys)
        return {"enable-modsecurity": "true"}
    else:
        controller.config.dropped("Ferrule has no ModSecurity. Here it only logged.", *keys)
    return {}
