"""Rules that span fields, in CEL, so that the API server refuses what the types would.

The controller checks them all again: a rule missing here is reported in status instead.
"""

from ferrule.resources.auth_methods import Addresses, External, Jwks
from ferrule.resources.auth_policy import AUTH_METHODS, AuthPolicySpec
from ferrule.resources.rate_limit_policy import Per
from ferrule.resources.tls_policies import (
    CONSUMER_GROUPS,
    BackendTLSOverrideSpec,
    ConsumerRef,
    OverrideValidation,
    SubjectAltName,
)

# What it means for a field to be given, by its type.
_OBJECT = "has(self.{0})"
_SIZED = "has(self.{0}) && size(self.{0}) > 0"
_SWITCH = "self.{0}"


def _given(fields: dict[str, str]) -> str:
    return f"[{', '.join(test.format(field) for field, test in fields.items())}]"


def _exactly_one(**fields: str) -> tuple[str, str]:
    return f"{_given(fields)}.exists_one(given, given)", f"give one of {', '.join(fields)}"


def _any(**fields: str) -> str:
    return f"{_given(fields)}.exists(given, given)"


def _only_when(tag: str, value: str, field: str) -> tuple[str, str]:
    rule = f"(self.{tag} == '{value}') == has(self.{field})"
    return rule, f"{field} goes with {tag} {value}, which needs it"


RULES: dict[type, list[tuple[str, str]]] = {
    SubjectAltName: [_only_when("type", "Hostname", "hostname"), _only_when("type", "URI", "uri")],
    OverrideValidation: [
        _exactly_one(
            caCertificateRefs=_SIZED, caCertificates=_SIZED, wellKnownCACertificates=_SIZED
        )
    ],
    External: [_exactly_one(backendRef=_OBJECT, url=_SIZED)],
    Jwks: [_exactly_one(inline=_SIZED, url=_SIZED, secretRef=_OBJECT)],
    Addresses: [(_any(allow=_SIZED, deny=_SIZED), "give allow or deny")],
    AuthPolicySpec: [
        (
            f"self.disabled != {_any(**dict.fromkeys(AUTH_METHODS, _OBJECT))}",
            f"give either disabled, or one or more of {', '.join(AUTH_METHODS)}",
        )
    ],
    Per: [_exactly_one(clientAddress=_SWITCH, header=_SIZED, jwtClaim=_SIZED)],
    ConsumerRef: [
        (f"self.kind in {list(CONSUMER_GROUPS)}", f"kind is one of {', '.join(CONSUMER_GROUPS)}"),
        (
            f"!has(self.group) || self.group == {CONSUMER_GROUPS}[self.kind]",
            "group must be the kind's own",
        ),
    ],
    BackendTLSOverrideSpec: [
        _only_when("mode", "TLS", "validation"),
        (
            "self.mode == 'TLS' || !has(self.clientCertificateRef)",
            "mode None permits nothing but targetRefs",
        ),
    ],
}
