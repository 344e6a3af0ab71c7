"""Keeps OIDC discovery documents in a Secret, for a restart while their provider is down."""

import asyncio
import base64
import contextlib
from http import HTTPStatus

import msgspec

from ferrule.core.ref import Ref
from ferrule.discovery import Answer, Discovery
from ferrule.kube.api import SECRETS, Api, ApiError
from ferrule.kube.logs import log
from ferrule.kube.work import WorkQueue
from ferrule.xds.provisional import KEEP_SECONDS

_MAX_BYTES = 900 << 10  # a Secret holds 1 MiB
_POLL_SECONDS = 0.25


class DiscoveryRecord:
    """Reads and writes the Secret.

    Every replica calls `restore` and `catch_up`, and only the leader calls `run`.
    """

    def __init__(self, api: Api, namespace: str, name: str, discovery: Discovery) -> None:
        self._api = api
        self._ref = Ref("Secret", namespace, name)
        self._path = SECRETS.path(namespace, name)
        self._discovery = discovery

    async def restore(self) -> None:
        """Loads the recorded answers. Without a usable record, they are fetched as usual."""
        try:
            secret = await self._api.find(self._path) or {}
            self._discovery.restore(
                {
                    key: msgspec.json.decode(base64.b64decode(text), type=Answer)
                    for key, text in secret.get("data", {}).items()
                }
            )
        except (ApiError, msgspec.DecodeError) as error:
            about = {"object": self._ref, "error": str(error)}
            log.warning("The record of OIDC providers cannot be read.", extra=about)

    async def catch_up(self) -> None:
        """Takes the answers that the leader gets first, since it then starts new proxies."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(KEEP_SECONDS):
                while self._discovery.awaiting:
                    await asyncio.sleep(_POLL_SECONDS)
                    await self.restore()

    async def run(self) -> None:
        queue = WorkQueue("record the OIDC providers", self._write)
        self._discovery.on_news = lambda: queue.add(self._ref)
        if self._discovery.known:
            queue.add(self._ref)
        await queue.run(workers=1)

    async def _write(self, ref: Ref) -> None:
        secret = {"metadata": {"name": ref.name}, "stringData": self._entries()}
        try:
            await self._api.send("PUT", self._path, secret)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            await self._api.send("POST", SECRETS.path(ref.namespace), secret)

    def _entries(self) -> dict[str, str]:
        """The answers that fit in a Secret.

        The smallest documents go first, so that a tenant's huge ones crowd out no others.
        """
        known = self._discovery.known
        encoded = {key: msgspec.json.encode(answer) for key, answer in known.items()}
        entries, room = {}, _MAX_BYTES
        for key in sorted(known, key=lambda key: (isinstance(known[key], str), len(encoded[key]))):
            if (room := room - len(key) - len(encoded[key])) >= 0:
                entries[key] = encoded[key].decode()
        return entries
