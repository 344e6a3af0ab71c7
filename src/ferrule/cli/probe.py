"""Handshakes with a hop's servers as the proxy would, and reports failures. Sends no request."""

import contextlib
import select
import socket
import ssl
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.inspect.certificates import Certificate, subject_of
from ferrule.inspect.describing import certificate_view, endpoints_of
from ferrule.inspect.views import Probe
from ferrule.inspect.words import listed
from ferrule.model.hops import UNVERIFIED, Address, Hop, Protocol, Tls
from ferrule.tls.client import client_context, is_expected_server, leaf_of, pin_of

_MAX_CONCURRENT = 32
_TIMEOUT_SECONDS = 5  # the same as the proxy's connect timeout
_ALPN = {Protocol.HTTP1: ["http/1.1"], Protocol.HTTP2: ["h2"]}
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's X509_V_ERR numbers
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")
_CLIENT_CERTIFICATE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA", "ACCESS_DENIED", "DECRYPT_ERROR")


class _ProbeError(Exception):
    """A probe failed. The arguments are a short name for the failure, and an explanation."""


def probe_all(
    world: World, hops: Collection[Hop], on_progress: Callable[[int, int], None]
) -> dict[Hop, tuple[Probe, ...]]:
    """Tries every endpoint of every hop: one stale replica is enough to fail some requests."""
    with ThreadPoolExecutor(_MAX_CONCURRENT) as pool:
        tries = {h: [pool.submit(_probe, h, at) for at in endpoints_of(world, h)] for h in hops}
        pending = [future for futures in tries.values() for future in futures]
        try:
            for done, _ in enumerate(as_completed(pending), 1):
                on_progress(done, len(pending))
        finally:
            pool.shutdown(cancel_futures=True)  # on Ctrl-C
    nowhere = (Probe("", "no endpoints", "The Service has no ready endpoint."),)
    return {
        hop: tuple(future.result() for future in futures) or nowhere
        for hop, futures in tries.items()
    }


def _probe(hop: Hop, at: Address) -> Probe:
    result = Probe(at.authority, None, "It accepts connections.")
    if hop.protocol is Protocol.UDP:
        result.message = "UDP has no handshake to try."
        return result
    try:
        with _connect(at) as connection:
            if isinstance(hop.security, Tls):
                _verify(connection, hop.security, hop.protocol, result)
    except _ProbeError as error:
        result.fault, result.message = error.args
        if result.fault == "wrong CA" and isinstance(hop.security, Tls):
            # A failed handshake reveals no certificate. Connect again unverified, so that the user
            # can pin a self-signed server's key.
            unverified = replace(UNVERIFIED, server_name=hop.security.verification.server_name)
            tls = Tls(hop.security.decided_by, unverified, None, hop.security.parameters)
            result.pin = _probe(replace(hop, security=tls), at).pin
    return result


def _connect(at: Address) -> socket.socket:
    try:
        return socket.create_connection((at.host, at.port), _TIMEOUT_SECONDS)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise _ProbeError("unreachable", f"It cannot be reached from here: {cause}.") from None


def _verify(connection: socket.socket, tls: Tls, protocol: Protocol, result: Probe) -> None:
    wanted = tls.verification
    try:
        context = client_context(tls)
        context.set_alpn_protocols(_ALPN.get(protocol, []))
        secured = context.wrap_socket(connection, server_hostname=wanted.server_name or None)
    except OSError as error:
        raise _handshake_error(error, tls) from None
    with secured:
        leaf = leaf_of(secured)
        subject, result.pin = subject_of(leaf), pin_of(leaf)
        result.certificate = certificate_view(Certificate(subject, leaf.not_valid_after_utc))
        if not is_expected_server(secured, wanted):
            if wanted.pins:
                raise _ProbeError("wrong key", f"Its key is not pinned by {tls.decided_by}.")
            expected = listed(wanted.dns_names + wanted.uris)
            raise _ProbeError("wrong name", f"Its certificate is for {subject}, not {expected}.")
        version = secured.version()
        if version == "TLSv1.3" and not _stays_open(secured):
            fault, message = _client_certificate_error(tls).args
            if protocol is Protocol.HTTP1 and not secured.selected_alpn_protocol():
                message += " A server that speaks only HTTP/2 hangs up like this too."
            raise _ProbeError(fault, message)
    if wanted.roots:
        result.message = f"{version}, verified as {subject}."
    else:
        result.message = f"{version}, {'verified by its key' if wanted.pins else 'unverified'}."


def _stays_open(secured: ssl.SSLSocket) -> bool:
    """A TLS 1.3 server rejects a client certificate after the handshake, so wait for that."""
    select.select([secured], [], [], _TIMEOUT_SECONDS)
    secured.setblocking(False)
    with contextlib.suppress(OSError):
        try:
            return bool(secured.recv(1))
        except ssl.SSLWantReadError:
            return True
    return False


def _client_certificate_error(tls: Tls) -> _ProbeError:
    if tls.identity:
        return _ProbeError("client certificate refused", "It does not accept this certificate.")
    fix = "Give the hop a clientCertificateRef, in a BackendTLSOverride or on the Gateway."
    return _ProbeError("client certificate wanted", f"It asks for one. {fix}")


def _handshake_error(error: OSError, tls: Tls) -> _ProbeError:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in (_EXPIRED, _NOT_YET_VALID):
            name = "expired" if error.verify_code == _EXPIRED else "not yet valid"
            return _ProbeError(name, f"Its {error.verify_message}.")
        message = f"It does not chain to a CA of {tls.decided_by}: {error.verify_message}."
        return _ProbeError("wrong CA", message)
    reason = getattr(error, "reason", None) or ""
    if reason in _NOT_TLS:
        return _ProbeError("not TLS", "It answered in plaintext. Check the port.")
    if "ALERT" not in reason:
        return _ProbeError("not TLS", "It did not answer the handshake. Check the port.")
    if any(word in reason for word in _CLIENT_CERTIFICATE_ALERTS):
        return _client_certificate_error(tls)
    cause = reason.partition("ALERT_")[2].replace("_", " ").lower()
    hint = "" if tls.identity else " In TLS 1.2, it may want a client certificate."
    return _ProbeError("handshake failed", f"It ended the handshake: {cause}.{hint}")
