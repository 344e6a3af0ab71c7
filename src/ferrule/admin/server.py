"""The HTTP server on the admin address."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from ferrule.admin.metrics import Metrics


class AdminAddressError(Exception):
    pass


@asynccontextmanager
async def admin_server(
    host: str, port: int, is_ready: Callable[[], bool], metrics: Metrics
) -> AsyncIterator[str]:
    """Yields the server's URL."""

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        return (
            web.Response(text="ready\n")
            if is_ready()
            else web.Response(status=503, text="not ready\n")
        )

    app = web.Application()
    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        site = web.TCPSite(runner, host, port)
        try:
            await site.start()
        except OSError as error:
            raise AdminAddressError(error.strerror) from None
        yield site.name
    finally:
        await runner.cleanup()
