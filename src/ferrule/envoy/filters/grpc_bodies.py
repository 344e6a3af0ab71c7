"""Gives a gRPC auth server a request's exact body: text in `body`, and other bytes in `raw_body`.

Envoy uses one of these fields for all requests. It alters a `body` that is not UTF-8, and most
servers do not read `raw_body`. So each call has a filter for either, and a script picks one.
"""

from collections.abc import Iterator

from envoy.extensions.filters.http.buffer.v3.buffer_pb2 import Buffer
from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz
from google.protobuf.message import Message
from msgspec.structs import replace

from ferrule.envoy.filters.parts import (
    Parts,
    edit_request,
    header_principal,
    lua_filter,
    only_if,
    removals,
)
from ferrule.model.guards import GrpcAuth, Guard
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Route

_HEADER = f"{PRIVATE_PREFIX}binary-body"
_IS_BINARY = header_principal(_HEADER, Pattern(Compare.PRESENT))


def _reads_body(guard: Guard) -> bool:
    """Whether a script must read the body for this guard.

    A script can read a body only as a whole, and a partial one may be of any size.
    """
    if not isinstance(guard, GrpcAuth):
        return False
    return bool(guard.max_body_bytes) and not (guard.partial_body or guard.body_as_bytes)


def variants(route: Route) -> Iterator[Route]:
    """The route, preceded by a copy for upgrade requests if a guard reads the body.

    An upgraded request's body never ends, so that copy does not wait for it.
    """
    if any(map(_reads_body, route.guards)):
        headers = (*route.match.headers, ("upgrade", Pattern(Compare.PRESENT)))
        guards = (
            replace(guard, body_as_bytes=True) if _reads_body(guard) else guard
            for guard in route.guards
        )
        yield replace(route, match=replace(route.match, headers=headers), guards=tuple(guards))
    yield route


def with_exact_body(auth: GrpcAuth, parts: Parts) -> Parts:
    if not _reads_body(auth):
        return parts
    buffer = Buffer(max_request_bytes={"value": auth.max_body_bytes})
    filters = [buffer, lua_filter("binary_body", header=_HEADER)]
    filters += (each for config in parts.filters for each in _for_each_kind(config))
    return parts._replace(filters=filters + edit_request(removals([_HEADER])))


def _for_each_kind(config: Message) -> list[Message]:
    if not isinstance(config, ExtAuthz):
        return [config]
    as_bytes = ExtAuthz(with_request_body={"pack_as_bytes": True})
    as_bytes.MergeFrom(config)
    as_text = only_if("text_body", {"not_id": _IS_BINARY}, config)
    return as_text + only_if("binary_body", _IS_BINARY, as_bytes)
