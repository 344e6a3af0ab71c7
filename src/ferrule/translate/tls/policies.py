"""What one TLS policy says, apart from the hops to which it says it."""

from typing import NamedTuple

from ferrule.incremental import World, derived
from ferrule.model.hops import Plaintext, Refused, Security, Tls
from ferrule.ref import Ref
from ferrule.resources.status import Problem
from ferrule.resources.tls_policies import BackendTLSOverride, BackendTLSPolicy
from ferrule.translate.inputs import flaws
from ferrule.translate.tls.claims import TlsPolicy, claims_of, find_policy
from ferrule.translate.tls.identities import find_identity
from ferrule.translate.tls.trust import verification_of


class Verdict(NamedTuple):
    security: Security
    problems: tuple[Problem, ...] = ()


def _broken(policy: Ref, *problems: Problem) -> Verdict:
    causes = " ".join(problem.message for problem in problems)
    return Verdict(Refused(policy, "InvalidBackendTLS", f"{policy} is broken: {causes}"), problems)


def _unenforceable(policy: TlsPolicy) -> Problem | None:
    if isinstance(policy, BackendTLSPolicy) and policy.spec.options:
        message = "Ferrule knows no TLS options. Remove them."
        return Problem("Accepted", "Invalid", message, "spec.options")
    for claim in claims_of(policy):
        if claim.rule and claim.subject.consumer.kind == "Gateway":
            message = "TLS to backends cannot differ by listener. Remove the Gateway's sectionName."
            return Problem("Accepted", "Invalid", message, claim.field)
    return None


@derived
def verdict_of(world: World, ref: Ref) -> Verdict:
    policy = find_policy(world, ref)
    if policy is None:
        return _broken(ref)
    if problem := flaws.get(world, ref) or _unenforceable(policy):
        return _broken(ref, problem)
    if policy.spec.validation is None:
        return Verdict(Plaintext(ref))

    verification, problems = verification_of(world, ref.namespace, policy.spec.validation)
    if verification is None:
        if all(problem.condition != "Accepted" for problem in problems):
            no_ca = "No valid CA is left to trust."
            problems.append(Problem("Accepted", "NoValidCACertificate", no_ca, "spec.validation"))
        return _broken(ref, *problems)

    secret = policy.spec.client_certificate_ref if isinstance(policy, BackendTLSOverride) else None
    identity = find_identity(world, ref, secret, for_server=False) if secret else None
    if isinstance(identity, Refused):
        field = "spec.clientCertificateRef"
        return _broken(
            ref,
            *problems,
            Problem("ResolvedRefs", identity.reason, identity.message, field),
            Problem("Accepted", "Invalid", "The client certificate cannot be used.", field),
        )
    return Verdict(Tls(ref, verification, identity), tuple(problems))
