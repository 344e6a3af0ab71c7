"""The rows of the annotation table for ingress-nginx."""

from ferrule.core.causes import Cause
from ferrule.model.hops import Protocol
from ferrule.model.pools import Balancing
from ferrule.resources.strings import HOSTNAME
from ferrule.translate.base.annotations import contour, parsers, variables
from ferrule.translate.base.annotations.parsers import flag, listed, number, one_of, shaped
from ferrule.translate.base.annotations.snippets import reader as snippets
from ferrule.translate.base.annotations.snippets.blocks import Block
from ferrule.translate.base.annotations.table import (
    CLOSES,
    CLOSES_AUTH,
    CLOSES_BACKEND_TLS,
    IGNORED,
    Annotation,
    Annotations,
    Closes,
    Dependency,
    Rows,
)
from ferrule.translate.base.guard_validation import backend_header

PREFIX = "nginx.ingress.kubernetes.io/"
CLIENT_TLS_PREFIX = PREFIX + "auth-tls-"

_row = Rows(PREFIX)
_CLOSES_CLIENT_TLS = Closes(Cause.AUTH, "tls")
_CLOSES_HOST = Closes(Cause.OTHER, "host")

_seconds = number(1, 31_536_000)
_count = number(0, 1_000_000)
_tokens = listed(parsers.token)
_status = parsers.choice({str(status): status for status in (301, 302, 303, 307, 308)})
_method = one_of("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_balancing = parsers.choice({"round_robin": Balancing.ROUND_ROBIN, "ewma": Balancing.LEAST_REQUEST})
# The protocol, and whether it needs TLS.
_protocol = parsers.choice(
    {
        "HTTP": (Protocol.HTTP1, False),
        "HTTPS": (Protocol.HTTP1, True),
        "GRPC": (Protocol.HTTP2, False),
        "GRPCS": (Protocol.HTTP2, True),
    }
)
_origin = shaped(
    r"\*|null|[a-z][-+.a-z0-9]{0,30}://(?:\*\.)?[-.A-Za-z0-9]{1,253}(?::[0-9]{1,5})?",
    "origins like https://example.com or https://*.example.com",
)
_plain = shaped("(?!~)[!-~]+", "text that is no regex")
_failures = one_of(
    *("off", "error", "timeout", "invalid_header", "non_idempotent"),
    *(f"http_{status}" for status in (403, 404, 429, 500, 502, 503, 504)),
)
_SNIPPETS = "[Directives](../ingress.md#snippets)"
_url = str  # it may contain $host, so it is checked once the host is known

# Redirects
SSL_REDIRECT = _row("ssl-redirect", flag, CLOSES, "`false` serves plaintext on a host with TLS.")
FORCE_SSL_REDIRECT = _row(
    "force-ssl-redirect", flag, CLOSES, "Redirects to HTTPS even without TLS."
)
PERMANENT_REDIRECT = _row("permanent-redirect", _url, IGNORED, "Redirects to this URL.")
PERMANENT_REDIRECT_CODE = _row(
    "permanent-redirect-code", _status, IGNORED, "The status, in place of 301."
)
TEMPORAL_REDIRECT = _row(
    "temporal-redirect", _url, IGNORED, "Redirects to this URL, and wins over `permanent-redirect`."
)
TEMPORAL_REDIRECT_CODE = _row(
    "temporal-redirect-code", _status, IGNORED, "The status, in place of 302."
)
RELATIVE_REDIRECTS = _row(
    "relative-redirects", flag, IGNORED, "A snippet's redirect to a path gets no scheme or host."
)
APP_ROOT = _row("app-root", parsers.url_path, IGNORED, "Redirects `/` here.")
FROM_TO_WWW_REDIRECT = _row(
    "from-to-www-redirect", flag, IGNORED, "Redirects `www.HOST` to `HOST`, or the reverse."
)

# Rewrites
USE_REGEX = _row("use-regex", flag, CLOSES, "Reads paths as regexes.")
REWRITE_TARGET = _row(
    "rewrite-target", parsers.rewrite_target, CLOSES, "Replaces the path. A URL redirects."
)
UPSTREAM_VHOST = _row(
    "upstream-vhost", variables.backend_host, IGNORED, "The Host header that the backend gets."
)
X_FORWARDED_PREFIX = _row(
    "x-forwarded-prefix",
    variables.template,
    IGNORED,
    "Sets `X-Forwarded-Prefix`.",
)
PROXY_REDIRECT_FROM = _row(
    "proxy-redirect-from", _plain, IGNORED, "The start of a `Location` to replace. No regex."
)
PROXY_REDIRECT_TO = _row("proxy-redirect-to", _plain, IGNORED, "What replaces it.")
PROXY_COOKIE_DOMAIN = _row(
    "proxy-cookie-domain",
    parsers.cookie_replacement("domain"),
    IGNORED,
    "A cookie's `Domain`, and what replaces it.",
)
PROXY_COOKIE_PATH = _row(
    "proxy-cookie-path",
    parsers.cookie_replacement("path"),
    IGNORED,
    "The start of a cookie's `Path`, and what replaces it.",
)
CUSTOM_HEADERS = _row(
    "custom-headers", parsers.secret, CLOSES, "A ConfigMap of headers to set on responses."
)

# Snippets
CONFIGURATION_SNIPPET: Annotation[Block] = _row(
    "configuration-snippet", snippets.location_snippet, CLOSES, f"{_SNIPPETS} for its own paths."
)
SERVER_SNIPPET: Annotation[Block] = _row(
    "server-snippet", snippets.server_snippet, _CLOSES_HOST, f"{_SNIPPETS} for the whole host."
)
AUTH_SNIPPET: Annotation[Block] = _row(
    "auth-snippet", snippets.auth_snippet, CLOSES_AUTH, f"{_SNIPPETS} for the call to `auth-url`."
)

# Mirrors
MIRROR_TARGET = _row(
    "mirror-target", _url, IGNORED, "Copies requests to this origin, followed by `$request_uri`."
)
MIRROR_HOST = _row("mirror-host", parsers.authority, IGNORED, "The Host header of the copies.")

# Errors
DEFAULT_BACKEND = _row(
    "default-backend",
    parsers.dns_name,
    IGNORED,
    "A Service that answers while a backend has no endpoints, and for `custom-http-errors`.",
)
CUSTOM_HTTP_ERRORS = _row(
    "custom-http-errors",
    listed(number(300, 599)),
    IGNORED,
    "The statuses that `default-backend` answers for, or else the Gateway's `errorBackendRef`.",
)
DISABLE_PROXY_INTERCEPT_ERRORS = _row(
    "disable-proxy-intercept-errors", flag, IGNORED, "Leaves a backend's own errors as they are."
)

# Backends
BACKEND_PROTOCOL = _row(
    "backend-protocol", _protocol, CLOSES_BACKEND_TLS, "`HTTP`, `HTTPS`, `GRPC` or `GRPCS`."
)
LOAD_BALANCE = _row("load-balance", _balancing, IGNORED, "`round_robin` or `ewma`.")
UPSTREAM_HASH_BY = _row(
    "upstream-hash-by",
    variables.hash_keys,
    IGNORED,
    "Picks the endpoint by the path, the host, the address, headers, cookies or parameters.",
)
PROXY_NEXT_UPSTREAM = _row(
    "proxy-next-upstream",
    lambda text: frozenset(map(_failures, text.split())),
    IGNORED,
    "The failures after which a request goes to another endpoint.",
)
PROXY_NEXT_UPSTREAM_TRIES = _row(
    "proxy-next-upstream-tries", _count, IGNORED, "The attempts in all. The default is 3."
)
SSL_PASSTHROUGH = _row("ssl-passthrough", flag, CLOSES, "Passes TLS through to the backend of `/`.")
PROXY_SSL_SECRET = _row(
    "proxy-ssl-secret",
    parsers.secret,
    CLOSES_BACKEND_TLS,
    "The CA and client certificate for an `HTTPS` or `GRPCS` backend.",
)
PROXY_SSL_VERIFY = _row(
    "proxy-ssl-verify",
    parsers.on_or_off,
    CLOSES_BACKEND_TLS,
    "`on` verifies the backend by the CA in `proxy-ssl-secret`.",
)
PROXY_SSL_NAME = _row("proxy-ssl-name", parsers.dns_name, CLOSES_BACKEND_TLS, "The name to verify.")
PROXY_SSL_SERVER_NAME = _row(
    "proxy-ssl-server-name",
    parsers.on_or_off,
    CLOSES_BACKEND_TLS,
    "SNI is always sent.",
    has_effect=False,
)
PROXY_SSL_PROTOCOLS = _row(
    "proxy-ssl-protocols",
    shaped(r".*TLSv1\.2.*", "TLSv1.2 among them"),
    CLOSES_BACKEND_TLS,
    "Must include `TLSv1.2`.",
    has_effect=False,
)
PROXY_CONNECT_TIMEOUT = _row(
    "proxy-connect-timeout", _seconds, IGNORED, "Seconds allowed for connecting."
)
PROXY_READ_TIMEOUT = _row(
    "proxy-read-timeout", _seconds, IGNORED, "Seconds of silence allowed in either direction."
)
PROXY_SEND_TIMEOUT = _row(
    "proxy-send-timeout", _seconds, IGNORED, "Used if there is no read timeout, and raised to 60."
)
PROXY_BODY_SIZE = _row(
    "proxy-body-size", parsers.size, IGNORED, "The largest request body, like `8m`."
)

# Rates and addresses
LIMIT_RPS = _row("limit-rps", _count, CLOSES, "Requests a second per address.")
LIMIT_RPM = _row("limit-rpm", _count, CLOSES, "Requests a minute per address.")
LIMIT_BURST_MULTIPLIER = _row(
    "limit-burst-multiplier",
    number(0, 1000),
    CLOSES,
    "The burst is the rate times this, by default 5.",
)
LIMIT_ALLOWLIST = _row(
    "limit-allowlist", parsers.cidrs, CLOSES_AUTH, "CIDRs exempt from the rate limits."
)
LIMIT_WHITELIST = _row(
    "limit-whitelist", parsers.cidrs, CLOSES_AUTH, "The older name of `limit-allowlist`."
)
ALLOWLIST_SOURCE_RANGE = _row(
    "allowlist-source-range", parsers.cidrs, CLOSES_AUTH, "Admits only these CIDRs."
)
WHITELIST_SOURCE_RANGE = _row(
    "whitelist-source-range",
    parsers.cidrs,
    CLOSES_AUTH,
    "The older name of `allowlist-source-range`.",
)
DENYLIST_SOURCE_RANGE = _row(
    "denylist-source-range", parsers.cidrs, CLOSES_AUTH, "Refuses these CIDRs."
)

# Auth
AUTH_TYPE = _row("auth-type", one_of("basic"), CLOSES_AUTH, "Only `basic`. It needs `auth-secret`.")
AUTH_SECRET = _row(
    "auth-secret", parsers.secret, CLOSES_AUTH, "The Secret with the users. It needs `auth-type`."
)
AUTH_SECRET_TYPE = _row(
    "auth-secret-type",
    one_of("auth-file", "auth-map"),
    CLOSES_AUTH,
    "`auth-file` has htpasswd text under `auth`. `auth-map` has a key for each user.",
)
AUTH_REALM = _row("auth-realm", parsers.quotable, CLOSES_AUTH, "The realm of basic auth.")
AUTH_URL = _row("auth-url", _url, CLOSES_AUTH, "The auth server to ask.")
AUTH_METHOD = _row("auth-method", _method, CLOSES_AUTH, "The method of requests to `auth-url`.")
AUTH_RESPONSE_HEADERS = _row(
    "auth-response-headers",
    listed(backend_header),
    CLOSES_AUTH,
    "The auth server's headers to pass to the backend.",
)
AUTH_SIGNIN = _row(
    "auth-signin", _url, CLOSES_AUTH, "Where to redirect when `auth-url` answers 401."
)
AUTH_SIGNIN_REDIRECT_PARAM = _row(
    "auth-signin-redirect-param",
    shaped(r"[-\w]+", "a plain name"),
    CLOSES_AUTH,
    "The parameter with the URL to return to. The default is `rd`.",
)
AUTH_REQUEST_REDIRECT = _row(
    "auth-request-redirect", variables.template, CLOSES_AUTH, "Sets `X-Auth-Request-Redirect`."
)
AUTH_PROXY_SET_HEADERS = _row(
    "auth-proxy-set-headers", parsers.secret, CLOSES_AUTH, "A ConfigMap of headers for `auth-url`."
)
SATISFY = _row(
    "satisfy",
    one_of("all", "any"),
    CLOSES_AUTH,
    "With `any`, one of the allowlist, the password and `auth-url` is enough. A denylist with no "
    "allowlist always applies.",
)
ENABLE_GLOBAL_AUTH = _row(
    "enable-global-auth",
    flag,
    CLOSES_AUTH,
    "`false` opts out of the Gateway's default `auth-url`.",
    has_effect=False,
)

# The host and its TLS
SERVER_ALIAS = _row(
    "server-alias",
    parsers.valid_ones(shaped(f"(?=.{{1,253}}$)(?![.0-9]+$){HOSTNAME}", "a lower-case host name")),
    IGNORED,
    "More names for each of its hosts, for all the Ingresses of its namespace there.",
)
SSL_CIPHERS = _row(
    "ssl-ciphers",
    parsers.ciphers,
    _CLOSES_HOST,
    "An OpenSSL list for TLS 1.2. Those of its ciphers that Ferrule has are offered.",
)
AUTH_TLS_SECRET = _row(
    "auth-tls-secret",
    parsers.secret,
    Closes(Cause.AUTH, "host"),
    "Verifies clients by this Secret's `ca.crt` and, if it has one, `ca.crl`.",
)
AUTH_TLS_VERIFY_CLIENT = _row(
    "auth-tls-verify-client",
    one_of("on", "off", "optional"),
    _CLOSES_CLIENT_TLS,
    "`on`, `off` or `optional`, but not `optional_no_ca`.",
)
AUTH_TLS_VERIFY_DEPTH = _row(
    "auth-tls-verify-depth", number(0, 100), _CLOSES_CLIENT_TLS, "Intermediate CAs allowed."
)
AUTH_TLS_PASS_CERTIFICATE = _row(
    "auth-tls-pass-certificate-to-upstream",
    flag,
    _CLOSES_CLIENT_TLS,
    "Sends the backend the certificate in `ssl-client-cert`.",
)
AUTH_TLS_MATCH_CN = _row(
    "auth-tls-match-cn",
    parsers.regex_search,
    Closes(Cause.AUTH, "host"),
    "The host answers 403 unless this regex is found in the certificate's subject.",
)
AUTH_TLS_ERROR_PAGE = _row(
    "auth-tls-error-page",
    variables.template,
    _CLOSES_CLIENT_TLS,
    "Where to redirect a client that has no certificate. Not on a wildcard host.",
)

# CORS
ENABLE_CORS = _row("enable-cors", flag, IGNORED, "Turns on `cors-*`.")
CORS_ALLOW_ORIGIN = _row(
    "cors-allow-origin",
    parsers.valid_ones(_origin),
    IGNORED,
    "The default is `*`. An invalid origin is left out.",
)
CORS_ALLOW_METHODS = _row(
    "cors-allow-methods", _tokens, IGNORED, "The methods that a preflight allows."
)
CORS_ALLOW_HEADERS = _row(
    "cors-allow-headers", _tokens, IGNORED, "The headers that a preflight allows."
)
CORS_ALLOW_CREDENTIALS = _row(
    "cors-allow-credentials", flag, IGNORED, "The default is `true`, except for `*`."
)
CORS_EXPOSE_HEADERS = _row(
    "cors-expose-headers", _tokens, IGNORED, "The response headers that scripts may read."
)
CORS_MAX_AGE = _row("cors-max-age", number(), IGNORED, "Seconds for which a preflight is cached.")

# Session affinity
AFFINITY = _row("affinity", one_of("cookie"), IGNORED, "`cookie` turns on `session-cookie-*`.")
AFFINITY_MODE = _row(
    "affinity-mode",
    one_of("balanced", "persistent"),
    IGNORED,
    "`balanced`, or `persistent` to move no client when servers are added.",
)
SESSION_COOKIE_NAME = _row(
    "session-cookie-name", parsers.token, IGNORED, "The default is `INGRESSCOOKIE`."
)
SESSION_COOKIE_PATH = _row(
    "session-cookie-path", parsers.cookie_path, IGNORED, "The cookie's `Path`."
)
SESSION_COOKIE_DOMAIN = _row(
    "session-cookie-domain", shaped("[-.A-Za-z0-9]+", "a domain"), IGNORED, "The cookie's `Domain`."
)
SESSION_COOKIE_SAMESITE = _row(
    "session-cookie-samesite", one_of("None", "Lax", "Strict"), IGNORED, "The cookie's `SameSite`."
)
SESSION_COOKIE_SECURE = _row("session-cookie-secure", flag, IGNORED, "Marks the cookie `Secure`.")
SESSION_COOKIE_MAX_AGE = _row(
    "session-cookie-max-age", number(), IGNORED, "The cookie's lifetime in seconds."
)
SESSION_COOKIE_EXPIRES = _row(
    "session-cookie-expires", number(), IGNORED, "Used if there is no `session-cookie-max-age`."
)

# Canaries
CANARY = _row("canary", flag, IGNORED, "Makes this Ingress a canary.")
CANARY_BY_HEADER = _row(
    "canary-by-header", parsers.request_header, IGNORED, "A header that says `always` or `never`."
)
CANARY_BY_HEADER_VALUE = _row(
    "canary-by-header-value", parsers.printable, IGNORED, "The header value that picks the canary."
)
CANARY_BY_HEADER_PATTERN = _row(
    "canary-by-header-pattern",
    parsers.regex_search,
    IGNORED,
    "A regex to find in that header, if no value is given.",
)
CANARY_BY_COOKIE = _row(
    "canary-by-cookie",
    shaped(r"[-.\w]{1,128}", "a cookie's name"),
    IGNORED,
    "A cookie that says `always` or `never`.",
)
CANARY_WEIGHT = _row(
    "canary-weight", number(), IGNORED, "The canary's share of the other requests."
)
CANARY_WEIGHT_TOTAL = _row(
    "canary-weight-total", _count, IGNORED, "What the weight is out of: 100 or more."
)
AFFINITY_CANARY_BEHAVIOR = _row(
    "affinity-canary-behavior",
    one_of("sticky", "legacy"),
    IGNORED,
    "`sticky` keeps a client with affinity on its side of the split. `legacy` does not.",
)

# Guards that Ferrule does not have
ENABLE_MODSECURITY = _row(
    "enable-modsecurity", parsers.only_false, CLOSES, "Only `false`.", has_effect=False
)
ENABLE_OWASP_CORE_RULES = _row(
    "enable-owasp-core-rules", parsers.only_false, CLOSES, "Only `false`.", has_effect=False
)
STREAM_SNIPPET = _row(
    "stream-snippet",
    parsers.unsupported,
    IGNORED,
    "Not supported. Use a TCPRoute.",
    has_effect=False,
)


def _has_tls(parsed: Annotations) -> bool:
    return bool((protocol := parsed.get(BACKEND_PROTOCOL)) and protocol[1])


DEPENDENCIES = (
    Dependency((PREFIX + "cors-",), lambda parsed: parsed.get(ENABLE_CORS)),
    Dependency((PREFIX + "session-cookie-",), lambda parsed: parsed.get(AFFINITY)),
    Dependency((PREFIX + "canary-",), lambda parsed: parsed.get(CANARY)),
    Dependency((CLIENT_TLS_PREFIX,), lambda parsed: parsed.get(AUTH_TLS_VERIFY_CLIENT) != "off"),
    Dependency(
        (CLIENT_TLS_PREFIX, contour.PREFIX + "tls-"),
        lambda parsed: not parsed.get(SSL_PASSTHROUGH),
        "is not supported with ssl-passthrough",
    ),
    Dependency(
        (PREFIX + "proxy-ssl-",), lambda parsed: _has_tls(parsed) or parsed.get(PROXY_SSL_VERIFY)
    ),
    Dependency(
        (PREFIX + "proxy-ssl-",),
        lambda parsed: _has_tls(parsed) or not parsed.get(PROXY_SSL_VERIFY),
        "needs backend-protocol HTTPS or GRPCS",
        closes=False,
    ),
    Dependency(
        (AUTH_SIGNIN.key, AUTH_RESPONSE_HEADERS.key, AUTH_METHOD.key, AUTH_SNIPPET.key),
        lambda parsed: parsed.has(AUTH_URL),
        "needs auth-url",
        closes=False,
    ),
    Dependency(
        (AUTH_REQUEST_REDIRECT.key, AUTH_PROXY_SET_HEADERS.key), lambda parsed: parsed.has(AUTH_URL)
    ),
    Dependency(
        (AUTH_TLS_MATCH_CN.key, AUTH_TLS_ERROR_PAGE.key), lambda parsed: parsed.has(AUTH_TLS_SECRET)
    ),
    Dependency((PREFIX + "proxy-ssl-verify-depth",), lambda parsed: parsed.get(PROXY_SSL_VERIFY)),
)
