"""The request headers that the proxy removes before anything looks at them."""

PRIVATE_PREFIX = "x-ferrule-"

# Servers behind a proxy believe these, so a client must not be able to send them.
UNTRUSTED_HEADERS = ("forwarded", "x-real-ip", "x-original-url", "x-original-uri", "x-rewrite-url")
UNTRUSTED_PREFIXES = ("x-forwarded-", "x-envoy-", PRIVATE_PREFIX)
_SET_BY_PROXY = ("x-forwarded-for", "x-forwarded-proto")


def never_arrives(name: str) -> bool:
    untrusted = name in UNTRUSTED_HEADERS or name.startswith(UNTRUSTED_PREFIXES)
    return "_" in name or (untrusted and name not in _SET_BY_PROXY)
