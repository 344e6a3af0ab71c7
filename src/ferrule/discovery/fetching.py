"""One request for a discovery document, over the hop that a proxy would use."""

import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import msgspec
from aiohttp.http import HttpProcessingError

from ferrule.model.hops import Address, Tls
from ferrule.model.hostnames import is_local
from ferrule.tls.client import client_context, is_expected_server
from ferrule.translate.policies.oidc import ANY_TENANT, DiscoveryRequest, Provider, ProviderEndpoint

_ATTEMPT_SECONDS = 5
_MAX_ATTEMPTS = 4
_MAX_BYTES = 256 << 10
# A lookup of a dead name blocks its thread. The event loop's own pool has only a few, so such
# lookups would delay healthy issuers. Threads are started only as they are needed.
_RESOLVERS = ThreadPoolExecutor(1024, "discovery")


class FetchError(Exception):
    """A document could not be fetched.

    Its text goes into status, so it quotes nothing that the server sent.
    """


async def fetch_provider(request: DiscoveryRequest, endpoint: ProviderEndpoint) -> Provider:
    return parse_provider(await _from_any_address(request.url, endpoint), request.issuer)


def parse_provider(document: bytes, issuer: str) -> Provider:
    try:
        provider = msgspec.json.decode(document, type=Provider)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise FetchError("the answer is not a discovery document") from None
    # Entra ID's document for all tenants has a placeholder where its URL has `organizations`.
    tenant = urlsplit(issuer).path.lstrip("/").partition("/")[0]
    if provider.issuer.replace(ANY_TENANT, tenant, 1).rstrip("/") != issuer.rstrip("/"):
        raise FetchError("the document is that of another issuer")
    return provider


async def _from_any_address(url: str, endpoint: ProviderEndpoint) -> bytes:
    failure = "its Service has no endpoints"
    for address in (await _resolve_addresses(endpoint))[:_MAX_ATTEMPTS]:
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                return await _get(url, address, endpoint)
        except aiohttp.ClientConnectorCertificateError as error:
            cause = error.certificate_error
            failure = f"its certificate is refused: {getattr(cause, 'verify_message', cause)}"
        except TimeoutError:
            failure = f"no answer came in {_ATTEMPT_SECONDS} s"
        except (aiohttp.ClientSSLError, ssl.SSLError):
            failure = "the TLS handshake failed"
        except (aiohttp.ClientError, OSError):
            failure = "the connection failed"
        except (ValueError, HttpProcessingError):  # such as a certificate with a malformed name
            failure = "what it sent cannot be read"
    raise FetchError(failure)


async def _resolve_addresses(endpoint: ProviderEndpoint) -> list[Address]:
    """Resolves names once, so that DNS rebinding cannot bypass the check for local addresses."""
    found: list[Address] = []
    for at in endpoint.addresses:
        try:
            lookup = partial(socket.getaddrinfo, at.host, at.port, type=socket.SOCK_STREAM)
            entries = await asyncio.get_running_loop().run_in_executor(_RESOLVERS, lookup)
        except (OSError, UnicodeError):
            raise FetchError(f"{at.host} has no address") from None
        found += [Address(str(entry[4][0]), at.port) for entry in entries]
    if endpoint.refuses_local and any(is_local(address.host) for address in found):
        raise FetchError("it leads to a loopback or link-local address")
    return found


def _name_checking_context(tls: Tls) -> ssl.SSLContext:
    class NameChecking(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            if not is_expected_server(self, tls.verification):
                raise ssl.SSLCertVerificationError("it has none of the expected names or keys")

    context = client_context(tls)
    context.sslobject_class = NameChecking
    return context


async def _get(url: str, address: Address, endpoint: ProviderEndpoint) -> bytes:
    parts, security = urlsplit(url), endpoint.hop.security
    tls = security if isinstance(security, Tls) else None
    async with (
        aiohttp.ClientSession(auto_decompress=False) as session,
        session.get(
            f"{'https' if tls else 'http'}://{address.authority}{parts.path}",
            headers={"host": parts.netloc, "accept-encoding": "identity"},
            ssl=_name_checking_context(tls) if tls else True,
            server_hostname=(tls and tls.verification.server_name) or None,
            allow_redirects=False,
        ) as response,
    ):
        if response.status != 200:
            raise FetchError(f"it answered {response.status}")
        try:
            await response.content.readexactly(_MAX_BYTES)
        except asyncio.IncompleteReadError as end:
            return end.partial
        raise FetchError("the answer is too long")
