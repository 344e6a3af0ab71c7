"""What may be shown of certificates."""

from datetime import datetime
from typing import NamedTuple

from cryptography import x509

from ferrule.model.certificates import Identity, Roots

# Past this a bundle is a public one. Its members come and go, and are not the user's to renew.
_MOST_PRIVATE_CAS = 20


class Certificate(NamedTuple):
    subject: str
    expires: datetime | None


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
