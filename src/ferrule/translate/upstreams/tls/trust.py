"""The CAs that a `validation` block trusts. An expired CA is reported, and the others used."""

import base64
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.certificates import Revocations, Roots
from ferrule.model.hops import Verification
from ferrule.resources.core import ConfigMap, Secret
from ferrule.resources.references import LocalRef, ObjectRef
from ferrule.resources.status import Problem
from ferrule.resources.tls_policies import CaRef, OverrideValidation, Validation
from ferrule.resources.trust_bundle import ClusterTrustBundle
from ferrule.translate.base import grants
from ferrule.translate.base.clock import date_error, has_passed
from ferrule.translate.base.diagnostics import ProblemError, reported_as, unresolved, unsupported
from ferrule.translate.base.inputs import find, lacks_trust_bundles, system_roots, why_missing
from ferrule.translate.upstreams.tls import pem

OPENSHIFT_SERVICE_CA = "ferrule.dev/openshift-service-ca"


class _Bundle(NamedTuple):
    certificates: tuple[x509.Certificate, ...] = ()
    errors: tuple[str, ...] = ()


def _unexpired(world: World, data: bytes, key: str, where: object) -> _Bundle:
    try:
        members = pem.read_members(data, key)
    except pem.PemError as error:
        return _Bundle(errors=(f"In {where}, {error}.",))
    usable, errors = [], []
    for number, ca in enumerate(members, 1):
        message: str | None = "is damaged"
        if ca:
            message = date_error(world, ca.not_valid_before_utc, ca.not_valid_after_utc)
            # Keep a CA that is not valid yet, because Envoy checks the dates itself.
            if not has_passed(world, ca.not_valid_after_utc):
                usable.append(ca)
        if message:
            errors.append(f"In {where}, CA number {number} {message}.")
    return _Bundle(tuple(usable), tuple(errors))


def _stored(world: World, ref: Ref, key: str) -> bytes:
    source = find(world, ref)
    if isinstance(source, ClusterTrustBundle):
        return source.spec.trust_bundle.encode(errors="replace")
    if not isinstance(source, ConfigMap | Secret):
        raise unresolved("InvalidCACertificateRef", why_missing(world, ref))
    if not (data := source.read(key)):
        raise unresolved("InvalidCACertificateRef", f"{ref} has no {key}, or it is empty.")
    return data


@derived
def _stored_bundle(world: World, place: tuple[Ref, str]) -> _Bundle:
    ref, key = place
    try:
        return _unexpired(world, _stored(world, ref, key), key, ref)
    except ProblemError as error:
        return _Bundle(errors=(error.problem.message,))


def stored_roots(world: World, ref: Ref, field: str) -> tuple[Roots | None, list[Problem]]:
    """The CAs in the ca.crt of a Secret or a ConfigMap. The caller checks the grant."""
    return _merged({field: _stored_bundle(world, (ref, "ca.crt"))}, [])


@reported_as(condition="Accepted", reason="InvalidCRL")
def stored_revocations(world: World, ref: Ref, key: str, leaf_only: bool) -> Revocations:
    """The CRLs in a Secret or a ConfigMap. The caller checks the grant."""
    try:
        crls = pem.read_crls(_stored(world, ref, key), key)
    except pem.PemError as error:
        raise unsupported(f"In {ref}, {error}.") from None
    for crl in crls:
        if message := date_error(world, crl.last_update_utc, crl.next_update_utc):
            raise unsupported(f"In {ref}, a revocation list {message}.")
    return pem.revocations(crls, leaf_only)


@derived
def _system_roots(world: World, _: None) -> Roots | None:
    # Users cannot fix the system's bundle, so its expired CAs are dropped without a report.
    members = pem.readable_certificates(system_roots.get(world, None) or b"")
    return pem.bundle(ca for ca in members if not has_passed(world, ca.not_valid_after_utc))


def _roots(
    world: World, namespace: str, validation: Validation | OverrideValidation, where: str
) -> tuple[Roots | None, list[Problem]]:
    well_known = f"{where}.wellKnownCACertificates"
    if validation.well_known_ca == "System":
        roots = _system_roots(world, None)
        message = "This system has no CA bundle. Install one, or set SSL_CERT_FILE."
        return roots, [] if roots else [Problem("Accepted", "Invalid", message, well_known)]

    problems: list[Problem] = []
    bundles: dict[str, _Bundle] = {}
    if validation.well_known_ca == OPENSHIFT_SERVICE_CA:
        source = ConfigMap.named(namespace, "openshift-service-ca.crt")
        bundles[well_known] = _stored_bundle(world, (source, "service-ca.crt"))
    elif validation.well_known_ca:
        message = f"wellKnownCACertificates must be System or {OPENSHIFT_SERVICE_CA}."
        return None, [Problem("Accepted", "Invalid", message, well_known)]
    if isinstance(validation, OverrideValidation) and validation.ca_certificates:
        inline = validation.ca_certificates.encode(errors="replace")
        bundles[f"{where}.caCertificates"] = _unexpired(world, inline, "the text", "caCertificates")
    stored: tuple[LocalRef | CaRef, ...] = validation.ca_certificate_refs
    for index, ca in enumerate(stored):
        field = f"{where}.caCertificateRefs[{index}]"
        if error := _kind_error(world, ca):
            problems.append(Problem("ResolvedRefs", "InvalidKind", error, field))
        else:
            bundles[field] = _stored_bundle(world, _place_of(Ref(ca.kind, namespace, ca.name)))
    return _merged(bundles, problems)


def _merged(
    bundles: dict[str, _Bundle], problems: list[Problem]
) -> tuple[Roots | None, list[Problem]]:
    stale = [
        Problem("ResolvedRefs", "InvalidCACertificateRef", message, field)
        for field, bundle in bundles.items()
        for message in bundle.errors
    ]
    roots = _joined(tuple(ca for bundle in bundles.values() for ca in bundle.certificates))
    return roots, problems + stale


@lru_cache(maxsize=64)  # thousands of policies may trust one large bundle, and must share it
def _joined(certificates: tuple[x509.Certificate, ...]) -> Roots | None:
    return pem.bundle(certificates)


def client_roots(
    world: World, referrer: Ref, configured: Sequence[ObjectRef], field: str
) -> tuple[Roots | None, list[Problem]]:
    """The CAs of clients, which unlike those of servers may be in another namespace."""
    problems: list[Problem] = []
    bundles: dict[str, _Bundle] = {}
    for index, ca in enumerate(configured):
        ref, key = _place_of(ca.seen_from(referrer.namespace))
        where = f"{field}.caCertificateRefs[{index}]"
        if message := _kind_error(world, ca):
            problems.append(Problem("ResolvedRefs", "InvalidCACertificateKind", message, where))
        elif ref.namespace and (message := grants.missing_grant(world, referrer, ref)):
            problems.append(Problem("ResolvedRefs", "RefNotPermitted", message, where))
        else:
            bundles[where] = _stored_bundle(world, (ref, key))
    return _merged(bundles, problems)


def _place_of(ca: Ref) -> tuple[Ref, str]:
    """The object that a `caCertificateRefs` entry names, and the key that holds its CAs."""
    if ca.kind == "ClusterTrustBundle":
        return ClusterTrustBundle.named("", ca.name), "spec.trustBundle"
    return ca, "ca.crt"


def _kind_error(world: World, ca: LocalRef | CaRef | ObjectRef) -> str | None:
    if (ca.group, ca.kind) == (ClusterTrustBundle.group, "ClusterTrustBundle"):
        if isinstance(ca, ObjectRef) and ca.namespace:
            return "A reference to a ClusterTrustBundle takes no `namespace`."
        if lacks_trust_bundles.get(world, None):
            return "This cluster does not serve the ClusterTrustBundle API."
    elif ca.group or ca.kind not in ("ConfigMap", "Secret"):
        return (
            "A CA must be in a core ConfigMap or Secret, or in a ClusterTrustBundle of "
            f"{ClusterTrustBundle.group}, not in {ca.kind} {ca.name}."
        )
    return None


def _in_base64(pin: str) -> str:
    """A pinned key's digest in base64.

    The digest is at the end, after any prefix. It has 44 characters in base64, and 64 in hex.
    """
    pin = pin.strip()
    digest = base64.b64decode(pin[-44:]) if pin.endswith("=") else bytes.fromhex(pin[-64:])
    return base64.b64encode(digest).decode()


def verification_of(
    world: World, namespace: str, validation: Validation | OverrideValidation, where: str
) -> tuple[Verification | None, list[Problem]]:
    """How to verify the server, or else `None` and at least one problem."""
    hostname = validation.hostname or ""
    if isinstance(validation, OverrideValidation) and validation.pinned_keys:
        pins = tuple(sorted(set(map(_in_base64, validation.pinned_keys))))
        return Verification(hostname, None, (), pins=pins), []
    roots, problems = _roots(world, namespace, validation, where)
    if roots is None:
        return None, problems
    names = validation.subject_alt_names
    dns_names = [name.hostname for name in names if name.hostname] if names else [hostname]
    uris = [name.uri for name in names if name.uri]
    return Verification(hostname, roots, tuple(dns_names), tuple(uris)), problems
