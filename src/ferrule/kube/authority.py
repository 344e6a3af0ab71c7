"""The installation's CA. It lives in a Secret, which every replica follows."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import timedelta

from ferrule.certificates import Authority, KeyPair, seconds_until_due
from ferrule.kube.api import SECRETS, Api, Json
from ferrule.kube.logs import log
from ferrule.kube.watch import Watch
from ferrule.kube.work import WorkQueue, together
from ferrule.ref import Ref

# Not tls.crt and tls.key: no Gateway must be able to name this as its certificate.
_CERTIFICATE, _KEY = "ca.crt", "ca.key"
_LIFETIME = timedelta(days=3650)


def secret_data(texts: dict[str, str]) -> dict[str, str]:
    return {key: b64encode(text.encode()).decode() for key, text in texts.items()}


def pair_in(secret: Json | None, certificate: str, key: str) -> KeyPair:
    data = (secret or {}).get("data", {})
    texts = (b64decode(data.get(name, "")).decode(errors="replace") for name in (certificate, key))
    return KeyPair(*texts)


class StoredAuthority:
    """Any replica may create or renew it. The API server lets the first one win."""

    def __init__(self, api: Api, namespace: str, name: str) -> None:
        self._api = api
        self._ref = Ref("Secret", namespace, name)
        self._secret: Json | None = None
        self._queue = WorkQueue("store the CA", self._maintain)
        selector = f"metadata.name={name}"
        self._watch = Watch(api, [SECRETS], namespace, self._see, fieldSelector=selector)
        self.loaded = asyncio.Event()
        self.on_change: Callable[[], None] = lambda: None
        self.current: Authority  # once loaded

    async def run(self) -> None:
        self._queue.add(self._ref)
        await together(self._watch.run(), self._queue.run(workers=1))

    def _see(self, _: Ref, secret: Json | None) -> None:
        self._secret = secret
        self._queue.add(self._ref)

    async def _maintain(self, ref: Ref) -> None:
        await self._watch.listed.wait()
        if self._secret is None:
            new = {"metadata": {"name": ref.name}} | _content(Authority.new("Ferrule", _LIFETIME))
            await self._api.send("POST", SECRETS.path(ref.namespace), new)
            return
        try:
            stored = Authority(pair_in(self._secret, _CERTIFICATE, _KEY))
        except ValueError as error:
            message = "The CA cannot be read. Delete its Secret to have a new one made."
            log.error(message, extra={"object": ref, "error": error})
            return
        if (remaining := seconds_until_due(stored.parsed)) > 0:
            self._queue.add_later(ref, remaining)
            self.current = stored
            self.loaded.set()
            self.on_change()
        else:
            renewed = self._secret | _content(stored.renewed(_LIFETIME))
            await self._api.send("PUT", SECRETS.path(ref.namespace, ref.name), renewed)


def _content(authority: Authority) -> Json:
    return {"data": secret_data({_CERTIFICATE: authority.certificate, _KEY: authority.pair.key})}
