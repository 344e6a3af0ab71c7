"""Indexes the hops that each TLS policy targets, and resolves its TLS once for all of them."""

from collections.abc import Iterator
from typing import NamedTuple

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.hops import UNVERIFIED, Plaintext, Refused, Security, Tls
from ferrule.resources.base import GATEWAY_GROUP, Age
from ferrule.resources.core import Namespace, Service
from ferrule.resources.references import SecretRef
from ferrule.resources.status import Problem
from ferrule.resources.tls_policies import (
    CONSUMER_GROUPS,
    BackendTLSOverride,
    BackendTLSPolicy,
    OverrideValidation,
    Validation,
)
from ferrule.resources.x_backend import XBackend
from ferrule.translate.base.inputs import decode_errors, find, table
from ferrule.translate.upstreams.tls.key_pairs import date_problems, find_identity
from ferrule.translate.upstreams.tls.trust import verification_of

TlsPolicy = BackendTLSPolicy | BackendTLSOverride


class Subject(NamedTuple):
    """The hops from a consumer (an object, or all of a Namespace) to a Service."""

    consumer: Ref
    service: Ref | None  # `None`: to every backend


class TlsTarget(NamedTuple):
    """One entry of a policy's `targetRefs`."""

    subject: Subject
    rule: str | None  # if set, only this rule of the consumer
    port_name: str | None
    age: Age
    policy: Ref
    field: str

    @property
    def rank(self) -> tuple[bool, bool, Age, Ref, str]:
        """Orders the targets that cover a hop for the same consumer. The lowest wins."""
        return self.rule is None, self.port_name is None, self.age, self.policy, self.field


def find_policy(world: World, ref: Ref) -> TlsPolicy | None:
    policy = find(world, ref)
    return policy if isinstance(policy, TlsPolicy) else None


def tls_targets_of(policy: TlsPolicy) -> Iterator[TlsTarget]:
    """Skips a BackendTLSPolicy's targets of a kind that Ferrule does not support."""
    ref = policy.ref
    home = Namespace.named("", ref.namespace)

    def entry(index: int, subject: Subject, rule: str | None, port_name: str | None) -> TlsTarget:
        return TlsTarget(subject, rule, port_name, policy.age, ref, f"spec.targetRefs[{index}]")

    if isinstance(policy, BackendTLSOverride):
        for index, override in enumerate(policy.spec.target_refs):
            service = Service.named(override.namespace or ref.namespace, override.name)
            caller = override.from_
            consumer = Ref(caller.kind, ref.namespace, caller.name) if caller else home
            rule = caller.section_name if caller else None
            yield entry(index, Subject(consumer, service), rule, override.section_name)
        return
    for index, target in enumerate(policy.spec.target_refs):
        named = Ref(target.kind, ref.namespace, target.name)
        if target.kind == "Service" and target.group in ("", "core"):
            yield entry(index, Subject(home, named), None, target.section_name)
        elif CONSUMER_GROUPS.get(target.kind) == target.group == GATEWAY_GROUP:
            yield entry(index, Subject(named, None), target.section_name, None)


tls_targets: Index[Subject, TlsTarget] = Index("tls_targets")
# For each Service, the kinds of consumer that have a TLS policy for it. Hops look up only those.
consumer_kinds: Index[Ref, str] = Index("consumer_kinds")
# By consumer: the targets that cover all its backends. A route looks up its own key at no cost.
all_backend_targets: Index[Ref, TlsTarget] = Index("all_backend_targets")


@for_each(
    table(BackendTLSPolicy),
    table(BackendTLSOverride),
    writes=[all_backend_targets, consumer_kinds, tls_targets],
)
def _index_targets(world: World, ref: Ref) -> Iterator[Entry]:
    if policy := find_policy(world, ref):
        for target in tls_targets_of(policy):
            yield tls_targets.entry(target.subject, target)
            if target.subject.service:
                yield consumer_kinds.entry(target.subject.service, target.subject.consumer.kind)
            else:
                yield all_backend_targets.entry(target.subject.consumer, target)


class ResolvedTls(NamedTuple):
    security: Security
    problems: tuple[Problem, ...] = ()


def _broken(policy: Ref, *problems: Problem) -> ResolvedTls:
    causes = " ".join(problem.message for problem in problems)
    return ResolvedTls(
        Refused(policy, "InvalidBackendTLS", f"{policy} is broken: {causes}", Cause.TLS), problems
    )


def _unenforceable(policy: TlsPolicy) -> Problem | None:
    if isinstance(policy, BackendTLSPolicy) and policy.spec.options:
        message = "Ferrule knows no TLS options. Remove them."
        return Problem("Accepted", "Invalid", message, "spec.options")
    for target in tls_targets_of(policy):
        if target.rule and target.subject.consumer.kind in ("Gateway", "ListenerSet"):
            message = "TLS to backends cannot differ by listener. Remove `sectionName`."
            return Problem("Accepted", "Invalid", message, target.field)
    return None


def resolve_tls(
    world: World,
    owner: Ref,
    validation: Validation | OverrideValidation | None,
    secret: SecretRef | None,
    field: str = "spec",
) -> ResolvedTls:
    """The TLS that `owner` configures under `field`. References are relative to its namespace.

    With no `validation`, the server is not verified.
    """
    where = f"{field}.validation"
    verification, problems = (
        verification_of(world, owner.namespace, validation, where)
        if validation
        else (UNVERIFIED, [])
    )
    if verification is None:
        if all(problem.condition != "Accepted" for problem in problems):
            no_ca = "No valid CA is left to trust."
            problems.append(Problem("Accepted", "NoValidCACertificate", no_ca, where))
        return _broken(owner, *problems)

    identity = find_identity(world, owner, secret, for_server=False) if secret else None
    where = f"{field}.clientCertificateRef"
    if isinstance(identity, Refused):
        return _broken(
            owner,
            *problems,
            Problem("ResolvedRefs", identity.reason, identity.message, where),
            Problem("Accepted", "Invalid", "The client certificate cannot be used.", where),
        )
    if secret:
        problems += date_problems(world, secret.seen_from(owner.namespace), where, for_server=False)
    return ResolvedTls(Tls(owner, verification, identity), tuple(problems))


@derived
def tls_of_policy(world: World, ref: Ref) -> ResolvedTls:
    policy = find_policy(world, ref)
    if policy is None:
        return _broken(ref)
    if problem := decode_errors.get(world, ref) or _unenforceable(policy):
        return _broken(ref, problem)
    if isinstance(policy, BackendTLSPolicy):
        return resolve_tls(world, ref, policy.spec.validation, None)
    if policy.spec.mode == "None":
        return ResolvedTls(Plaintext(ref))
    return resolve_tls(world, ref, policy.spec.validation, policy.spec.client_certificate_ref)


@derived
def tls_of_x_backend(world: World, ref: Ref) -> ResolvedTls:
    backend = table(XBackend).get(world, ref)
    tls = backend.spec.tls if backend else None
    if backend is None or tls is None or tls.mode == "None":
        return ResolvedTls(Plaintext(ref))
    validation = tls.validation or Validation(backend.spec.hostname, well_known_ca="System")
    return resolve_tls(world, ref, validation, tls.client_certificate_ref, "spec.tls")
