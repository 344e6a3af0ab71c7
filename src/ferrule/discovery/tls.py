"""A hop's TLS, for the one connection that the controller makes itself."""

import ipaddress
import os
import ssl
from collections.abc import Iterable

from ferrule.model.hops import Tls, Verification


def client_context(tls: Tls) -> ssl.SSLContext:
    class NameChecking(ssl.SSLObject):
        """Python would check only the name that is asked for, and never a URI."""

        def do_handshake(self) -> None:
            super().do_handshake()
            names = (self.getpeercert() or {}).get("subjectAltName", ())
            if not _has_a_name(tls.verification, names):  # type: ignore[arg-type]
                raise ssl.SSLCertVerificationError("it has none of the expected names")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=tls.verification.roots.pem.decode())
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as Envoy does
    context.check_hostname = False
    context.sslobject_class = NameChecking
    if tls.identity:
        # OpenSSL wants a path, and a private key must not reach a disk.
        with os.fdopen(os.memfd_create("identity"), "wb", buffering=0) as file:
            file.write(tls.identity.chain + tls.identity.private_key)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def _has_a_name(wanted: Verification, names: Iterable[tuple[str, str]]) -> bool:
    for kind, name in names:
        if kind == "URI" and name in wanted.uris:
            return True
        if kind == "IP Address" and str(ipaddress.ip_address(name.strip())) in wanted.dns_names:
            return True
        if kind == "DNS" and any(_is_same_host(name.lower(), each) for each in wanted.dns_names):
            return True
    return False


def _is_same_host(held: str, wanted: str) -> bool:
    if wanted.startswith("*"):
        return held.endswith(wanted[1:])
    return held in (wanted, f"*.{wanted.partition('.')[2]}")
