"""What may be shown of certificates, and when those in use expire."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from cryptography import x509

from ferrule.incremental import World
from ferrule.model.certificates import Identity, Roots
from ferrule.model.hops import Tls
from ferrule.model.ports import ClientCheck
from ferrule.ref import Ref
from ferrule.translate.proxies import listeners_on, ports
from ferrule.translate.routing import hop_users

# Past this a bundle is a public one. Its members come and go, and are not the user's to renew.
_MOST_PRIVATE_CAS = 20

Purpose = Literal["listener", "client CA", "server CA", "client certificate"]


class Certificate(NamedTuple):
    subject: str
    expires: datetime | None


class InUse(NamedTuple):
    purpose: Purpose
    holder: Ref  # the Secret, or else the object that names it
    material: Roots | Identity


def subject_of(certificate: x509.Certificate) -> str:
    """Its host names, or else its distinguished name."""
    try:
        for extension in certificate.extensions:
            names = extension.value
            if isinstance(names, x509.SubjectAlternativeName):
                return ", ".join(str(each.value) for each in names)
        return certificate.subject.rfc4514_string()
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return "an unreadable name"


def is_public(roots: Roots) -> bool:
    return roots.pem.count(b"-----BEGIN") > _MOST_PRIVATE_CAS


def certificates_of(material: Roots | Identity) -> list[Certificate]:
    """Each CA of a bundle. A chain is one certificate, which lasts as long as all its links."""
    if isinstance(material, Identity):
        chain = x509.load_pem_x509_certificates(material.chain)
        return [Certificate(subject_of(chain[0]), min(each.not_valid_after_utc for each in chain))]
    if is_public(material):
        return [Certificate(f"{material.pem.count(b'-----BEGIN')} public CAs", None)]
    bundle = x509.load_pem_x509_certificates(material.pem)
    return [Certificate(subject_of(each), each.not_valid_after_utc) for each in bundle]


def _in_use(world: World) -> Iterator[InUse]:
    for entrance, (port,) in ports.items(world):
        own = (each.termination for each in listeners_on(world, entrance).values())
        for termination in filter(None, [port.fallback, *own]):
            yield from (InUse("listener", *each) for each in termination.certificates)
            if isinstance(check := termination.client_check, ClientCheck):
                yield InUse("client CA", check.holder, check.roots)
    for (_, hop), _users in hop_users.items(world):
        if isinstance(tls := hop.security, Tls):
            yield InUse("server CA", tls.decided_by, tls.verification.roots)
            if tls.identity:
                yield InUse("client certificate", tls.decided_by, tls.identity)


def expiries(world: World) -> list[tuple[datetime, str, Purpose, list[Ref]]]:
    """Each certificate in use, with its subject, its purpose and its holders. The soonest first."""
    holders: dict[tuple[Purpose, Roots | Identity], set[Ref]] = {}
    for purpose, holder, material in _in_use(world):
        holders.setdefault((purpose, material), set()).add(holder)
    found: dict[tuple[datetime, str, Purpose], set[Ref]] = {}
    for (purpose, material), refs in holders.items():
        for subject, expires in certificates_of(material):
            if expires:
                found.setdefault((expires, subject, purpose), set()).update(refs)
    return [(*key, sorted(found[key])) for key in sorted(found)]
