"""The installation's CA. It lives in a Secret, which every replica follows.

When its key is replaced, the previous CA stays in the Secret for an overlap. Both are trusted then.
Proxies get certificates from the new CA, and replicas from the previous one, because a proxy whose
mounted Secret has not been updated trusts only that.
"""

import asyncio
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from datetime import timedelta
from secrets import token_hex

from ferrule.core.ref import Ref
from ferrule.kube.api import SECRETS, Api, Json
from ferrule.kube.logs import log
from ferrule.kube.watch import Watch
from ferrule.kube.work import WorkQueue, together
from ferrule.tls.authority import Authority, KeyPair, seconds_until_due

# Not tls.crt and tls.key: no Gateway must be able to name this as its certificate.
_CURRENT, _PREVIOUS = ("ca.crt", "ca.key"), ("previous.crt", "previous.key")
_REPLACE_KEY = "ferrule.dev/replace-key-seconds"  # an annotation, whose value is the overlap
_LIFETIME = timedelta(days=3650)


def secret_data(texts: dict[str, str]) -> dict[str, str]:
    return {key: b64encode(text.encode()).decode() for key, text in texts.items()}


def pair_in(secret: Json | None, certificate: str, key: str) -> KeyPair:
    data = (secret or {}).get("data", {})
    texts = (b64decode(data.get(name, "")).decode(errors="replace") for name in (certificate, key))
    return KeyPair(*texts)


class StoredAuthority:
    """The CA in its Secret.

    Any replica may create, renew or replace it, and the first write wins.
    """

    def __init__(self, api: Api, namespace: str, name: str) -> None:
        self._api = api
        self._ref = Ref("Secret", namespace, name)
        self._secret: Json | None = None
        self._queue = WorkQueue("store the CA", self._maintain)
        selector = f"metadata.name={name}"
        self._watch = Watch(api, [SECRETS], namespace, self._see, fieldSelector=selector)
        self.loaded = asyncio.Event()
        self.on_change: Callable[[], None] = lambda: None
        self.trusted: Sequence[Authority] = ()  # once loaded, the oldest first

    @property
    def current(self) -> Authority:
        return self.trusted[-1]

    @property
    def bundle(self) -> str:
        return "".join(ca.certificate for ca in self.trusted)

    async def run(self) -> None:
        self._queue.add(self._ref)
        await together(self._watch.run(), self._queue.run(workers=1))

    def _see(self, _: Ref, secret: Json | None) -> None:
        self._secret = secret
        self._queue.add(self._ref)

    async def _maintain(self, ref: Ref) -> None:
        await self._watch.listed.wait()
        if (secret := self._secret) is None:
            new = {"metadata": {"name": ref.name}} | _content(_new_authority())
            await self._api.send("POST", SECRETS.path(ref.namespace), new)
            return
        try:
            current = Authority(pair_in(secret, *_CURRENT))
            pair = pair_in(secret, *_PREVIOUS)
            previous = Authority(pair) if any(pair) else None
        except ValueError as error:
            message = "The CA cannot be read. Delete its Secret to have a new one made."
            log.error(message, extra={"object": ref, "error": error})
            return
        if _is_due(current):
            await self._store(secret, current.renewed(_LIFETIME), previous)
        elif previous and not _is_due(previous):
            self._use(previous, current)
        else:
            self._use(current)  # first, so that the overlap ends even if the API server is down
            if previous:
                await self._store(secret, current)
            elif _REPLACE_KEY in secret["metadata"].get("annotations", ()):
                await self._replace_key(secret)

    async def _replace_key(self, secret: Json) -> None:
        annotations = dict(secret["metadata"]["annotations"])
        seconds = annotations.pop(_REPLACE_KEY)
        if not re.fullmatch("[0-9]{1,7}", seconds):
            message = f"{_REPLACE_KEY} must be a number of seconds, of up to seven digits."
            log.error(message, extra={"object": self._ref})
            return
        # A certificate is due at half its lifetime, so this one is due when the overlap ends.
        previous = self.current.renewed(timedelta(seconds=2 * int(seconds)))
        metadata = secret["metadata"] | {"annotations": annotations}
        await self._store(secret | {"metadata": metadata}, _new_authority(), previous)

    def _use(self, *trusted: Authority) -> None:
        self._queue.add_later(self._ref, min(seconds_until_due(ca.parsed) for ca in trusted))
        self.trusted = trusted
        self.loaded.set()
        self.on_change()

    async def _store(
        self, secret: Json, current: Authority, previous: Authority | None = None
    ) -> None:
        path = SECRETS.path(self._ref.namespace, self._ref.name)
        await self._api.send("PUT", path, secret | _content(current, previous))


def _new_authority() -> Authority:
    # Of two CAs with one name, a TLS library tries only the first.
    return Authority.new(f"Ferrule {token_hex(4)}", _LIFETIME)


def _is_due(authority: Authority) -> bool:
    return seconds_until_due(authority.parsed) <= 0


def _content(current: Authority, previous: Authority | None = None) -> Json:
    texts = dict(zip(_CURRENT, current.pair, strict=True))
    if previous:
        texts.update(zip(_PREVIOUS, previous.pair, strict=True))
    return {"data": secret_data(texts)}
