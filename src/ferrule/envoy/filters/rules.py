"""An AuthPolicy's rules, as one RBAC filter that runs after the policy's methods.

A method may run in an internal listener, from which only headers come back. So each method reports
what it has verified in a private header, which no client can send.
"""

from collections.abc import Sequence
from typing import Any, assert_never

from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC
from envoy.extensions.rbac.principals.mtls_authenticated.v3 import mtls_authenticated_pb2
from google.protobuf.message import Message
from msgspec.structs import replace

from ferrule.envoy.filters.credentials import address_principal
from ferrule.envoy.filters.parts import (
    Parts,
    edit_request,
    header_principal,
    removals,
    request_header,
)
from ferrule.envoy.headers import overwrite
from ferrule.envoy.resource import extension
from ferrule.envoy.tls import name_matcher
from ferrule.model import guards as model
from ferrule.model.guards import AccessRule, Guard, HasClaim, Requirement, Rules
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.rule_paths import in_any_reading

_USER = f"{PRIVATE_PREFIX}user"
_API_CLIENT = f"{PRIVATE_PREFIX}api-client"
# A policy may verify two tokens: a login's ID token, and one that the client sends.
_ID_TOKEN_CLAIMS = f"{PRIVATE_PREFIX}id-token-claims"
_TOKEN_CLAIMS = f"{PRIVATE_PREFIX}token-claims"


def rules_after(method: Guard, guards: Sequence[Guard]) -> Rules | None:
    """The rules of the method's own policy."""
    own = (guard for guard in guards if guard.decided_by == method.decided_by)
    return next((guard for guard in own if isinstance(guard, Rules)), None)


def reporting(method: Guard, guards: Sequence[Guard]) -> tuple[Guard, list[Message]]:
    """Makes a method report the client's identity to the rules, with the filters that follow it."""
    rules = rules_after(method, guards)
    match method:
        case model.BasicAuth() if rules:
            return replace(method, user_header=_USER), _copy(_USER, method.user_header)
        case model.ApiKey() if rules:
            copy = _copy(_API_CLIENT, method.client_header)
            return replace(method, client_header=_API_CLIENT), copy
        case model.Jwt() if rules and rules.claims:
            header = _TOKEN_CLAIMS if method.checks_expiry else _ID_TOKEN_CLAIMS
            return replace(method, report=model.ClaimReport(header, rules.claims)), []
    return method, []


def _copy(source: str, target: str | None) -> list[Message]:
    return edit_request([{"append": overwrite(target, request_header(source))}] if target else [])


def parts(guard: Rules) -> Parts:
    """An RBAC filter that denies what the rules forbid.

    The access log shows the name of the RBAC policy that refused a request.
    """
    policies = {
        f"rules[{index}]": {"permissions": [{"any": True}], "principals": [principal]}
        for index, principal in enumerate(violations(guard))
    }
    reports = removals((_USER, _API_CLIENT, _ID_TOKEN_CLAIMS, _TOKEN_CLAIMS))
    return Parts([RBAC(rules={"action": "DENY", "policies": policies}), *edit_request(reports)])


def violations(guard: Rules) -> list[dict[str, Any]]:
    """For each rule, an RBAC principal for the requests that match it and do not meet it."""
    claims = {claim: index for index, claim in enumerate(guard.claims)}
    return [_violation(rule, claims) for rule in guard.access_rules]


def _violation(rule: AccessRule, claims: dict[HasClaim, int]) -> dict[str, Any]:
    methods = [Pattern(Compare.EXACT, method) for method in rule.methods]
    tests = {":method": methods, ":path": [*map(in_any_reading, rule.paths)]}
    matches = [_header_in(name, patterns) for name, patterns in tests.items() if patterns]
    needs = [_principal(requirement, claims) for requirement in rule.requirements]
    is_met = {"and_ids" if rule.needs_all else "or_ids": {"ids": needs}}
    return {"and_ids": {"ids": [*matches, {"not_id": is_met}]}}


def _header_in(name: str, patterns: Sequence[Pattern]) -> dict[str, Any]:
    return {"or_ids": {"ids": [header_principal(name, pattern) for pattern in patterns]}}


def _principal(requirement: Requirement, claims: dict[HasClaim, int]) -> dict[str, Any]:
    match requirement:
        case model.HasClaim():
            is_held = Pattern(Compare.CONTAINS, f";{claims[requirement]}=allowed")
            reports = (_TOKEN_CLAIMS, _ID_TOKEN_CLAIMS)
            return {"or_ids": {"ids": [header_principal(name, is_held) for name in reports]}}
        case model.IsUser(values=names):
            return _header_in(_USER, [Pattern(Compare.EXACT, name) for name in names])
        case model.IsApiClient(values=names):
            return _header_in(_API_CLIENT, [Pattern(Compare.EXACT, name) for name in names])
        case model.HasAltName(values=alt_names):
            ids = [certificate_principal(san_matcher=name_matcher(name)) for name in alt_names]
            return {"or_ids": {"ids": ids}}
        case model.IpFilter():
            return address_principal(requirement)
        case _:
            assert_never(requirement)


def certificate_principal(**config: Any) -> dict[str, Any]:
    """An RBAC principal for a client whose certificate the handshake trusted.

    Envoy's `authenticated` would also match an untrusted one.
    """
    name = "envoy.rbac.principals.mtls_authenticated"
    return {"custom": extension(name, mtls_authenticated_pb2.Config(**config))}


ANY_CERTIFICATE = certificate_principal(any_validated_client_certificate=True)
