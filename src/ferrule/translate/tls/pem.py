"""Checks PEM as Envoy would, so that one tenant's bad key never reaches a shared proxy."""

import contextlib
import hashlib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.utils import CryptographyDeprecationWarning

from ferrule.model.certificates import Identity, Revocations, Roots

_PEM = serialization.Encoding.PEM
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_CRL = re.compile(rb"-----BEGIN X509 CRL-----[^-]*-----END X509 CRL-----")


class PemError(Exception):
    """Reads as a predicate: "tls.crt holds no certificate"."""


def _fingerprint(pem: bytes) -> str:
    return hashlib.sha256(pem).hexdigest()[:32]


def read_certificates(pem: bytes, key: str) -> list[x509.Certificate]:
    try:
        # Several public roots have the serial number 0, which Envoy accepts.
        with warnings.catch_warnings(action="ignore", category=CryptographyDeprecationWarning):
            return x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion):
        raise PemError(f"{key} is not a list of PEM certificates") from None


def readable_certificates(pem: bytes) -> Iterator[x509.Certificate]:
    """One that cannot be read does not spoil the rest."""
    for block in _CERTIFICATE.findall(pem):
        with contextlib.suppress(PemError):
            yield from read_certificates(block, "it")


def bundle(certificates: Iterable[x509.Certificate]) -> Roots | None:
    """Equal sets give equal roots, whatever their order and wrapping."""
    pem = b"".join(sorted({each.public_bytes(_PEM) for each in certificates}))
    return Roots(pem, _fingerprint(pem)) if pem else None


def within(inner: Roots, outer: Roots) -> list[x509.Certificate]:
    """The inner CAs whose every certificate the outer ones would trust too."""
    issuers = [*readable_certificates(outer.pem)]
    return [
        each
        for each in readable_certificates(inner.pem)
        if each in issuers or any(_delegates(issuer, each) for issuer in issuers)
    ]


def _delegates(issuer: x509.Certificate, ca: x509.Certificate) -> bool:
    """Trusting `ca` directly would lose any constraint on `issuer`, so there must be none."""
    try:
        ca.verify_directly_issued_by(issuer)
        extensions = {type(each.value): each.value for each in issuer.extensions}
    except (
        ValueError,
        TypeError,
        InvalidSignature,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ):
        return False
    basic = extensions.get(x509.BasicConstraints)
    return (
        bool(basic and basic.ca and basic.path_length != 0)
        and x509.NameConstraints not in extensions
    )


def read_crls(pem: bytes, key: str) -> list[x509.CertificateRevocationList]:
    try:
        crls = [x509.load_pem_x509_crl(block) for block in _CRL.findall(pem)]
    except (ValueError, x509.InvalidVersion):
        crls = []
    if not crls or len(crls) != pem.count(b"BEGIN X509 CRL"):
        raise PemError(f"{key} is not a list of PEM revocation lists")
    return crls


def revocations(crls: Sequence[x509.CertificateRevocationList], leaf_only: bool) -> Revocations:
    pem = b"".join(sorted({each.public_bytes(_PEM) for each in crls}))
    revoked = sorted({entry.serial_number for each in crls for entry in each})
    return Revocations(pem, _fingerprint(repr(revoked).encode()), leaf_only)


def read_identity(chain_pem: bytes, key_pem: bytes, for_server: bool) -> Identity:
    chain = read_certificates(chain_pem, "tls.crt")
    try:
        # The full test for primes costs 50 ms a key; `_require_usable` checks the arithmetic.
        key = serialization.load_pem_private_key(key_pem, None, unsafe_skip_rsa_key_validation=True)
        matches = key.public_key() == chain[0].public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise PemError("tls.key is not an unencrypted PEM private key") from None
    if not matches:
        raise PemError("tls.key does not belong to the first certificate of tls.crt")
    _require_usable(key)
    if fault := _certificate_fault(chain[0], for_server):
        raise PemError(f"the certificate {fault}")
    normal_chain = b"".join(each.public_bytes(_PEM) for each in chain)
    normal_key = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Identity(normal_chain, normal_key, _fingerprint(normal_chain))


def _certificate_fault(certificate: x509.Certificate, for_server: bool) -> str | None:
    try:
        extensions = {type(each.value): each.value for each in certificate.extensions}
        common_names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return "has a malformed name or extension"
    usage = extensions.get(x509.KeyUsage)
    is_ecdsa = isinstance(certificate.public_key(), ec.EllipticCurvePublicKey)
    if is_ecdsa and usage and not usage.digital_signature:
        return "lacks the key usage digitalSignature"
    if for_server and not (common_names or x509.SubjectAlternativeName in extensions):
        return "names no host"
    if for_server and x509.TLSFeature in extensions:
        return "demands OCSP stapling, which Ferrule does not do"
    return None


def _require_usable(key: PrivateKeyTypes) -> None:
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        if not _is_consistent(key.private_numbers()):
            raise PemError("tls.key is damaged")
    elif not (isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, _CURVES)):
        raise PemError("tls.key must be RSA of 2048 bits or more, or ECDSA on P-256, 384 or 521")


def _is_consistent(key: rsa.RSAPrivateNumbers) -> bool:
    public = key.public_numbers
    return (
        min(key.p, key.q) > 2
        and key.p * key.q == public.n
        and key.iqmp * key.q % key.p == 1
        and all(
            key.d % (prime - 1) == exponent and public.e * exponent % (prime - 1) == 1
            for prime, exponent in ((key.p, key.dmp1), (key.q, key.dmq1))
        )
    )
