"""AuthPolicy: who may use a route."""

import difflib
from collections.abc import Hashable, Iterator, Set
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field

from ferrule.resources.auth_methods import (
    AddressFilter,
    ApiKey,
    Basic,
    ClientCertificate,
    External,
    Jwt,
    JwtProvider,
    Oidc,
)
from ferrule.resources.auth_rules import AccessRule, PathMatch
from ferrule.resources.base import (
    FERRULE_GROUP,
    FailClosedResource,
    Metadata,
    at_field,
    field_value,
    require,
)
from ferrule.resources.policies import GuardTarget, GuardTargets
from ferrule.resources.references import per_target, targets_in
from ferrule.resources.rules import Rule, RuledSpec, cel_any

# By their names in a manifest, in the order in which they run.
AUTH_METHODS = ("clientCertificate", "addresses", "basic", "apiKey", "oidc", "jwt", "external")


class AuthPolicySpec(RuledSpec, frozen=True):
    """The most specific policy replaces the others. By default, all its methods must pass."""

    target_refs: GuardTargets = ()
    """May be left out if a rule names the policy in an ExtensionRef filter."""
    mandatory: bool = False
    """For a Gateway or a ListenerSet: runs before any route's policy, which cannot replace or
    disable it."""
    disabled: bool = False
    """Opts out of a less specific policy."""
    satisfy: Literal["All", "Any"] = "All"
    """Whether a request must pass all of the methods, or any one of them."""
    except_paths: Annotated[tuple[PathMatch, ...], Meta(max_length=32)] = ()
    """The paths that need no auth."""
    external: External | None = None
    jwt: Jwt | None = None
    oidc: Oidc | None = None
    basic: Basic | None = None
    api_key: ApiKey | None = None
    client_certificate: ClientCertificate | None = None
    addresses: AddressFilter | None = None
    access_rules: Annotated[tuple[AccessRule, ...], Meta(max_length=32)] = field(
        default=(), name="rules"
    )

    rules = (
        Rule(
            f"give either `disabled`, or one or more of {', '.join(AUTH_METHODS)}, rules",
            lambda spec: spec.disabled != bool(spec.methods or spec.access_rules),
            f"self.disabled != {cel_any(*AUTH_METHODS, 'rules')}",
        ),
    )

    def __post_init__(self) -> None:
        """A placeholder has no method, so `AuthPolicy.validate` checks the rules instead."""

    @property
    def methods(self) -> list[str]:
        return [name for name in AUTH_METHODS if field_value(self, name)]

    @property
    def has_alternatives(self) -> bool:
        return self.satisfy == "Any" and len(self.methods) > 1

    @property
    def claim_readers(self) -> list[JwtProvider | Oidc]:
        return [*(self.jwt.providers if self.jwt else ()), *([self.oidc] if self.oidc else ())]

    @property
    def identity_headers(self) -> list[str]:
        """The headers that the policy's methods set for the backend."""
        named = (
            self.basic.user_header if self.basic else None,
            self.api_key.client_header if self.api_key else None,
            *(self.external.headers_to_backend if self.external else ()),
            *(copy.header for reader in self.claim_readers for copy in reader.claim_to_headers),
        )
        return [*filter(None, named)]


class AuthPolicy(FailClosedResource, frozen=True):
    """Says who may use a Gateway, a listener, a route or a rule."""

    group = FERRULE_GROUP
    versions = ("v1alpha1",)

    spec: AuthPolicySpec

    def validate(self) -> None:
        spec = self.spec
        with at_field("spec"):
            if spec.disabled:
                extras = spec.methods or spec.access_rules or spec.mandatory or spec.except_paths
                require(not extras, "`disabled` permits nothing but `targetRefs`")
            spec.check_rules()
        with at_field("spec.mandatory"):
            on_listeners = {target.has_listeners for target in spec.target_refs} == {True}
            require(on_listeners or not spec.mandatory, "only for a Gateway or a ListenerSet")
        with at_field("spec.exceptPaths"):
            require(
                not (spec.except_paths and spec.client_certificate),
                "a client certificate is asked for before any path is known",
            )

    @classmethod
    def closed(cls, metadata: Metadata, spec: dict[str, Any]) -> Self:
        """The placeholder has no method. It stays mandatory even if that field is misspelled."""
        spellings = difflib.get_close_matches("mandatory", spec, cutoff=0.7)
        mandatory = any(spec[key] not in (None, False) for key in spellings)
        # A check with no CAs refuses all the host's TLS connections, even for routes with their own
        # policy.
        deny_all = ClientCertificate(()) if "clientCertificate" in spec else None
        targets = targets_in(spec, GuardTarget)
        return cls(metadata, AuthPolicySpec(targets, mandatory, client_certificate=deny_all))

    def _settings(self) -> Iterator[Hashable]:
        """Yields each setting whose removal would let more requests through."""
        spec = self.spec
        yield from spec.methods + ["mandatory"] * spec.mandatory
        yield from spec.access_rules  # any edit of a rule may loosen it
        if spec.addresses:
            yield from spec.addresses.deny + ("allow",) * bool(spec.addresses.allow)
        yield from (("header", name) for name in spec.identity_headers)
        if certificate := spec.client_certificate:
            yield from (certificate.crl_ref, bool(certificate.subject_alt_names))
        for provider in spec.jwt.providers if spec.jwt else ():
            if not provider.takes_any_audience:
                yield provider.issuer, "audiences"
        yield from (claim for reader in spec.claim_readers for claim in reader.required_claims)

    def protections(self) -> Set[Hashable]:
        return per_target(self.spec.target_refs, filter(None, self._settings()))

    def waivers(self) -> Set[Hashable]:
        spec = self.spec
        fails_open = bool(spec.external and spec.external.fail_open)
        waived = (*spec.except_paths, *["disabled"] * spec.disabled, *["failOpen"] * fails_open)
        if spec.client_certificate and spec.client_certificate.optional:
            waived += ("optional",)
        if spec.has_alternatives:
            waived += tuple(f"only {method}" for method in spec.methods)
        allowed = spec.addresses.allow if spec.addresses else ()  # a truncated /16 reads as /1
        return per_target(spec.target_refs, (*waived, *allowed))
