"""Requests to the API server, in plain JSON, which may hold anything that a tenant can store."""

import asyncio
import errno
import re
import socket
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, Self, cast

import aiohttp
import msgspec
from aiohttp.connector import Connection

from ferrule import __version__
from ferrule.kube.access import Access, AccessError, Login
from ferrule.resources.base import Resource

Json = dict[str, Any]

_JSON = "application/json"
_REQUEST_SECONDS = 30
_KEEPALIVE_SECONDS = 5
_DISCOVERY_SECONDS = 2
_MAX_THROTTLED = 10  # as in client-go
LARGE_BYTES = 32 << 10  # the event loop runs between the steps of reading a larger object
_WATCH_SECONDS = 120  # a watch that outlasts this in silence has lost its connection
_READS_AT_ONCE = 64
_HANDSHAKES_AT_ONCE = 16
_TURNS_AT_ONCE = 100
_TURN_SECONDS = 1
_OUT_OF_FILES = (
    "Too many open files. Each watched namespace takes at least 12 connections: raise the hard "
    "limit on open files, or watch all namespaces."
)


class ApiError(Exception):
    """`status` is `None` where the server gave no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Collection(NamedTuple):
    """One kind at one version."""

    api_version: str
    kind: str
    plural: str

    @classmethod
    def of(cls, kind: type[Resource]) -> list[Self]:
        """The kind's collection at each version that Ferrule reads, the preferred one first."""
        versions = (f"{kind.group}/{version}".lstrip("/") for version in kind.versions)
        return [cls(version, kind.__name__, kind.plural) for version in versions]

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = namespace and f"namespaces/{namespace}"
        return "/".join(filter(None, (root, self.api_version, scope, self.plural, name)))


SECRETS = Collection("v1", "Secret", "secrets")
CRDS = Collection(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"
)


class _Response(aiohttp.ClientResponse):
    """Saves the server's certificate early, since a short response releases its connection."""

    certificate: Json

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        transport = connection.transport
        self.certificate = (transport and transport.get_extra_info("peercert")) or {}
        return await super().start(connection)


class _Connector(aiohttp.TCPConnector):
    """Opens few connections at once: hundreds of handshakes with a busy server all time out."""

    def __init__(self) -> None:
        # No limit on open connections, since each watch holds one.
        super().__init__(limit=0, socket_factory=_keepalive_socket)
        self._handshakes = asyncio.Semaphore(_HANDSHAKES_AT_ONCE)

    async def _create_connection(self, *arguments: Any, **options: Any) -> Any:
        async with self._handshakes:
            return await super()._create_connection(*arguments, **options)


class Api:
    def __init__(self, login: Login) -> None:
        self._login = login
        self._access: Access | None = None
        self._logging_in = asyncio.Lock()
        self._certificate: Json = {}
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._turns = asyncio.Semaphore(_TURNS_AT_ONCE)
        self._discovered: dict[str, tuple[float, asyncio.Task[Json | None]]] = {}

    async def __aenter__(self) -> Self:
        """Raises `AccessError`."""
        self._access = await self._login()
        self._session = aiohttp.ClientSession(
            connector=_Connector(),
            headers={"User-Agent": f"ferrule/{__version__}"},
            skip_auto_headers=["Accept-Encoding"],
            read_bufsize=1 << 22,  # a list keeps arriving while another is decoded
            response_class=_Response,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @property
    def server_names(self) -> list[str]:
        """The DNS names in the API server's verified certificate, once it has answered."""
        return [name for kind, name in self._certificate.get("subjectAltName", ()) if kind == "DNS"]

    async def read(self, path: str, query: dict[str, str], accept: str = _JSON) -> bytes:
        async with self._reads, self._request("GET", path, query, {"Accept": accept}) as response:
            return await response.read()

    async def find(self, path: str) -> Json | None:
        try:
            return cast(Json, decode(await self.read(path, {})))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def serves(self, collection: Collection) -> bool:
        """Whether the kind is installed. Callers that ask about one API version share a request."""
        version, now = collection.api_version, time.monotonic()
        if version not in self._discovered or self._discovered[version][0] < now:
            path = collection._replace(plural="").path()
            self._discovered[version] = (
                now + _DISCOVERY_SECONDS,
                asyncio.create_task(self.find(path)),
            )
        found = await asyncio.shield(self._discovered[version][1])
        return any(kind["name"] == collection.plural for kind in (found or {}).get("resources", ()))

    async def send(self, method: str, path: str, body: Json, content_type: str = _JSON) -> Json:
        headers = {"Content-Type": content_type}
        async with self._request(method, path, {}, headers, msgspec.json.encode(body)) as reply:
            return cast(Json, decode(await reply.read()))

    async def merge(self, path: str, patch: Json) -> Json:
        return await self.send("PATCH", path, patch, "application/merge-patch+json")

    async def delete(self, path: str, options: Json) -> None:
        """Succeeds if the object is already gone."""
        try:
            await self.send("DELETE", path, options)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    async def watch(
        self, path: str, query: dict[str, str], accept: str = _JSON, takes_turns: bool = False
    ) -> AsyncGenerator[Json, None]:
        """Yields events. With `takes_turns`, it waits for a shared connection, and soon ends."""
        query = query | {
            "watch": "1",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_TURN_SECONDS if takes_turns else _WATCH_SECONDS),
        }
        seconds = _WATCH_SECONDS + _REQUEST_SECONDS
        async with (
            self._turns if takes_turns else nullcontext(),
            self._request("GET", path, query, {"Accept": accept}, None, seconds) as response,
        ):
            async for line in lines(response.content.iter_any()):
                event = decode(line)
                if len(line) > LARGE_BYTES:
                    await asyncio.sleep(0)
                yield event

    @asynccontextmanager
    async def websocket(
        self, path: str, query: dict[str, str], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        try:
            access = await self._fresh_access()
            login = [("Authorization", access.authorization)] if access.authorization else []
            async with asyncio.timeout(_REQUEST_SECONDS):
                socket = await self._session.ws_connect(
                    f"{access.server}/{path}",
                    params=query,
                    protocols=[protocol],
                    headers=[*login, *access.impersonation],
                    **access.options,
                )
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError(f"The API server answered {error.status}.", error.status) from None
        except (aiohttp.ClientError, OSError, AccessError) as error:
            raise ApiError(str(error) or "The API server did not answer in time.") from None
        async with socket:
            yield socket

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        headers: dict[str, str],
        body: bytes | None = None,
        seconds: float = _REQUEST_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            access = await self._fresh_access()
            if access.authorization:
                headers["Authorization"] = access.authorization
            send = partial(
                self._session.request,
                method,
                f"{access.server}/{path}",
                params=query,
                headers=[*headers.items(), *access.impersonation],
                data=body,
                timeout=aiohttp.ClientTimeout(seconds, sock_connect=5),
                **access.options,
            )
            async with await _unthrottled(send) as response:
                self._certificate = cast(_Response, response).certificate
                if response.status == HTTPStatus.UNAUTHORIZED and self._access is access:
                    self._access = None
                if not response.ok:
                    raise ApiError(await _error_message(response), response.status)
                yield response
        except (aiohttp.ClientError, OSError, AccessError) as error:
            if isinstance(error, OSError) and error.errno == errno.EMFILE:
                raise ApiError(_OUT_OF_FILES) from None
            raise ApiError(str(error) or "The API server did not answer in time.") from None

    async def _fresh_access(self) -> Access:
        async with self._logging_in:
            if self._access is None or self._access.stale_at < time.monotonic():
                self._access = await self._login()
            return self._access


async def _unthrottled(
    send: Callable[[], Awaitable[aiohttp.ClientResponse]],
) -> aiohttp.ClientResponse:
    """Sends a request again while a busy server answers 429, after the pause that it asks for."""
    for _ in range(_MAX_THROTTLED):
        response = await send()
        if response.status != HTTPStatus.TOO_MANY_REQUESTS:
            return response
        await response.read()
        pause = response.headers.get("Retry-After", "")
        await asyncio.sleep(min(int(pause), _REQUEST_SECONDS) if pause.isdecimal() else 1)
    return await send()


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket with TCP keepalive. A watch sends nothing, and would miss a dead connection."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
        sock.setsockopt(socket.IPPROTO_TCP, option, _KEEPALIVE_SECONDS)
    return sock


async def _error_message(response: aiohttp.ClientResponse) -> str:
    await response.read()  # or the connection could not be used again
    if response.content_type == _JSON:
        return str((await response.json()).get("message"))
    return f"{response.status} {response.reason} for {response.url.path}"


_MAX_DEPTH = 100
_TEXT_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(?P<opens>[\[{])|(?P<closes>[\]}])')


def decode(data: bytes | msgspec.Raw, type: Any = Any) -> Any:
    """Drops very deep nesting: `managedFields` may have 10,000 levels, and is never read."""
    try:
        return msgspec.json.decode(data, type=type)
    except RecursionError:
        return msgspec.json.decode(_shallow(bytes(data)), type=type)


def _shallow(data: bytes) -> bytes:
    """The JSON with every array and object at `_MAX_DEPTH` emptied."""
    kept, start, depth = [], 0, 0
    for token in _TEXT_OR_BRACKET.finditer(data):
        if token["opens"]:
            depth += 1
            if depth == _MAX_DEPTH:
                kept.append(data[start : token.end()])
        elif token["closes"]:
            if depth == _MAX_DEPTH:
                start = token.start()
            depth -= 1
    return b"".join([*kept, data[start:]])


async def lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Split on the newline byte alone: an annotation may hold any other kind of line break."""
    begun: list[bytes] = []
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun.clear()
        begun.append(rest)
