"""Finds a Gateway's running proxies, under `run` or in a cluster, and sends them one request."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

import aiohttp

from ferrule.core.ref import Ref
from ferrule.envoy.admin_access import PREFIX, UID_HEADER
from ferrule.kube.api import Api, ApiError, Json, decode
from ferrule.kube.manifests import PROXY_LABEL, name_for
from ferrule.kube.port_forward import PODS, forwarded

_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=5)
_PODS_AT_ONCE = 8


class ProxyError(Exception):
    """A proxy could not be asked. The message is for the user."""


class Request(NamedTuple):
    method: str
    path: str
    query: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}


# By the proxy's name: its answer, or why there is none.
Answers = dict[str, str | ProxyError]


async def _send(socket: str, request: Request) -> str:
    method, path, query, headers = request
    url = f"http://envoy{PREFIX}{path}"
    try:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket)) as session,
            session.request(method, url, params=query, headers=headers, timeout=_TIMEOUT) as reply,
        ):
            text = await reply.text()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ProxyError(f"It does not answer. {error}") from None
    if reply.status == HTTPStatus.NOT_FOUND and not text:
        raise ProxyError("It was started by an older Ferrule.")
    if not reply.ok:
        raise ProxyError(text.partition("\n")[0].removeprefix("error: "))
    return text


async def ask_local(admin_address: str, gateway: Ref, request: Request) -> Answers:
    try:
        async with aiohttp.request(
            "GET", f"http://{admin_address}/proxies", timeout=_TIMEOUT, raise_for_status=True
        ) as reply:
            sockets = await reply.json()
    except (aiohttp.ClientError, TimeoutError):
        message = f"No `ferrule run` answers at {admin_address}. Give --admin-address or --cluster."
        raise ProxyError(message) from None
    if gateway.path not in sockets:
        running = ", ".join(sorted(sockets)) or "none"
        raise ProxyError(f"{gateway} has no proxy. Those that have one: {running}.")
    return {gateway.path: await _send(sockets[gateway.path], request)}


def _metrics_port(pod: Json) -> int | None:
    ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", ()))
    return next((port["containerPort"] for port in ports if port.get("name") == "metrics"), None)


def _is_ready(pod: Json) -> bool:
    states = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return states.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


async def _pods(api: Api, gateway: Ref, name: str | None) -> list[Json]:
    selector = {"labelSelector": f"{PROXY_LABEL}={name_for(gateway)}"}
    listed = decode(await api.read(PODS.path(gateway.namespace), selector))["items"]
    pods = {pod["metadata"]["name"]: pod for pod in listed if _metrics_port(pod)}
    if name and name not in pods:
        raise ProxyError(f"{gateway} has no Pod {name}. It has: {', '.join(pods) or 'none'}.")
    if not (chosen := [pods[name]] if name else [*filter(_is_ready, pods.values())]):
        raise ProxyError(f"{gateway} has no ready proxy.")
    return chosen


async def ask_pods(
    api: Api, gateway: Ref, request: Request, only: str | None, just_one: bool
) -> Answers:
    turns = asyncio.Semaphore(_PODS_AT_ONCE)

    async def ask(pod: Json) -> tuple[str, str | ProxyError]:
        name, port = pod["metadata"]["name"], _metrics_port(pod) or 0
        headers = {**request.headers, UID_HEADER: pod["metadata"]["uid"]}
        try:
            async with turns, forwarded(api, gateway.namespace, name, port) as socket:
                return name, await _send(socket, request._replace(headers=headers))
        except (ApiError, ProxyError) as error:
            if isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN:
                needs = f"`get` and `create` on pods/portforward in {gateway.namespace}"
                raise ProxyError(f"Forbidden: this needs {needs}.") from None
            return name, ProxyError(str(error))

    pods = await _pods(api, gateway, only)
    return dict(await asyncio.gather(*map(ask, pods[:1] if just_one else pods)))
