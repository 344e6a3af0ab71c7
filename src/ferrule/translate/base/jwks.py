"""Validates a JWKS. Envoy rejects a whole route table if a JWKS in it has no usable key."""

import base64
import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

_CURVES = {
    "P-256": ("ES256", ec.SECP256R1()),
    "P-384": ("ES384", ec.SECP384R1()),
    "P-521": ("ES512", ec.SECP521R1()),
}


class _Key(msgspec.Struct, omit_defaults=True):
    """A JWK without its private parameters, which must not reach the proxy."""

    kty: str = ""
    use: str = "sig"
    kid: str = ""
    alg: str = ""
    crv: str = ""
    n: str = ""
    e: str = ""
    x: str = ""
    y: str = ""
    k: str = ""


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def _bytes(text: str) -> bytes:
    data = base64.urlsafe_b64decode(f"{text}==")
    if base64.urlsafe_b64encode(data).decode().rstrip("=") != text:
        raise ValueError
    return data


def _number(text: str) -> int:
    return int.from_bytes(_bytes(text))


def _can_verify(key: _Key) -> bool:
    """Whether Envoy can verify with this key. It may raise if the key is malformed."""
    match key.kty:
        case "RSA":
            exponent, modulus = _number(key.e), _number(key.n)
            size = rsa.RSAPublicNumbers(exponent, modulus).public_key().key_size
            is_sound = 2048 <= size <= 8192 and modulus % 2 == 1 and exponent in (3, 65537)
            return is_sound and key.alg[:2] in ("", "RS", "PS")
        case "EC":
            algorithm, curve = _CURVES[key.crv]
            ec.EllipticCurvePublicNumbers(_number(key.x), _number(key.y), curve).public_key()
            return key.alg in ("", algorithm)
        case "OKP":
            ed25519.Ed25519PublicKey.from_public_bytes(_bytes(key.x))
            return key.crv == "Ed25519" and key.alg in ("", "EdDSA")
        case "oct":
            return bool(_bytes(key.k)) and key.alg in ("", "HS256", "HS384", "HS512")
    return False


def _usable(configured: list[dict[str, Any]]) -> Iterator[_Key]:
    """Skips the keys that are malformed, unsupported or not for signing."""
    for jwk in configured:
        with contextlib.suppress(KeyError, ValueError, msgspec.ValidationError):
            members = {name: value for name, value in jwk.items() if value is not None}
            key = _unpadded(msgspec.convert(members, _Key))
            if key.use == "sig" and _can_verify(key):
                yield key


def _unpadded(key: _Key) -> _Key:
    return msgspec.structs.replace(key, **{f: getattr(key, f).rstrip("=") for f in "nexyk"})


def signing_keys(text: str) -> str:
    """The usable keys, as a JWKS. Raises `ValueError` with the end of a sentence."""
    try:
        configured = msgspec.json.decode(text, type=_KeySet).keys
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("is not a JSON object with a list `keys`") from None
    keys = [*_usable(configured)]
    if not keys:
        raise ValueError("has no usable signing key: RSA of 2048 bits or more, EC, Ed25519 or oct")
    return msgspec.json.encode({"keys": keys}).decode()
