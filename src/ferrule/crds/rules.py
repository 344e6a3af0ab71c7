"""Rules that span fields, in CEL, so that the API server refuses what the types would.

The controller checks them all again: a rule missing here is reported in status instead.
"""

from ferrule.resources.tls_policies import (
    CONSUMER_GROUPS,
    BackendTLSOverrideSpec,
    ConsumerRef,
    OverrideValidation,
    SubjectAltName,
)


def _given(field: str) -> str:
    return f"has(self.{field}) && size(self.{field}) > 0"


def _exactly_one(*fields: str) -> tuple[str, str]:
    rule = f"[{', '.join(map(_given, fields))}].exists_one(given, given)"
    return rule, f"give one of {', '.join(fields)}"


def _only_when(tag: str, value: str, field: str) -> tuple[str, str]:
    rule = f"(self.{tag} == '{value}') == has(self.{field})"
    return rule, f"{field} goes with {tag} {value}, which needs it"


RULES: dict[type, list[tuple[str, str]]] = {
    SubjectAltName: [_only_when("type", "Hostname", "hostname"), _only_when("type", "URI", "uri")],
    OverrideValidation: [
        _exactly_one("caCertificateRefs", "caCertificates", "wellKnownCACertificates")
    ],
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
