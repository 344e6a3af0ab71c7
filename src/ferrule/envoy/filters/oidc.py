"""OIDC login, with Envoy's OAuth2 filter."""

import hmac
import string
from collections.abc import Iterable
from functools import cache, lru_cache
from urllib.parse import quote

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from envoy.extensions.filters.http.oauth2.v3.oauth_pb2 import OAuth2
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret

from ferrule.envoy import retries
from ferrule.envoy.clusters import cluster_name
from ferrule.envoy.filters import any_method
from ferrule.envoy.filters.filter_chain import Filter, named
from ferrule.envoy.filters.newer_api import with_new_fields
from ferrule.envoy.filters.parts import Parts, lua_filter
from ferrule.envoy.headers import literal, overwrite
from ferrule.envoy.matchers import header_matchers
from ferrule.envoy.resource import ON, XdsResource, XdsType, digest, from_sds, seconds, serialise
from ferrule.model.guards import Oidc
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Route

# By Envoy's name for a cookie: the suffix of its name here, and the field that configures it.
_COOKIES = {
    "bearer_token": ("access", "bearer_token_cookie_config"),
    "oauth_hmac": ("mac", "oauth_hmac_cookie_config"),
    "oauth_expires": ("expires", "oauth_expires_cookie_config"),
    "id_token": ("id", "id_token_cookie_config"),
    "refresh_token": ("refresh", "refresh_token_cookie_config"),
    "oauth_nonce": ("nonce", "oauth_nonce_cookie_config"),
    "code_verifier": ("verifier", "code_verifier_cookie_config"),
}

_BEARER_HEADER = f"{PRIVATE_PREFIX}bearer-token"
_UNCHANGED_BY_DECODING = " " + string.punctuation.replace("+", "").replace("%", "")

# A request with any of these is not a browser navigation, so it could not finish a login. It gets
# 401.
_NO_NAVIGATION = (
    ("sec-fetch-mode", Pattern(Compare.REGEX, "cors|no-cors|same-origin|websocket")),
    # Android's WebView sends its app's package name, which has dots, even on navigations.
    ("x-requested-with", Pattern(Compare.REGEX, "[^.]+")),
    ("accept", Pattern(Compare.REGEX, r"(?i)\*/\*|.*(?:html|text/\*).*", negated=True)),
)


def _logout_filters(route: Route) -> list[Filter]:
    """On a logout path, a filter that ends all sessions on the host. It runs before the guards."""
    path = route.match.path.value
    if any(isinstance(guard, Oidc) and guard.logout_path == path for guard in route.guards):
        return _ending_sessions(route.cookie_domains)
    return []


@lru_cache(maxsize=128)
def _ending_sessions(cookie_domains: tuple[str, ...]) -> list[Filter]:
    return named("logout", [lua_filter("logout", domains=list(cookie_domains))])


def _callback_filters(route: Route) -> list[Filter]:
    """On a redirect path, filters that answer 503 if the token endpoint is down."""
    path = route.match.path.value
    if any(isinstance(guard, Oidc) and guard.redirect_path == path for guard in route.guards):
        return _reporting_outages()
    return []


@cache
def _reporting_outages() -> list[Filter]:
    # Lua cannot read why Envoy answered a request itself, so a header tells it.
    header = f"{PRIVATE_PREFIX}details"
    details = {"append": overwrite(header, "%RESPONSE_CODE_DETAILS%")}
    telling = HeaderMutation(mutations={"response_mutations": [details]})
    # A response passes filters in reverse order.
    return named("outage", [lua_filter("token_outage", header=header), telling])


def session_filters(route: Route, guarding: list[Filter]) -> list[Filter]:
    """The guards' filters, between those that act on the sessions of all policies.

    Auth servers and backends must not get a session cookie that is valid on other hosts too.
    """
    first = [*_logout_filters(route), *_callback_filters(route)] if route.guards else []
    if not route.cookie_domains:
        return [*first, *guarding]
    own = [guard for guard in route.guards if isinstance(guard, Oidc) and guard.cookie_domain]
    # A login hides its own cookies, except on the paths that skip it.
    last = _hide_shared_sessions([]) if any(guard.except_paths for guard in own) else []
    return [*first, *_hide_shared_sessions(own), *guarding, *last]


def _hide_shared_sessions(needed: Iterable[Oidc]) -> list[Filter]:
    prefixes = {guard.cookie_prefix: True for guard in needed}
    return named("shared sessions", [lua_filter("hide_shared_sessions", needed=prefixes)])


def _secret(guard: Oidc, use: str, text: str) -> XdsResource:
    """An SDS secret, named after its policy. A hash of the text would let anyone test guesses."""
    owner = (guard.cookie_prefix, guard.issuer, guard.client_id, guard.secret_in_body)
    name = f"oidc/{digest(repr(owner).encode())}/{use}"
    secret = Secret(name=name, generic_secret={"secret": {"inline_bytes": text.encode()}})
    return XdsResource(XdsType.SECRET, name, serialise(secret))


def _session_key(guard: Oidc) -> str:
    """The key for a policy's sessions. It is the same on every proxy and after every restart."""
    scope = f"session {guard.cookie_prefix} {guard.issuer} {guard.client_id}"
    return hmac.new(guard.client_secret.text.encode(), scope.encode(), "sha256").hexdigest()


def _client_credentials(guard: Oidc) -> tuple[str, str]:
    """The client's ID and secret, escaped for the token endpoint.

    RFC 6749 wants both form-encoded. Envoy does that only in the body, and there misses `%`. Some
    providers do not decode them, so characters that decoding leaves alone stay as they are.
    """
    secret = guard.client_secret.text
    if guard.secret_in_body:
        return guard.client_id, secret.replace("%", "%25")
    return guard.client_id.replace(":", "%3A"), quote(secret, safe=_UNCHANGED_BY_DECODING)


def parts(guard: Oidc) -> Parts:
    client_id, secret = _client_credentials(guard)
    client_secret = _secret(guard, "client", secret)
    session_key = _secret(guard, "session", _session_key(guard))
    token_endpoint = {"uri": guard.token_url, "cluster": cluster_name(guard.token_hop)}
    config = {
        "credentials": {
            "client_id": client_id,
            "cookie_domain": guard.cookie_domain or "",
            "token_secret": from_sds(client_secret.name),
            "hmac_secret": from_sds(session_key.name),
            "cookie_names": {key: guard.cookie_prefix + end for key, (end, _) in _COOKIES.items()},
        },
        "cookie_configs": {field: {"same_site": "LAX"} for _, field in _COOKIES.values()},
        "auth_type": "URL_ENCODED_BODY" if guard.secret_in_body else "BASIC_AUTH",
        "auth_scopes": list(guard.scopes),
        "authorization_endpoint": guard.authorization_url,
        "token_endpoint": token_endpoint | {"timeout": seconds(10)},
        "retry_policy": retries.IF_NOT_TAKEN,
        "end_session_endpoint": guard.end_session_url or "",
        "redirect_uri": f"%REQ(X-FORWARDED-PROTO)%://%REQ(:AUTHORITY)%{literal(guard.redirect_path)}",
        "redirect_path_matcher": {"path": {"exact": guard.redirect_path}},
        "signout_path": {"path": {"exact": guard.logout_path}},
        "forward_bearer_token": guard.forward_access_token,
        "preserve_authorization_header": not guard.forward_access_token,
        "deny_redirect_matcher": header_matchers(_NO_NAVIGATION),
        "use_refresh_token": ON,
        "default_expires_in": seconds(300),
    }
    bearer_header = _BEARER_HEADER if guard.takes_bearer_tokens else None
    no_login = [(bearer_header, Pattern(Compare.PRESENT))] if bearer_header else []
    no_login += [(any_method.PASSED, any_method.IS_PASSED)] if guard.is_alternative else []
    config["pass_through_matcher"] = header_matchers(no_login)
    new_fields = {
        "token_cookie_chunking": {},
        "forward_id_token": guard.id_token_header and {"header": guard.id_token_header},
        "use_access_token_expiry_for_id_token_cookie": True,
    }
    domain = f"; Domain={guard.cookie_domain}" if guard.cookie_domain else ""
    expired = f"=; Path=/; Max-Age=0{domain}"
    filters = [
        *([lua_filter("bearer_token", header=bearer_header)] if bearer_header else []),
        lua_filter("abandoned_logins", prefix=guard.cookie_prefix, expired=expired),
        with_new_fields(OAuth2(config=config), config=new_fields),
        lua_filter("hide_tokens", prefix=guard.cookie_prefix),
    ]
    if header := guard.id_token_header:
        ended = [f"{guard.cookie_prefix}{end}{expired}" for end in ("mac", "refresh")]
        context = {"header": header, "bearer_header": bearer_header or "", "expired_cookies": ended}
        filters.append(lua_filter("require_id_token", passed_header=any_method.PASSED, **context))
    return Parts(filters, [client_secret, session_key])
