"""The request headers that clients and auth servers are not allowed to set."""

PRIVATE_PREFIX = "x-ferrule-"
# Marks a request that has been through its listener's filters, and is routed again.
FILTERED_HEADER = f"{PRIVATE_PREFIX}filtered"

# Servers behind a proxy trust these, so a client must not be able to send them.
UNTRUSTED_HEADERS = ("forwarded", "x-real-ip", "x-original-url", "x-original-uri", "x-rewrite-url")
_CLIENT_CERT_PREFIX = "ssl-client-"  # ingress-nginx's headers, which the proxy sets itself
UNTRUSTED_PREFIXES = ("x-forwarded-", "x-envoy-", _CLIENT_CERT_PREFIX, PRIVATE_PREFIX)
_SET_BY_PROXY = ("x-forwarded-for", "x-forwarded-proto")

# Copying these from an auth response could allow request smuggling. Gateway API lists them.
CONTROL_HEADERS = (
    *("authority", "connection", "content-length", "expect", "host", "http2-settings"),
    *("keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te"),
    *("trailer", "transfer-encoding", "upgrade"),
)


def never_arrives(name: str) -> bool:
    """Whether the proxy removes this header from every request before routing it."""
    untrusted = name in UNTRUSTED_HEADERS or name.startswith(UNTRUSTED_PREFIXES)
    is_set = name in _SET_BY_PROXY or name.startswith(_CLIENT_CERT_PREFIX)
    return "_" in name or (untrusted and not is_set)


def asserts_client(name: str) -> bool:
    """Whether a backend, or Envoy itself, trusts this header to describe the client."""
    name = name.replace("_", "-")
    is_address = name in ("forwarded", "x-forwarded-for", "x-real-ip")
    is_certificate = name == "x-forwarded-client-cert" or name.startswith(_CLIENT_CERT_PREFIX)
    return is_address or is_certificate or name.startswith(("x-envoy-", PRIVATE_PREFIX))
