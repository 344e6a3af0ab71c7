"""The annotations that ingress-nginx itself ignores. Under `ingressNginx`, so does Ferrule."""

import re
from collections.abc import Iterator, Mapping

from ferrule.resources.ingress import Ingress
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import contour
from ferrule.translate.base.annotations.nginx import CLIENT_TLS_PREFIX, PREFIX, SSL_PASSTHROUGH
from ferrule.translate.base.annotations.reader import TABLE, failure_by_name, row_for
from ferrule.translate.base.diagnostics import ANNOTATIONS_HONOURED

IGNORED_BY_NGINX = "IgnoredByNginx"

# The annotations of ingress-nginx 1.0 to 1.15 that have no row in the table.
_WITHOUT_ROW = re.compile(
    "(auth-cache|fastcgi|modsecurity|opentelemetry|opentracing|influxdb|global-rate-limit).*"
    "|enable-(access-log|rewrite-log|opentelemetry|opentracing|influxdb)"
    "|limit-(connections|rate|rate-after)|upstream-hash-by-subset(-size)?|service-upstream"
    "|proxy-(next-upstream-timeout|ssl-ciphers|ssl-verify-depth)|use-port-in-redirects"
    "|session-cookie-conditional-samesite-none"
)
# By the start of a name: the annotation without which it is not read.
_NEEDS = {
    ("auth-secret", "auth-realm"): "auth-type",
    (CLIENT_TLS_PREFIX.removeprefix(PREFIX),): "auth-tls-secret",
    ("proxy-ssl-ciphers", "proxy-ssl-protocols"): "proxy-ssl-secret",
}
_TIMEOUTS = ("proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout")
_OF_OTHER_CONTROLLERS = (contour.FORCE_SSL_REDIRECT.key, contour.ALLOW_HTTP.key)


def ineffective(texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each annotation that does nothing, and why."""
    for key, text in texts.items():
        if key in _OF_OTHER_CONTROLLERS:
            yield key, "it is another controller's"
        elif key.startswith(PREFIX) and (why := _why(key.removeprefix(PREFIX), text, texts)):
            yield key, why


def _why(name: str, text: str, texts: Mapping[str, str]) -> str | None:
    if PREFIX + name not in TABLE and not _WITHOUT_ROW.fullmatch(name):
        return "it has no annotation of that name"
    for starts, needed in _NEEDS.items():
        if name.startswith(starts) and not texts.get(PREFIX + needed, "").strip():
            return f"there is no {needed}"
    if name in _TIMEOUTS and not re.fullmatch("[-+]?[0-9]+", text):
        return "it is not a number"
    if name == "proxy-body-size" and not re.fullmatch("[0-9]+[kKmMgG]?", text.strip()):
        return "it is not a size"
    return None


def lacks_root_path(ingress: Ingress) -> bool:
    """ingress-nginx passes TLS through only to the backend of /."""
    rooted = {host for host, path, _ in ingress.paths() if path.path in ("", "/")}
    hosts = {rule.host for rule in ingress.spec.rules}
    return not (ingress.spec.default_backend or hosts <= rooted)


def ineffective_guards(ingress: Ingress) -> Iterator[Problem]:
    """A problem for each annotation that looks like a guard, but that ingress-nginx ignored."""
    texts = ingress.annotations
    found = dict(ineffective(texts))
    if SSL_PASSTHROUGH.key in texts and lacks_root_path(ingress):
        found[SSL_PASSTHROUGH.key] = "a host has no path /"
    for key, why in found.items():
        if failure_by_name(key) and texts[key].strip() and f"nginx.{key}" not in texts:
            message = f"{key} does nothing here, and did nothing in ingress-nginx: {why}."
            yield Problem(ANNOTATIONS_HONOURED, IGNORED_BY_NGINX, message, row_for(key).field)
