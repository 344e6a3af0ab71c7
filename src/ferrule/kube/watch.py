"""Follows one collection: lists it, watches from there, and relists if its version expires."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from http import HTTPStatus

import msgspec

from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.kube import api
from ferrule.kube.api import Api, ApiError, Collection, Json
from ferrule.kube.logs import log
from ferrule.kube.work import backoff

PAGE_SIZE = "1000"
_ITEMS_PER_TURN = 100  # then yield, so that the other lists make progress
_MIN_ROUND_SECONDS = 2  # the minimum time between two watches, or two checks for a missing CRD
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"

# Gets None for a deleted object. For a present one it may return work, which the watch waits for.
ObjectHandler = Callable[[Ref, Json | None], Awaitable[None] | None]


class _Page(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None = None  # decoded one at a time, to keep the peak low


class Watch:
    """An object that fails `is_wanted` counts as absent. Prefer a selector, where one will do."""

    _accept = _list_accept = "application/json"

    def __init__(
        self,
        api: Api,
        versions: Sequence[Collection],
        namespace: str,
        on_object: ObjectHandler,
        is_wanted: Callable[[Json], bool] | None = None,
        **selectors: str,
    ) -> None:
        self._api = api
        self._versions = versions
        self.namespace = namespace
        self._on_object = on_object
        self._is_wanted = is_wanted
        self.selectors = selectors
        self._collection = versions[0]
        self._known: dict[Ref, Ref] = {}  # interns the refs, so that handlers share one copy
        self._version: str | None = None
        self._failures = 0
        self._was_absent = False
        self.kind = self._collection.kind
        self.takes_turns = False  # with other watches, on a shared connection
        self.listed = asyncio.Event()
        self.on_listed: Callable[[bool], None] = lambda is_installed: None

    async def run(self) -> None:
        while True:
            try:
                if self._version is None and await self._may_be_installed():
                    await self.list()
                began = time.monotonic()
                if self._version:
                    await self._watch()
                self._failures = 0
                # This also paces the retries while a stopping server ends each watch at once.
                await asyncio.sleep(began + _MIN_ROUND_SECONDS - time.monotonic())
            except ApiError as error:
                # A server restored from a backup times out on a resourceVersion that it lacks.
                lost = (HTTPStatus.GONE, HTTPStatus.NOT_FOUND, HTTPStatus.GATEWAY_TIMEOUT)
                if error.status in lost:
                    self._version = None
                write_log = log.debug if error.status in lost else log.warning
                write_log("A watch failed.", extra={"kind": self.kind, "error": error})
                self._failures += 1
                await asyncio.sleep(backoff(self._failures))

    async def _may_be_installed(self) -> bool:
        """Asks API discovery, whose cost, unlike a list's, does not grow with the namespaces."""
        if not self._was_absent or self._known:
            return True
        return any([await self._api.serves(collection) for collection in self._versions])

    async def list(self) -> None:
        for collection in self._versions:
            self._collection = collection
            try:
                self._version = await self._list()
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
            else:
                self._was_absent = False
                break
        else:
            # Wait for a second 404: policies that wrongly vanished would open their routes.
            if self._was_absent:
                self._keep_only(set())
            else:
                log.info("A kind is not installed.", extra={"kind": self.kind})
            self._was_absent = True
        self.on_listed(not self._was_absent)
        self.listed.set()

    async def _list(self) -> str:
        typed = {"apiVersion": self._collection.api_version, "kind": self.kind}
        seen: set[Ref] = set()
        async with aclosing(self._pages()) as pages:
            async for page in pages:
                for number, item in enumerate(page.items or (), 1):
                    seen.add(await self._put(typed | api.decode(item)))
                    if number % _ITEMS_PER_TURN == 0 or len(item) > api.LARGE_BYTES:
                        await asyncio.sleep(0)
        self._keep_only(seen)
        return str(page.metadata["resourceVersion"])

    async def _pages(self) -> AsyncGenerator[_Page, None]:
        """Requests each page while the previous one is being decoded.

        Never with resourceVersion=0: a lagging cache could return a route without its guard.
        """
        path = self._collection.path(self.namespace)
        query = self.selectors | {"limit": PAGE_SIZE}
        page = api.decode(await self._api.read(path, query, self._list_accept), type=_Page)
        while token := page.metadata.get("continue"):
            following = query | {"continue": token}
            coming = asyncio.create_task(self._api.read(path, following, self._list_accept))
            try:
                yield page
                page = api.decode(await coming, type=_Page)
            except ApiError as error:  # a 404 here must not pass for a kind that has no CRD
                raise ApiError(f"A list broke off: {error}") from None
            finally:
                coming.cancel()
        yield page

    async def _watch(self) -> None:
        query = self.selectors | {"resourceVersion": str(self._version)}
        path = self._collection.path(self.namespace)
        async with aclosing(self._api.watch(path, query, self._accept, self.takes_turns)) as events:
            async for event in events:
                raw = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(raw.get("message", ""), raw.get("code"))
                if event["type"] == "DELETED":
                    self._remove(self._ref_of(raw))
                elif event["type"] != "BOOKMARK":
                    await self._put(raw)
                self._version, self._failures = raw["metadata"]["resourceVersion"], 0

    def _ref_of(self, raw: Json) -> Ref:
        metadata = raw["metadata"]
        return Ref(self.kind, one_copy(metadata.get("namespace", "")), metadata["name"])

    async def _put(self, raw: Json) -> Ref:
        ref = self._ref_of(raw)
        if self._is_wanted and not self._is_wanted(raw):
            self._remove(ref)
            return ref
        ref = self._known.setdefault(ref, ref)
        if work := self._on_object(ref, raw):
            await work
        return ref

    def _remove(self, ref: Ref) -> None:
        if self._known.pop(ref, None) or not self._is_wanted:
            self._on_object(ref, None)

    def _keep_only(self, present: set[Ref]) -> None:
        for ref in self._known.keys() - present:
            self._remove(ref)


class MetadataWatch(Watch):
    """The server sends only the metadata of each object."""

    _accept = _METADATA_ONLY.format("")
    _list_accept = _METADATA_ONLY.format("List")


class ChangeWatch(Watch):
    """Reports only changes. It lists and stores no objects, so their number does not matter."""

    def __init__(
        self,
        api: Api,
        collection: Collection,
        namespace: str,
        on_object: ObjectHandler,
        on_gap: Callable[[], None],
        **selectors: str,
    ) -> None:
        """`on_gap` is called when changes may have been missed."""
        super().__init__(api, [collection], namespace, on_object, None, **selectors)
        self._on_gap = on_gap

    async def _list(self) -> str:
        path = self._collection.path(self.namespace)
        page = await self._api.read(path, {"limit": "1"}, _METADATA_ONLY.format("List"))
        self._on_gap()
        return str(api.decode(page, type=_Page).metadata["resourceVersion"])

    async def _put(self, raw: Json) -> Ref:
        self._on_object(ref := self._ref_of(raw), raw)
        return ref


class NameWatch(ChangeWatch):
    """The server sends only the metadata of each object that changes."""

    _accept = _METADATA_ONLY.format("")


async def all_listed(watches: Sequence[Watch]) -> None:
    for watch in watches:
        await watch.listed.wait()
