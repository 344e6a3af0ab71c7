"""Fetches and refreshes the OIDC discovery documents that translation requests.

Policies that reach one issuer in the same way share one fetch. Those that trust other CAs, or
present another client certificate, do not, so no tenant can supply another tenant's document.
"""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ferrule.core.ref import Ref
from ferrule.discovery.fetching import FetchError, fetch_provider
from ferrule.incremental import Changes, World
from ferrule.model.hops import Tls
from ferrule.translate.policies.oidc import (
    DiscoveryRequest,
    Provider,
    ProviderEndpoint,
    discovery_requests,
    providers,
)

_REFRESH_SECONDS = 3600
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 10

Answer = Provider | str  # a string says why there is no document


def _source_key(request: DiscoveryRequest, endpoint: ProviderEndpoint) -> str:
    """Identifies an issuer and the hop that reaches it. The key is the same after a restart."""
    server, security = endpoint.hop.server, endpoint.hop.security
    tls = (security.verification, security.identity) if isinstance(security, Tls) else None
    return hashlib.sha256(repr((request.issuer, server, tls)).encode()).hexdigest()[:32]


@dataclass
class _Source:
    """One document, and the requests that share it."""

    endpoint: ProviderEndpoint
    answer: Answer | None
    requests: set[DiscoveryRequest] = field(default_factory=set)
    poller: asyncio.Task[None] | None = None


class Discovery:
    def __init__(self, world: World, on_change: Callable[[], None]) -> None:
        self.on_news: Callable[[], None] = lambda: None
        self._world = world
        self._on_change = on_change
        self._updates: asyncio.Queue[tuple[DiscoveryRequest, ProviderEndpoint | None]] = (
            asyncio.Queue()
        )
        self._sources: dict[str, _Source] = {}
        self._source_keys: dict[DiscoveryRequest, str] = {}
        self._restored: Mapping[str, Answer] = {}
        self._answers: dict[DiscoveryRequest, Answer | None] = {}
        # The requests that `start_before_commit` started.
        self._uncommitted: list[DiscoveryRequest] | None = None

    @property
    def known(self) -> dict[str, Answer]:
        """The answers in use, for `restore` after a restart.

        A failure is among them, since it shows that no proxy serves that provider's routes.
        """
        return {key: source.answer for key, source in self._sources.items() if source.answer}

    def restore(self, known: Mapping[str, Answer]) -> None:
        """Uses these answers until their providers give others."""
        self._restored = known
        for key, source in self._sources.items():
            if key in known and not isinstance(source.answer, Provider):
                self._record(source, known[key])

    @property
    def awaiting(self) -> set[Ref]:
        """The Gateways with a provider that has neither answered nor failed yet."""
        return {each.consumer.gateway for each, answer in self._answers.items() if answer is None}

    def take(self, changes: Changes) -> None:
        """Called after every commit."""
        # A request that was withdrawn before its commit is not among the changes.
        withdrawn = dict.fromkeys(self._uncommitted or ())
        self._uncommitted = []
        for request, endpoint in (withdrawn | changes[discovery_requests]).items():
            self._update(request, endpoint)

    def _update(self, request: DiscoveryRequest, endpoint: ProviderEndpoint | None) -> None:
        self._answers.setdefault(request, None)
        self._updates.put_nowait((request, endpoint))

    async def start_before_commit(self) -> None:
        """Starts the fetches as soon as the first translation has requested its documents.

        Routes would otherwise be encoded twice, first as closed, and take memory for both.
        """
        if self._uncommitted is None and self._world.is_settled(discovery_requests):
            self._uncommitted = []
            for request, _ in self._world.items(discovery_requests):
                self._uncommitted.append(request)
                self._update(request, *discovery_requests.get(self._world, request))
            await self.started()

    async def started(self) -> None:
        """Returns once the restored answers are in the world. It waits for no provider."""
        await self._updates.join()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                request, endpoint = await self._updates.get()
                if endpoint:
                    self._join(request, endpoint, tasks)
                else:
                    self._leave(request)
                    self._answers.pop(request, None)
                    self._world.put(providers, request, None)
                self._updates.task_done()

    def _join(
        self, request: DiscoveryRequest, endpoint: ProviderEndpoint, tasks: asyncio.TaskGroup
    ) -> None:
        key = _source_key(request, endpoint)
        if self._source_keys.get(request) != key:
            self._leave(request)
        self._source_keys[request] = key
        source = self._sources.setdefault(key, _Source(endpoint, self._restored.get(key)))
        source.requests.add(request)
        if source.poller is None or source.endpoint.addresses != endpoint.addresses:
            if source.poller:
                source.poller.cancel()
            source.endpoint = endpoint
            source.poller = tasks.create_task(self._poll(request, source))
        if source.answer:
            self._answer(request, source.answer)

    def _leave(self, request: DiscoveryRequest) -> None:
        if key := self._source_keys.pop(request, None):
            source = self._sources[key]
            source.requests.remove(request)
            if not source.requests and source.poller:
                source.poller.cancel()
                del self._sources[key]

    async def _poll(self, request: DiscoveryRequest, source: _Source) -> None:
        retry = _FIRST_RETRY_SECONDS
        while True:
            try:
                self._record(source, await fetch_provider(request, source.endpoint))
                pause, retry = float(_REFRESH_SECONDS), _FIRST_RETRY_SECONDS
            except FetchError as error:
                if not isinstance(source.answer, Provider):
                    self._record(source, str(error))
                pause, retry = retry, min(2 * retry, _MAX_RETRY_SECONDS)
            await asyncio.sleep(pause)

    def _record(self, source: _Source, answer: Answer) -> None:
        if answer != source.answer:
            source.answer = answer
            for request in source.requests:
                self._answer(request, answer)
            self.on_news()

    def _answer(self, request: DiscoveryRequest, answer: Answer) -> None:
        # A policy keeps its last document through an outage, even if its CAs change meanwhile.
        last = self._answers.get(request)
        if answer != last and (isinstance(answer, Provider) or not isinstance(last, Provider)):
            self._answers[request] = answer
            self._world.put(providers, request, answer)
            self._on_change()
