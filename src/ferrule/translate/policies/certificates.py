"""`AuthPolicy.clientCertificate`. It is checked at the handshake, so it belongs to the listener."""

from collections.abc import Iterator, Sequence
from functools import reduce

from ferrule.causes import Cause
from ferrule.incremental import World, derived
from ferrule.model.actions import Closed
from ferrule.model.certificates import AltName
from ferrule.model.hops import Refused
from ferrule.model.ports import ClientCheck
from ferrule.ref import Ref
from ferrule.resources.auth_methods import ClientCertificate
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.references import ObjectRef
from ferrule.resources.status import Problem
from ferrule.translate.gateway_api.conflicts import family_of
from ferrule.translate.hosting.holders import tls_holder
from ferrule.translate.inputs import table
from ferrule.translate.policies.targets import aimed_lots, aims_at, lot_of
from ferrule.translate.tls.client_checks import Check, both, frontend_check
from ferrule.translate.tls.trust import client_roots, stored_revocations
from ferrule.translate.translation import ListenerId

NEEDS_TLS = Problem("Accepted", "ClientCertificateRequired", "This host is closed to plaintext.")
NO_PLAINTEXT = Closed(NEEDS_TLS.reason, Cause.PLAINTEXT, 403)

_FIELD = "spec.clientCertificate"
_OWNERS = "a Gateway, a ListenerSet, or the Ingress or root HTTPProxy that holds the host's TLS"


def _stated_check(
    world: World, ref: Ref, stated: ClientCertificate
) -> tuple[ClientCheck | None, list[Problem]]:
    cas = [
        ObjectRef(group=ca.group, kind=ca.kind, name=ca.name) for ca in stated.ca_certificate_refs
    ]
    roots, problems = client_roots(world, ref, cas, _FIELD)
    if roots is None:
        message = "No valid CA is left to check clients."
        return None, [*problems, Problem("Accepted", "NoValidCACertificate", message, _FIELD)]
    revocations = None
    if crl := stated.crl_ref:
        revocations = stored_revocations(world, Ref(crl.kind, ref.namespace, crl.name), "ca.crl")
    if isinstance(revocations, str):
        return None, [*problems, Problem("Accepted", "InvalidCRL", revocations, f"{_FIELD}.crlRef")]
    names = tuple(
        AltName("DNS", each.hostname) if each.hostname else AltName("URI", each.uri or "")
        for each in stated.subject_alt_names
    )
    check = ClientCheck(
        ref.path,
        ref,
        roots,
        optional=stated.optional,
        per_host=True,
        names=names,
        revocations=revocations,
        forwarded=("cert", "dns", "subject", "uri") if stated.forward else (),
    )
    return check, problems


@derived
def _check_of(world: World, ref: Ref) -> tuple[Check, list[Problem]]:
    policy = table(AuthPolicy).get(world, ref)
    if policy is None or policy.spec.client_certificate is None:
        return None, []
    check, problems = _stated_check(world, ref, policy.spec.client_certificate)
    causes = " ".join(each.message for each in problems)
    return check or Refused(
        ref, "InvalidClientCheck", f"{ref} is broken: {causes}", Cause.AUTH
    ), problems


def _scopes(world: World, listener: ListenerId) -> Iterator[tuple[Ref, str]]:
    """Whatever owns the listener's TLS, the most specific first."""
    if listener.name:
        yield listener.parent, listener.name
    elif holder := tls_holder(world, listener.hostname):
        yield holder.owner, ""
    yield listener.parent, ""
    yield listener.entrance.gateway, ""


def _policies_of(world: World, listener: ListenerId) -> list[Ref]:
    """The mandatory ones, and the most specific of the others."""
    aims = [
        aim
        for owner, section in _scopes(world, listener)
        if aimed_lots.get(world, lot_of(owner))
        for aim in sorted(aims_at.get(world, owner))
        if aim.section == section and aim.policy.kind == "AuthPolicy"
    ]
    winner = [aim for aim in aims if not aim.mandatory][:1]
    return list(dict.fromkeys(aim.policy for aim in aims if aim.mandatory or aim in winner))


def listener_check(world: World, listener: ListenerId) -> Check:
    """What `tls.frontend` and policies together ask of the clients of an HTTPS listener."""
    stated = (_check_of(world, each)[0] for each in _policies_of(world, listener))
    return reduce(both, stated, frontend_check(world, listener.entrance)[0])


@derived
def _refusal(world: World, key: tuple[ListenerId, Ref]) -> Problem | None:
    listener, policy = key
    if family_of(world, listener.entrance) != "TLS":
        return NEEDS_TLS
    if policy not in _policies_of(world, listener):
        message = (
            f"{policy} asks for client certificates, but does not decide the TLS of "
            f"{listener.hostname}. It must target {_OWNERS}."
        )
        return Problem("ResolvedRefs", "InvalidClientCheck", message, cause=Cause.AUTH)
    check = listener_check(world, listener)
    if isinstance(check, Refused):
        return Problem("ResolvedRefs", check.reason, check.message, cause=check.cause)
    return None


def certificate_refusal(world: World, listener: ListenerId, policy: Ref) -> Problem | None:
    """Why the routes under a policy with `clientCertificate` must be closed on a listener."""
    return _refusal(world, (listener, policy))


def certificate_problems(world: World, policy: Ref) -> Sequence[Problem]:
    check, problems = _check_of(world, policy)
    targets = table(AuthPolicy).require(world, policy).spec.target_refs if check else ()
    message = f"`clientCertificate` is valid only on {_OWNERS}."
    return problems + [
        Problem("Accepted", "Invalid", message, f"spec.targetRefs[{index}]")
        for index, each in enumerate(targets)
        if each.kind.endswith("Route") or (each.section_name and not each.has_listeners)
    ]
