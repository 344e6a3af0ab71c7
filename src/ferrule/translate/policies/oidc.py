"""Builds the guards for an AuthPolicy's `oidc`, and the routes for its callback and logout.

Translation requests the discovery documents, and `ferrule.discovery` fetches them.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ferrule.core.causes import DISCOVERY_PENDING
from ferrule.core.ref import Ref
from ferrule.incremental import Output, Table, World
from ferrule.model.actions import Closed, Redirect, ReplacePath
from ferrule.model.guards import Credential, Guard, Jwt, Oidc, RemoteKeys, are_alternatives
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.hops import Address, Hop
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Tier
from ferrule.model.routes import Match, Route
from ferrule.resources import auth_methods
from ferrule.resources.policies import is_url
from ferrule.translate.base.diagnostics import unresolved, unsupported, usable
from ferrule.translate.base.guard_validation import secret_text
from ferrule.translate.base.inputs import settings_of
from ferrule.translate.policies.methods import provider_of
from ferrule.translate.upstreams.hops import resolve_url
from ferrule.translate.upstreams.tls.resolver import Consumer


class Provider(Struct, frozen=True):
    """A discovery document."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str | None = None
    end_session_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] | None = None


class DiscoveryRequest(NamedTuple):
    """The key of a provider's document.

    The hop is no part of this key, so a fetched document is kept when the CA changes.
    """

    consumer: Consumer
    issuer: str

    @property
    def url(self) -> str:
        return f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"


class ProviderEndpoint(NamedTuple):
    hop: Hop
    addresses: tuple[Address, ...]  # IP addresses or DNS names
    refuses_local: bool  # in a cluster, a policy must not reach loopback or link-local addresses


discovery_requests: Output[DiscoveryRequest, ProviderEndpoint] = Output("discovery_requests")
# A string is the error of a provider whose document has never been fetched.
providers: Table[DiscoveryRequest, Provider | str] = Table("providers")


# Entra ID's issuer for all tenants has this in place of a tenant's ID.
ANY_TENANT = "{tenantid}"

_ID_TOKEN_HEADER = f"{PRIVATE_PREFIX}id-token"
_PLAIN_PATH = re.compile("(?:/[-A-Za-z0-9_~][-A-Za-z0-9._~]*)+")
_PLAIN_IN_A_QUERY = re.compile("[-A-Za-z0-9._~:/@!$'()*,;=]+")
_HOME = Redirect(
    302, path=ReplacePath("/", prefix_only=False), keeps_query=False, infers_port=False
)


def _discovered(world: World, request: DiscoveryRequest) -> Provider:
    found = providers.get(world, request)
    if found is None and not settings_of(world).runs_proxies:
        # Commands such as `check` fetch nothing, so they get placeholder endpoints.
        unknown = f"{request.issuer.rstrip('/')}/(discovered)"
        return Provider(request.issuer, unknown, unknown, unknown)
    if found is None:
        raise unresolved(DISCOVERY_PENDING, f"{request.url} has not answered yet.")
    if isinstance(found, str):
        raise unresolved("DiscoveryFailed", f"{request.url}: {found}.")
    return found


def _provider(world: World, consumer: Consumer, oidc: auth_methods.Oidc) -> Provider:
    if stated := oidc.endpoints:
        return Provider(
            oidc.issuer, stated.authorization, stated.token, stated.jwks, stated.end_session
        )
    usable(resolve_url(world, consumer, oidc.issuer, oidc.tls), "token endpoint")
    return _discovered(world, DiscoveryRequest(consumer, oidc.issuer))


def _endpoint(oidc: auth_methods.Oidc, name: str, url: str | None) -> str:
    if oidc.endpoints:  # the policy itself chose the scheme, and only `jwks` can be missing
        if not url:
            raise unsupported("`endpoints` needs `jwks`, because the policy verifies tokens.")
        return url
    if not (url and is_url(url)):
        raise unresolved("DiscoveryFailed", f"{oidc.issuer} names no usable {name}.")
    if oidc.issuer.startswith("https:") and not url.startswith("https:"):
        raise unresolved("DiscoveryFailed", f"{oidc.issuer} names a plaintext {name}.")
    return url


def _hop_to(world: World, consumer: Consumer, oidc: auth_methods.Oidc, url: str) -> Hop:
    """An endpoint on another host than the issuer's has the same CAs, but its own hostname."""
    tls, host = oidc.tls, urlsplit(url).hostname
    if tls and tls.validation and host != urlsplit(oidc.issuer).hostname:
        tls = replace(tls, validation=replace(tls.validation, hostname=host, subject_alt_names=()))
    return usable(resolve_url(world, consumer, url, tls), "token endpoint")


def _authorization_url(oidc: auth_methods.Oidc, provider: Provider) -> str:
    url = _endpoint(oidc, "authorization_endpoint", provider.authorization_endpoint)
    if not oidc.authorization_parameters:
        return url
    query = urlencode(sorted(oidc.authorization_parameters.items()), quote_via=quote)
    return f"{url}{'&' if '?' in url else '?'}{query}"


def _sends_secret_in_body(oidc: auth_methods.Oidc, provider: Provider) -> bool:
    if oidc.client_authentication:
        return oidc.client_authentication == "ClientSecretPost"
    offered = provider.token_endpoint_auth_methods_supported or ()
    return "client_secret_post" in offered and "client_secret_basic" not in offered


def _cookie_prefix(policy: Ref, domain: str | None) -> str:
    """The start of the names of a policy's cookies.

    A domain's cookies have other names, or a host's older cookies would shadow them.
    """
    scope = f"{policy.path} {domain}" if domain else policy.path
    name = hashlib.sha256(scope.encode()).hexdigest()[:12]
    return f"ferrule-shared-{name}-" if domain else f"ferrule-{name}-"


def oidc_guards(
    world: World, consumer: Consumer, oidc: auth_methods.Oidc, has_claim_rules: bool
) -> Iterator[Guard]:
    for path in (oidc.redirect_path, oidc.logout_path):
        if not _PLAIN_PATH.fullmatch(path):
            raise unsupported(f"{path} must be a path of letters, digits, dashes and dots.")
    if not _PLAIN_IN_A_QUERY.fullmatch(oidc.client_id):  # Envoy puts it in a URL unescaped
        raise unsupported("`clientID` must need no escaping in a URL.")
    secret = secret_text(world, consumer.owner, oidc.client_secret_ref, "client-secret")
    provider = _provider(world, consumer, oidc)
    token_url = _endpoint(oidc, "token_endpoint", provider.token_endpoint)
    end_session = provider.end_session_endpoint
    reads_claims = oidc.claim_to_headers or oidc.required_claims or has_claim_rules
    verifies_tokens = reads_claims or oidc.bearer_tokens
    yield Oidc(
        oidc.issuer,
        oidc.client_id,
        Credential(secret),
        _authorization_url(oidc, provider),
        token_url,
        _hop_to(world, consumer, oidc, token_url),
        _endpoint(oidc, "end_session_endpoint", end_session) if end_session else None,
        tuple(dict.fromkeys(("openid", *oidc.scopes))),
        oidc.redirect_path,
        oidc.logout_path,
        _cookie_prefix(consumer.owner, oidc.cookie_domain),
        secret_in_body=_sends_secret_in_body(oidc, provider),
        takes_bearer_tokens=oidc.bearer_tokens is not None,
        cookie_domain=oidc.cookie_domain,
        forward_access_token=oidc.forward_access_token,
        id_token_header=_ID_TOKEN_HEADER if verifies_tokens else None,
    )
    if verifies_tokens:
        url = _endpoint(oidc, "jwks_uri", provider.jwks_uri)
        keys = RemoteKeys(_hop_to(world, consumer, oidc, url), url)
        # Each tenant is an issuer of its own. The keys and the audience still bind the token.
        issuer = "" if ANY_TENANT in provider.issuer else provider.issuer
        signers = [provider_of(issuer, (oidc.client_id,), keys, oidc)]
        if bearer := oidc.bearer_tokens:
            signers.append(replace(signers[0], audiences=bearer.audiences, replaces_login=True))
        yield Jwt(tuple(signers), _ID_TOKEN_HEADER, forward_token=False, checks_expiry=False)


def login_routes(routes: Sequence[Route]) -> list[Route]:
    """Routes for the callback and logout paths, which the guarded routes may not match."""
    added: dict[Match, Route] = {}
    for route in routes:
        for position, guard in enumerate(route.guards):
            if isinstance(guard, Oidc) and not isinstance(route.action, Closed):
                guards, matches = _login(route.guards[:position], guard)
                for tier, match, place in matches:
                    if match not in added:
                        precedence = replace(route.precedence, tier=tier, login=place)
                        added[match] = Route(
                            route.origin,
                            route.rule,
                            precedence,
                            match,
                            guards,
                            _HOME,
                            within=route.within,
                        )
    return list(added.values())


@lru_cache(maxsize=128)  # a Gateway's policy gives the same to all its routes
def _login(
    before: tuple[Guard, ...], guard: Oidc
) -> tuple[tuple[Guard, ...], list[tuple[Tier, Match, tuple[str, int]]]]:
    """The guards of a login's routes, and each route's tier, match and `Precedence.login`.

    Policies on one host may share a path, so each also matches on a cookie of its own.
    """
    # A client that another method admits must still be able to finish or end a login.
    before = tuple(other for other in before if not are_alternatives(other, guard))
    matches = []
    for path, cookie in ((guard.redirect_path, "verifier"), (guard.logout_path, "mac")):
        exact, place = Pattern(Compare.EXACT, path), (path, len(before))
        own = Pattern(Compare.CONTAINS, guard.cookie_prefix + cookie)
        matches.append((Tier.LOGIN_WITH_COOKIE, Match(exact, headers=(("cookie", own),)), place))
        matches.append((Tier.LOGIN, Match(exact), place))
    return (*before, replace(guard, except_paths=(), is_alternative=False)), matches


def with_logins_first(routes: list[Route]) -> list[Route]:
    """Moves the login routes that match on a cookie ahead of more specific hostnames' routes.

    Those after a catch-all route stay there, since no browser can have started their login.
    """
    catch_alls = (index for index, route in enumerate(routes) if route.match.takes_everything)
    end = next(catch_alls, len(routes))
    reachable = sorted(
        routes[:end], key=lambda route: route.precedence.tier is not Tier.LOGIN_WITH_COOKIE
    )
    return reachable + routes[end:]
