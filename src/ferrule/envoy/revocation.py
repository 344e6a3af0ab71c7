"""Stops requests on a connection whose client certificate has since lost its trust.

Envoy verifies a certificate once, in the handshake. So each filter chain writes, in a request
header, what it trusted when the connection began and which certificate it accepted. If that trust
has changed, a host answers 421 unless the header shows that the certificate is still accepted.
The response closes the connection, and the client's next handshake decides.

A filter chain that changes drains its connections, so it must not list its CAs. Their IDs come in a
secret, which a network filter copies into the filter state of each new connection.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from envoy.config.route.v3.route_components_pb2 import FilterConfig
from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret

from ferrule.envoy.filters.newer_api import new_message
from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.headers import CLIENT_HEADER, overwrite
from ferrule.envoy.resource import OFF, ON, extension, from_sds, packed
from ferrule.envoy.tls import client_roots_name
from ferrule.model.certificates import AltName, Revocations, Roots
from ferrule.model.ports import ClientValidation

# The header's fields, separated by spaces. The first three record what was trusted, and the
# others are lists about the certificate. Only the last can hold a space.
_FIELDS = ("cas", "crl", "names", "fingerprints", "serials", "alt_names")
_CERTIFICATE = (
    "%DOWNSTREAM_PEER_ISSUER_FINGERPRINT_256%,%DOWNSTREAM_PEER_FINGERPRINT_256% "
    "%DOWNSTREAM_PEER_ISSUER_SERIAL%,%DOWNSTREAM_PEER_CHAIN_SERIALS% "
    "%DOWNSTREAM_PEER_DNS_SAN%,%DOWNSTREAM_PEER_URI_SAN%,%DOWNSTREAM_PEER_IP_SAN%"
)
# Longer lists would make headers and regexes too large for Envoy. Without a list, no older
# connection can be shown to be trusted still, and each gets one 421.
_MAX_CAS = 128
_MAX_REGEX_LENGTH = 16_000
_SERIAL_DIGITS = 7
_STATE_KEY = "ferrule.client_cas"
_DRAIN = "ferrule.drain"

# Only the chains that write the header have these filters. The first runs only for a refusal.
HTTP_FILTERS = (
    extension(_DRAIN, lua_filter("drain")) | {"disabled": True},
    extension(
        "client_trust", HeaderMutation(mutations={"request_mutations": [{"remove": CLIENT_HEADER}]})
    ),
)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _ca_id(ca: x509.Certificate) -> str:
    """A CA's ID. It survives a renewal with the same key, since the CA's clients stay trusted."""
    try:
        key = ca.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    except (ValueError, UnsupportedAlgorithm):
        key = ca.signature
    return _digest(ca.subject.public_bytes() + key)


@lru_cache(maxsize=64)  # every host of a port may have the same CAs
def _cas(roots: Roots | None) -> tuple[list[str], list[str]]:
    """The CAs' sorted IDs, and their fingerprints."""
    if roots is None:
        return ["none"], []
    if roots.pem.count(b"BEGIN CERTIFICATE") > _MAX_CAS:
        return [roots.fingerprint], []
    cas = x509.load_pem_x509_certificates(roots.pem)
    return sorted({*map(_ca_id, cas)}), [ca.fingerprint(hashes.SHA256()).hex() for ca in cas]


def _trust(check: ClientValidation) -> tuple[str, str, str]:
    """The first three fields of the header."""
    ids, _ = _cas(check.roots)
    crl = check.revocations.fingerprint if check.revocations else "none"
    names = _digest(repr([(name.type, name.value) for name in check.names]).encode())
    return ",".join((_depth(check), *ids)), crl, names


def _depth(check: ClientValidation) -> str:
    return "any" if check.max_depth is None else str(check.max_depth)


def mutation(check: ClientValidation) -> dict[str, Any]:
    """The early header mutation with which a filter chain writes the header."""
    _, crl, names = _trust(check)
    cas = f"{_depth(check)},%FILTER_STATE({_STATE_KEY}:PLAIN)%"
    return {"append": overwrite(CLIENT_HEADER, f"{cas} {crl} {names} {_CERTIFICATE}")}


def _ca_ids_name(check: ClientValidation) -> str:
    """The SDS name of the CAs' IDs.

    It sorts after the name of the CAs' own secret, which must reach the proxy first.
    """
    return f"{client_roots_name(check)}:ids"


def ca_ids_secret(check: ClientValidation) -> Secret:
    ids, _ = _cas(check.roots)
    value = {"inline_string": ",".join(ids)}
    return Secret(name=_ca_ids_name(check), generic_secret={"secret": value})


def network_filter(check: ClientValidation) -> dict[str, Any]:
    """Records which CAs are trusted as a connection begins."""
    sources = {"ids": from_sds(_ca_ids_name(check))}
    formatter = new_message(
        "envoy.extensions.formatter.generic_secret.v3.GenericSecret", secret_configs=sources
    )
    ids = {
        "text_format_source": {"inline_string": "%SECRET(ids)%"},
        "formatters": [extension("envoy.formatter.generic_secret", formatter)],
    }
    state = {"object_key": _STATE_KEY, "factory_key": "envoy.string", "format_string": ids}
    return extension("client_cas", set_filter_state_pb2.Config(on_new_connection=[state]))


def _field_is(field: str, regex: str) -> str:
    return rf"(?:[^ ]* ){{{_FIELDS.index(field)}}}{regex}(?: .*)?"


def _field_has(field: str, members: Iterable[str]) -> list[str]:
    """A regex for a list field with any of `members`. Empty if there are none, or too many."""
    regex = "|".join(members)
    fits = 0 < len(regex) <= _MAX_REGEX_LENGTH
    return [_field_is(field, f"(?:[^ ]*,)?(?:{regex})(?:,[^ ]*)?")] if fits else []


def _matcher(regexes: Iterable[str], *, matches: bool) -> dict[str, Any]:
    """A header matcher. Even when inverted, it does not match a request without the header."""
    value = {"safe_regex": {"regex": "|".join(regexes)}}
    return {"name": CLIENT_HEADER, "string_match": value, "invert_match": not matches}


def _name_regex(name: AltName) -> str:
    if name.type != "DNS":
        return re.escape(name.value)
    wildcard = "[^, ]+" if name.value.startswith("*") else ""
    return f"(?i:{wildcard}{re.escape(name.value.removeprefix('*'))})"


@lru_cache(maxsize=64)
def _revoked(revocations: Revocations) -> list[str]:
    """Tests for a revoked serial number.

    A long list is matched by last digits. A valid serial that shares them costs one 421.
    """
    serials = [f"{abs(serial):x}" for serial in revocations.serials]
    endings = "|".join(sorted({serial[-_SERIAL_DIGITS:] for serial in serials}))
    exact = _field_has("serials", (f"-?0*{serial}" for serial in serials))
    return exact or _field_has("serials", [f"[^, ]*(?:{endings})"])


def _lost_trust_matchers(check: ClientValidation) -> Iterator[list[dict[str, Any]]]:
    """For each way to lose trust, the matchers for a certificate that may have lost it that way."""
    (_, crl, names), (ids, fingerprints) = _trust(check), _cas(check.roots)
    # Envoy reports who issued a certificate, but not which root its chain ended at.
    no_ca_removed = _field_is("cas", _depth(check) + "".join(f"(?:,{ca})?" for ca in ids))
    yield [_matcher([no_ca_removed, *_field_has("fingerprints", fingerprints)], matches=False)]
    if check.revocations and check.revocations.serials:
        is_listed = [_matcher([regex], matches=True) for regex in _revoked(check.revocations)]
        yield [_matcher([_field_is("crl", re.escape(crl))], matches=False), *is_listed]
    if check.names:
        has_name = _field_has("alt_names", map(_name_regex, check.names))
        yield [_matcher([_field_is("names", names), *has_name], matches=False)]


def _refusal(**match: Any) -> dict[str, Any]:
    return {
        "name": "client certificate no longer trusted",
        "match": {"prefix": "", **match},
        "direct_response": {"status": 421},
        "typed_per_filter_config": {_DRAIN: packed(FilterConfig(config={}))},
    }


def refusals(check: ClientValidation) -> Iterator[dict[str, Any]]:
    """Routes that come before a host's own. On a current connection, none evaluates a regex."""
    if check.required:  # the connection may be older than the check
        yield _refusal(tls_context={"validated": OFF})
    current = {"prefix": " ".join((*_trust(check), ""))}
    is_older = {"name": CLIENT_HEADER, "string_match": current, "invert_match": True}
    for tests in _lost_trust_matchers(check):
        yield _refusal(tls_context={"presented": ON}, headers=[is_older, *tests])
