"""The example's backend: HTTPS that demands a client certificate, and says what it saw."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from ferrule.demo.auth import USER_HEADER
from ferrule.demo.example import LOOPBACK


class Visit(NamedTuple):
    client: str  # the name in the client's certificate
    user: str | None = None

    def __str__(self) -> str:
        return f"Hello, {self.user or 'guest'}. The client certificate was {self.client}."


@asynccontextmanager
async def backend(port: int, certs: Path) -> AsyncIterator[list[Visit]]:
    """Yields a list to which every request is added."""
    visits: list[Visit] = []

    async def greet(request: web.BaseRequest) -> web.Response:
        _, client = request.get_extra_info("peercert")["subjectAltName"][0]
        visit = Visit(client, request.headers.get(USER_HEADER))
        visits.append(visit)
        return web.Response(text=f"{visit}\n")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "backend.crt", certs / "backend.key")
    tls.load_verify_locations(certs / "demo-ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    runner = web.ServerRunner(web.Server(greet, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
        yield visits
    finally:
        await runner.cleanup()
