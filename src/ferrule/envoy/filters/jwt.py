"""JWT verification. With remote keys it runs in an internal listener, which keeps its caches."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.protobuf.message import Message
from msgspec.structs import replace

from ferrule.envoy.filters import jwks
from ferrule.envoy.filters.internal_authz import MAX_BYTES_ON_A_ROUTE, also_sending, verifier
from ferrule.envoy.filters.newer_api import new_message
from ferrule.envoy.filters.parts import (
    Parts,
    allow_only,
    edit_request,
    lua_filter,
    outage_mapper,
    require_headers,
    shadow_test,
)
from ferrule.envoy.headers import overwrite
from ferrule.envoy.resource import digest
from ferrule.model.guards import ClaimReport, Credential, Jwt, JwtProvider, RemoteKeys, claim_path
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.patterns import Compare, Pattern

_METADATA = "envoy.filters.http.jwt_authn"
_TEN_YEARS = 10 * 365 * 86400
_NO_KEYS = {"mappers": [outage_mapper("jwt_authn_access_denied{Jwks_remote_fetch_is_failed}")]}
# Envoy finds "Bearer " anywhere, so it would pass "bearer FORGED Bearer GOOD" on to the backend.
_ONE_TOKEN = Pattern(Compare.REGEX, "(?i:bearer) +[-_.=A-Za-z0-9]+")
# The scheme is case-insensitive, but Envoy compares it exactly.
_SCHEMES = ("Bearer ", "bearer ", "BEARER ")
# Users choose some of their claims. A line break would add a header to the ext_authz response.
_ONE_LINE = Pattern(Compare.REGEX, r"[^\r\n\x00]*", missing_is_empty=True)
_AUDIENCES, _AUDIENCE_APPROVED = f"{PRIVATE_PREFIX}audiences", f"{PRIVATE_PREFIX}audience-approved"


def parts(guard: Jwt) -> Parts:
    provider, *others = guard.providers
    if others or not (_is_large(provider.keys) and provider.audiences):
        return _verifier(guard)
    any_audience = (replace(provider, audiences=()),)
    common = replace(
        guard, providers=any_audience, decided_by=None, except_paths=(), also_removes=()
    )
    bare = (re.sub("^https?://|/$", "", audience) for audience in provider.audiences)
    words = "".join(f"{audience.encode().hex()}," for audience in bare)
    return also_sending(_shared_verifier(common), _AUDIENCES, f",{words}")


def finding_token(guard: Jwt) -> list[Message]:
    """Leaves the request with one token, so that the backend reads the one that is verified."""
    places = [{"kind": place.kind, "name": place.name} for place in guard.token_places]
    return [lua_filter("find_token", places=places, header=guard.header)] if places else []


def _is_large(keys: Credential | RemoteKeys) -> bool:
    return isinstance(keys, Credential) and len(keys.text) > MAX_BYTES_ON_A_ROUTE


@lru_cache(maxsize=128)
def _shared_verifier(guard: Jwt) -> Parts:
    """One listener for all the policies with a large key set that differ only in `audiences`."""
    comparison = lua_filter(
        "audiences",
        metadata=_METADATA,
        provider=_name(guard.providers[0]),
        allowed_header=_AUDIENCES,
        approval_header=_AUDIENCE_APPROVED,
    )
    approval = require_headers([(_AUDIENCE_APPROVED, Pattern(Compare.PRESENT))])
    return _verifier(guard, comparison, *approval)


def _verifier(guard: Jwt, *more_checks: Message) -> Parts:
    providers = {_name(provider): provider for provider in guard.providers}
    token = [(guard.header, _ONE_TOKEN)] if guard.header == "authorization" else []
    claims = [(name, _ONE_LINE) for name in dict.fromkeys(guard.headers.sets)]
    filters = [_jwt_authn(guard, providers), *more_checks, *require_headers(token + claims)]
    if any(provider.required_claims for provider in guard.providers):
        ids = [_has_claims(name, provider.required_claims) for name, provider in providers.items()]
        filters.append(allow_only({"or_ids": {"ids": ids}}))
    if guard.report:
        filters += _reporting(guard.report, providers)
    sources = (provider.keys for provider in guard.providers)
    remote = [keys for keys in sources if isinstance(keys, RemoteKeys)]
    own = verifier(guard, guard.header, filters, sum(keys.timeout for keys in remote), _NO_KEYS)
    caches = [resource for keys in dict.fromkeys(remote) for resource in jwks.resources(keys)]
    return own._replace(resources=[*own.resources, *caches])


def _name(provider: JwtProvider) -> str:
    """A hash of the content, so that one guard never reads the claims that another has verified."""
    keys = provider.keys
    source = keys.text if isinstance(keys, Credential) else keys.url
    configured = (
        provider.issuer,
        provider.audiences,
        provider.required_claims,
        source,
        *provider.token_from,
    )
    return digest(repr((configured, provider.replaces_login)).encode())


def _jwt_authn(guard: Jwt, providers: dict[str, JwtProvider]) -> Message:
    first, *others = choices = [{"provider_name": name} for name in providers]
    requirement = {"requires_any": {"requirements": choices}} if others else first
    return new_message(
        "envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication",
        providers={name: _provider(guard, name, provider) for name, provider in providers.items()},
        rules=[{"match": {"prefix": ""}, "requires": requirement}],
    )


def _provider(guard: Jwt, name: str, provider: JwtProvider) -> dict[str, Any]:
    # Without `from_headers`, Envoy would also take a token from the query, which ends up in logs.
    # A bearer token keeps its scheme in a login's header, so it can never pass as an ID token.
    prefixes: Iterable[str] = (
        _SCHEMES if guard.header == "authorization" or provider.replaces_login else ("",)
    )
    if provider.token_from:
        prefixes = (f"place{guard.token_places.index(place)}:" for place in provider.token_from)
    return {
        "issuer": provider.issuer,
        "audiences": list(provider.audiences),
        "from_headers": [{"name": guard.header, "value_prefix": text} for text in prefixes],
        "forward": True,
        "clock_skew_seconds": 60 if guard.checks_expiry or provider.replaces_login else _TEN_YEARS,
        "payload_in_metadata": name,
        "normalize_payload_in_metadata": {"space_delimited_claims": ["scope", "scp"]},
        "claim_to_headers": [
            {"header_name": header, "claim_path": [{"key": key} for key in claim_path(claim)]}
            for claim, header in provider.claim_headers
        ],
        **_keys(provider.keys),
    }


def _keys(keys: Credential | RemoteKeys) -> dict[str, Any]:
    if isinstance(keys, Credential):
        # A large set is in an internal listener, where a cache of verified tokens lasts.
        cache: dict[str, Any] = {"jwt_cache_config": {}} if _is_large(keys) else {}
        return {"local_jwks": {"inline_string": keys.text}, **cache}
    return {"remote_jwks": jwks.remote_jwks(keys), "jwt_cache_config": {}}


def _reporting(report: ClaimReport, providers: Iterable[str]) -> list[Message]:
    """Filters that test a token's claims, and put the results in a header for the rules.

    The claims themselves are not passed on. In a header, a list would look like a string, which a
    user could choose to imitate it.
    """
    filters, results = [], ""
    for index, claim in enumerate(report.claims):
        ids = [_has_claims(name, [(claim.name, claim.values)]) for name in providers]
        test, result = shadow_test(f"claim{index}", {"or_ids": {"ids": ids}})
        filters.append(test)
        results += f";{index}={result}"
    return filters + edit_request([{"append": overwrite(report.header, results)}])


def _has_claims(name: str, claims: Iterable[tuple[str, tuple[str, ...]]]) -> dict[str, Any]:
    def holds(path: list[str], value: dict[str, Any]) -> dict[str, Any]:
        keys = [{"key": key} for key in (name, *path)]
        matcher = {"filter": _METADATA, "path": keys, "value": value}
        return {"sourced_metadata": {"metadata_matcher": matcher}}

    def is_one_of(claim: str, values: tuple[str, ...]) -> dict[str, Any]:
        tests: list[dict[str, Any]] = [{"string_match": {"exact": text}} for text in values]
        tests += [{"list_match": {"one_of": test}} for test in tests]
        tests += [{"bool_match": text == "true"} for text in values if text in ("true", "false")]
        return {"or_ids": {"ids": [holds(claim_path(claim), test) for test in tests]}}

    required = [is_one_of(claim, values) for claim, values in claims]
    return {"and_ids": {"ids": required or [holds(["iss"], {"present_match": True})]}}
