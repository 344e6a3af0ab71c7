"""Key material that has been checked, in normal form."""

from ferrule.model.base import Value


class Identity(Value, frozen=True):
    """A certificate chain and its private key, as PEM."""

    chain: bytes
    private_key: bytes
    fingerprint: str

    def __repr__(self) -> str:
        return f"Identity({self.fingerprint})"


class Roots(Value, frozen=True):
    """One or more CA certificates, as PEM. Never empty."""

    pem: bytes
    fingerprint: str

    def __repr__(self) -> str:
        return f"Roots({self.fingerprint})"
