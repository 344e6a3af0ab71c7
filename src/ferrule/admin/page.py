"""Serves the read-only admin page and its JSON API."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from ferrule.admin.lists import Lists
from ferrule.admin.live import Live
from ferrule.admin.replica_state import ReplicaState, replica_state
from ferrule.inspect.counts import Expiries
from ferrule.inspect.explain import explaining
from ferrule.inspect.requests import RequestError, parse_request
from ferrule.inspect.searching import SearchError
from ferrule.inspect.verdicts import parse_client
from ferrule.model.hostnames import ip_of

_Query = Mapping[str, str]
_Endpoint = Callable[[_Query], Awaitable[object]]

_STATIC = Path(__file__).with_name("static")
_STARTING = {"error": "The controller is starting, and has not read everything yet."}
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def _is_loopback(address: str | None) -> bool:
    ip = ip_of(address or "")
    return ip is not None and ip.is_loopback


def _is_local(request: web.Request) -> bool:
    """Whether the request comes straight from this machine.

    Checking Host stops DNS rebinding. Its port is ignored, since a port-forward changes it.
    """
    name = request.headers.get("host", "").lower()
    name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    own_address = (request.get_extra_info("sockname") or [""])[0]
    is_relayed = "x-forwarded-for" in request.headers or "forwarded" in request.headers
    ends = (request.remote, own_address, "::1" if name == "localhost" else name)
    return all(map(_is_loopback, ends)) and not is_relayed


def _only_locally(handler: Handler) -> Handler:
    async def answer(request: web.Request) -> web.StreamResponse:
        if not _is_local(request):
            raise web.HTTPForbidden(text="The page answers only on loopback. Use a port-forward.\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    return answer


def _json(value: Any, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def _window(query: _Query) -> tuple[str, int]:
    """The search and the page that a request for a list asks for."""
    page = query.get("page", "")
    return query.get("q", ""), int(page) if page.isdecimal() and len(page) < 10 else 1


class Page:
    def __init__(self, live: Live, expiries: Expiries) -> None:
        self._live = live
        self._lists = Lists(live, expiries)
        # Another replica, or this one after a restart, has the same revision numbers.
        self._instance = secrets.token_hex(4)

    def routes(self) -> list[web.RouteDef]:
        lists = self._lists
        endpoints: dict[str, _Endpoint] = {
            "pulse": self._pulse,
            "counts": lambda _: lists.counts(),
            "rules": lambda query: lists.rules(*_window(query)),
            "details": lambda query: lists.details(query.get("id", "")),
            "problems": lambda query: lists.problems(*_window(query)),
            "certificates": lambda query: lists.certificates(*_window(query)),
            "holders": lambda query: lists.holders(query.get("id", ""), *_window(query)),
            "proxies": lambda query: lists.proxies(*_window(query)),
            "explain": self._explain,
        }
        handlers: dict[str, Handler] = {
            "/": self._file,
            r"/static/{name:[a-z]+\.(?:css|js)}": self._file,
            **{f"/api/{name}": partial(self._answer, it) for name, it in endpoints.items()},
        }
        return [web.get(path, _only_locally(handler)) for path, handler in handlers.items()]

    async def _file(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_STATIC / request.match_info.get("name", "index.html"))

    async def _answer(self, endpoint: _Endpoint, request: web.Request) -> web.Response:
        if not self._live.has_started():
            return _json(_STARTING, 503)
        try:
            return _json(await endpoint(request.query))
        except (RequestError, SearchError) as error:
            return _json({"error": str(error)}, 400)

    async def _pulse(self, _: _Query) -> object:
        """What the page polls. The version changes whenever any other answer may have."""
        proxies = hash(frozenset(self._live.proxies()))
        leader, is_cut_off = dict(replica_state.items(self._live.world)).get(None, ReplicaState())
        version = f"{self._instance} {self._live.world.revision} {proxies}"
        return {"version": version, "leader": leader, "isCutOff": is_cut_off}

    async def _explain(self, query: _Query) -> object:
        headers = filter(None, query.get("headers", "").splitlines())
        asked = parse_request(query.get("url", "").strip(), query.get("method", "GET"), headers)
        client = parse_client(
            filter(None, query.get("claims", "").splitlines()),
            query.get("user"),
            query.get("apiClient"),
            query.get("certificateNames", "").split(),
            query.get("clientAddress", "").strip(),
        )
        return await self._live.in_turns(explaining(self._live.world, asked, None, client))
