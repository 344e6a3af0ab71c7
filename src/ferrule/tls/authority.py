"""Ferrule's own certificate authorities, and the certificates that they sign."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

_LIFETIME = timedelta(days=90)
_CLOCK_SKEW = timedelta(hours=1)
_AUTHORITY = x509.BasicConstraints(True, path_length=0)


class KeyPair(NamedTuple):
    certificate: str
    key: str

    def load(self) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
        """Raises `ValueError` if the PEM is invalid or the key does not match."""
        try:
            certificate = x509.load_pem_x509_certificate(self.certificate.encode())
            key = load_pem_private_key(self.key.encode(), password=None)
            if isinstance(key, ec.EllipticCurvePrivateKey) and (
                key.public_key() == certificate.public_key()
            ):
                return certificate, key
        except (TypeError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
            raise ValueError(error) from None
        raise ValueError("the key is not the certificate's own elliptic-curve key")


class Authority:
    def __init__(self, pair: KeyPair) -> None:
        """Raises `ValueError` if the pair is invalid."""
        self.pair = pair
        self.certificate = pair.certificate
        self.parsed, self._key = pair.load()

    @classmethod
    def new(cls, name: str, lifetime: timedelta = _LIFETIME) -> Self:
        key, subject = _new_key(), _named(name)
        return cls(_sign(subject, key, _AUTHORITY, lifetime, subject, key))

    def renewed(self, lifetime: timedelta) -> Self:
        """Keeps the key, so that certificates already issued stay valid."""
        subject, key = self.parsed.subject, self._key
        return type(self)(_sign(subject, key, _AUTHORITY, lifetime, subject, key))

    def issue(self, name: str, lifetime: timedelta = _LIFETIME) -> KeyPair:
        """Issues a certificate for a hostname or a URI, usable by a server or a client."""
        is_uri = "://" in name
        names = [x509.UniformResourceIdentifier(name) if is_uri else x509.DNSName(name)]
        extension, subject = x509.SubjectAlternativeName(names), _named("proxy" if is_uri else name)
        return _sign(subject, _new_key(), extension, lifetime, self.parsed.subject, self._key)

    def has_signed(self, certificate: x509.Certificate) -> bool:
        try:
            certificate.verify_directly_issued_by(self.parsed)
        except (ValueError, TypeError, InvalidSignature):
            return False
        return True


def names_in(certificate: x509.Certificate) -> list[str]:
    extensions = (extension.value for extension in certificate.extensions)
    lists = (value for value in extensions if isinstance(value, x509.SubjectAlternativeName))
    return [str(name.value) for names in lists for name in names]


def seconds_until_due(certificate: x509.Certificate) -> float:
    """The time until renewal, which is due halfway through a certificate's life."""
    issued = certificate.not_valid_before_utc + _CLOCK_SKEW
    due = issued + (certificate.not_valid_after_utc - issued) / 2
    return (due - datetime.now(UTC)).total_seconds()


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _named(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _sign(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    extension: x509.ExtensionType,
    lifetime: timedelta,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
) -> KeyPair:
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(extension, critical=True)
        .sign(issuer_key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return KeyPair(certificate.public_bytes(Encoding.PEM).decode(), private.decode())
