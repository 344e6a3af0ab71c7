"""The ConfigMap's keys for clients' connections: addresses, TLS, limits and logs."""

import re
from ipaddress import ip_network
from typing import get_args

from ferrule.migrate.nginx.controller import Controller, split
from ferrule.migrate.plan import Plan
from ferrule.resources.tls_settings import Cipher

_CURVES = {
    "prime256v1": "P-256",
    "secp384r1": "P-384",
    "secp521r1": "P-521",
    **{name.lower(): name for name in ("P-256", "P-384", "P-521", "X25519", "X25519MLKEM768")},
}
# By key: the field, and its form.
_NUMBERS = {
    "client-header-timeout": ("http.timeouts.requestHeaders", "{}s"),
    "keep-alive": ("http.timeouts.connectionIdle", "{}s"),
    "http2-max-concurrent-streams": ("http.http2.maxConcurrentStreams", ""),
}
# These tune nginx's own machinery, or only what it logs of itself.
_TUNING = re.compile(
    "(max-)?worker-.*|.*-hash-(bucket|max)-size|.*buffer(s-number|s-size|-size|-size-kb|ing)"
    "|proxy-max-temp-file-size|upstream-keepalive-.*|keep-alive-requests|ssl-session-.*|ssl-dh-param"
    "|error-log-.*|reuse-port|enable-(multi-accept|aio-write|serial-reloads)|lua-shared-dicts"
    "|nginx-status-.*|server-tokens|http2-max-(field-size|header-size|requests)|debug-connections"
    "|disable-ipv6.*|service-upstream|proxy-http-version|strict-validate-path-type"
    "|compute-full-forwarded-for|generate-request-id|global-allowed-response-headers"
)
# Ferrule always does what these values ask for.
_ALWAYS = {
    "use-http2": True,
    "enable-underscores-in-headers": True,
    "ignore-invalid-headers": False,
}
_OFF_BY_DEFAULT = re.compile("(enable|use|disable|allow)-.*|ssl-(early-data|reject-handshake)")
_ADVICE = {
    "log-format-.*|.*access-log.*|.*syslog.*": "Ferrule has its own log format. See docs/logs.md.",
    ".*(opentelemetry|otlp|otel)-?.*": "Set `tracing` in the GatewayConfig.",
    "client-body-timeout": "A route's idle timeout covers a client that stalls.",
    "enable-ocsp": "Ferrule staples no OCSP responses.",
    "bind-address": "Restrict the addresses of the Gateway's Service.",
    "(main|http|stream)-snippet": "Ferrule runs no nginx. Check what depends on it.",
    "limit-(req|conn)-status-code": "A request over an annotation's limit gets 503.",
    "http-redirect-code": "A redirect to HTTPS is 308.",
    "ssl-reject-handshake": "An unknown name gets the default certificate.",
    "no-(auth|tls-redirect)-locations": "Only ACME's path is exempt. Give others an Ingress.",
}


def carry_over(controller: Controller, plan: Plan) -> None:
    config = controller.config
    for pattern, advice in _ADVICE.items():
        keys = (key for key in config.unaccounted() if re.fullmatch(pattern, key))
        config.dropped(advice, *(key for key in keys if controller.text(key) not in ("", "false")))
    _client_address(controller, plan)
    _tls(controller, plan)
    _limits(controller, plan)
    plan.configure("http.requestID", "Keep", "ingress-nginx keeps a client's X-Request-ID.")
    if controller.is_on("disable-access-log"):
        plan.configure("accessLogs", [])
        config.carried("accessLogs", "disable-access-log")
    elif controller.is_on("log-format-escape-json"):
        plan.configure("accessLogs", [{"stdout": {"format": "JSON"}}])
        config.carried("accessLogs", "log-format-escape-json")
    config.needless(
        *(key for key in config.values if _TUNING.fullmatch(key) or not controller.text(key)),
        *(key for key, always in _ALWAYS.items() if controller.is_on(key, not always) == always),
        *(
            key
            for key in config.values
            if _OFF_BY_DEFAULT.fullmatch(key)
            and key not in _ALWAYS
            and not controller.is_on(key, True)
        ),
    )


def _client_address(controller: Controller, plan: Plan) -> None:
    config, ranges = controller.config, split(controller.text("proxy-real-ip-cidr", "0.0.0.0/0"))
    try:
        trusts_all = any(not ip_network(text, strict=False).prefixlen for text in ranges)
    except ValueError as error:
        config.dropped(f"{error}. Set `clientAddress` in the GatewayConfig.", "proxy-real-ip-cidr")
        return
    warning = (
        "ingress-nginx believed any peer about a client's address, so clients can get past address "
        "lists unless a balancer stops them. Narrow this to the balancer's addresses."
    ) * trusts_all
    by_header = ("use-forwarded-headers", "enable-real-ip", "forwarded-for-header")
    config.needless("proxy-real-ip-cidr")
    if uses_proxy_protocol := controller.is_on("use-proxy-protocol"):
        plan.configure("clientAddress.proxyProtocol.senders", ranges, warning)
        config.carried("clientAddress", "use-proxy-protocol", "proxy-real-ip-cidr")
    # With the PROXY protocol, `enable-real-ip` takes the address from that.
    if not (
        controller.is_on(by_header[0])
        or (controller.is_on(by_header[1]) and not uses_proxy_protocol)
    ):
        config.needless(*by_header)
        return
    header = controller.text("forwarded-for-header", "X-Forwarded-For")
    is_usual = header.lower() == "x-forwarded-for"
    if is_usual or not trusts_all:
        plan.configure("clientAddress.trustedProxies", ranges, warning)
        config.carried("clientAddress", *by_header, "proxy-real-ip-cidr")
    if not is_usual:
        # A client can forge the start of X-Forwarded-For, but could not forge this header.
        advice = f"Ferrule reads X-Forwarded-For, not {header}, and only from `trustedProxies`."
        config.dropped(advice, *(by_header if trusts_all else by_header[2:]))


def _tls(controller: Controller, plan: Plan) -> None:
    config, stated = controller.config, controller.text("ssl-protocols").split()
    if versions := [version for version in ("1.2", "1.3") if f"TLSv{version}" in stated]:
        plan.configure("tls.frontend.minVersion", versions[0])
        plan.configure("tls.frontend.maxVersion", versions[-1])
        config.carried("tls.frontend", "ssl-protocols")
    if len(stated) > len(versions):
        config.dropped("Ferrule offers nothing older than TLS 1.2.", "ssl-protocols")

    # OpenSSL's names for groups of suites, such as HIGH, are not expanded.
    ciphers = [
        name
        for name in re.split("[:, ]", controller.text("ssl-ciphers"))
        if name in get_args(Cipher)
    ]
    curves = [
        _CURVES[name]
        for name in controller.text("ssl-ecdh-curve").lower().split(":")
        if name in _CURVES
    ]
    for key, field, names in (
        ("ssl-ciphers", "ciphers", ciphers),
        ("ssl-ecdh-curve", "curves", curves),
    ):
        if names:
            plan.configure(f"tls.frontend.{field}", [*dict.fromkeys(names)])
            config.carried("tls.frontend, as far as Envoy has them", key)
        elif controller.text(key, "auto") == "auto":
            config.needless(key)
        else:
            config.dropped(f"List them by name in `tls.frontend.{field}`.", key)


def _limits(controller: Controller, plan: Plan) -> None:
    for key, (field, form) in _NUMBERS.items():
        if number := re.fullmatch("([1-9][0-9]{0,3})s?", controller.text(key)):
            plan.configure(field, form.format(number[1]) or int(number[1]))
            controller.config.carried(field, key)
    key = "large-client-header-buffers"
    if buffers := re.fullmatch(r"([0-9]{1,4})\s+([0-9]{1,5})[kK]", controller.text(key)):
        size = int(buffers[1]) * int(buffers[2])
        plan.configure("http.maxRequestHeadersKiB", min(max(size, 8), 4096))
        controller.config.carried("http.maxRequestHeadersKiB", key)
