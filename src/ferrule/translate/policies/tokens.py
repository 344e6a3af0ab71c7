"""An AuthPolicy's `jwt`."""

from ferrule.incremental import World
from ferrule.model.guards import Credential, Jwt, JwtProvider, RemoteKeys
from ferrule.resources import auth_methods
from ferrule.translate.hops import resolve_url
from ferrule.translate.policies.materials import claim, identity_header, jwks, secret_text, usable
from ferrule.translate.tls.resolver import Consumer


def provider_of(
    issuer: str,
    audiences: tuple[str, ...],
    keys: Credential | RemoteKeys,
    stated: auth_methods.JwtProvider | auth_methods.Oidc,
) -> JwtProvider:
    headers = [
        (claim(each.claim), identity_header(each.header)) for each in stated.claim_to_headers
    ]
    required = [(claim(each.name), each.values) for each in stated.required_claims]
    return JwtProvider(issuer, audiences, keys, tuple(headers), tuple(required))


def _keys(world: World, consumer: Consumer, stated: auth_methods.Jwks) -> Credential | RemoteKeys:
    if stated.url:
        hop = usable(resolve_url(world, consumer, stated.url, stated.tls), "JWKS")
        return RemoteKeys(hop, stated.url)
    if stated.secret_ref:
        return jwks(secret_text(world, consumer.owner, stated.secret_ref, "jwks"))
    return jwks(stated.inline or "")


def jwt_guard(world: World, consumer: Consumer, stated: auth_methods.Jwt) -> Jwt:
    return Jwt(
        tuple(
            provider_of(each.issuer, each.audiences, _keys(world, consumer, each.jwks), each)
            for each in stated.providers
        )
    )
