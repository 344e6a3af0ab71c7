"""A Lease decides which replica writes. No replica's clock is compared with another's."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from ferrule.kube.api import Api, ApiError, Collection, Json
from ferrule.kube.logs import log
from ferrule.kube.work import first_of

_LEASES = Collection("coordination.k8s.io/v1", "Lease", "leases")
_LEASE_SECONDS = 15
_GIVE_UP_SECONDS = 10  # without a renewal, a leader stops well before another may start
_RENEW_SECONDS = 3
_POLL_SECONDS = 1


class Lease:
    def __init__(self, api: Api, namespace: str, name: str, identity: str) -> None:
        self._api = api
        self._namespace = namespace
        self._identity = identity
        self._path = _LEASES.path(namespace, name)
        self._blank: Json = {"metadata": {"name": name}, "spec": {}}
        self._seen = self._blank
        self._seen_at = -math.inf
        self._read_at = math.inf

    @property
    def is_out_of_reach(self) -> bool:
        """Whether the API server is lost, judged by the last read of the Lease, which all replicas
        poll.
        """
        return time.monotonic() > self._read_at + 2 * _RENEW_SECONDS

    @property
    def holder(self) -> str:
        return str(self._seen["spec"].get("holderIdentity", ""))

    async def contend(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead` whenever this replica holds the Lease, and cancels it on losing it."""
        while True:
            attempted_at = time.monotonic()
            if await self._acquire(attempted_at + _GIVE_UP_SECONDS):
                log.info("This replica leads.", extra={"identity": self._identity})
                await first_of(lead(), self._keep_renewing(attempted_at))
                log.warning("This replica no longer leads.")
            await asyncio.sleep(_POLL_SECONDS)

    async def release(self) -> None:
        """Gives up the Lease, so that the next leader need not wait for it to expire."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RENEW_SECONDS):
                await self._read()
                if self.holder == self._identity:
                    await self._store({"holderIdentity": ""})

    async def _keep_renewing(self, renewed_at: float) -> None:
        pause = _RENEW_SECONDS
        while self.holder == self._identity:
            deadline = renewed_at + _GIVE_UP_SECONDS
            await asyncio.sleep(min(pause, deadline - time.monotonic()))
            if (attempted_at := time.monotonic()) >= deadline:
                return
            if await self._acquire(deadline):
                renewed_at, pause = attempted_at, _RENEW_SECONDS
            else:
                pause = _POLL_SECONDS

    async def _acquire(self, deadline: float) -> bool:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await self._read()
                if self.holder not in ("", self._identity) and not self._has_expired():
                    return False
                await self._store(self._renewal())
                return True
        except (ApiError, TimeoutError) as error:
            is_lost_race = isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT
            write_log = log.debug if is_lost_race else log.warning
            write_log("Cannot claim the Lease.", extra={"error": error})
            return False

    async def _read(self) -> None:
        found = await self._api.find(self._path) or self._blank
        if found["spec"] != self._seen["spec"]:
            self._seen_at = time.monotonic()
        self._seen, self._read_at = found, time.monotonic()

    def _has_expired(self) -> bool:
        seconds: int = self._seen["spec"].get("leaseDurationSeconds", _LEASE_SECONDS)
        return time.monotonic() > self._seen_at + seconds

    def _renewal(self) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"leaseDurationSeconds": _LEASE_SECONDS, "renewTime": now}
        if self.holder == self._identity:
            return spec
        transitions = self._seen["spec"].get("leaseTransitions", -1) + 1
        return spec | {
            "holderIdentity": self._identity,
            "acquireTime": now,
            "leaseTransitions": transitions,
        }

    async def _store(self, changes: Json) -> None:
        """Fails if another replica has written since the last read."""
        body = self._seen | {"spec": self._seen["spec"] | changes}
        if self._seen is self._blank:
            self._seen = await self._api.send("POST", _LEASES.path(self._namespace), body)
        else:
            self._seen = await self._api.send("PUT", self._path, body)
        self._seen_at = time.monotonic()
