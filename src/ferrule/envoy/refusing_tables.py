"""The route tables to which the scope key sends requests that no host may serve."""

from collections.abc import Collection, Iterator
from typing import Any

from envoy.config.route.v3.route_pb2 import RouteConfiguration

from ferrule.envoy import routes, shards, sni_binding
from ferrule.envoy.matchers import header_matchers
from ferrule.envoy.resource import XdsResource, serialise
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.ambiguity import SOUND_HOST


def _bad_request(*headers: tuple[str, Pattern]) -> dict[str, Any]:
    match = {"prefix": "", "headers": header_matchers(headers)}
    return {"name": "ambiguous host or path", "match": match, "direct_response": {"status": 400}}


def _table(port: int, number: int, hosts: list[dict[str, Any]]) -> Iterator[XdsResource]:
    name = shards.table_name(port, shards.Table(number))
    yield routes.route_table(name, [serialise(RouteConfiguration(virtual_hosts=hosts))])
    yield shards.scope(port, number, name)


def ambiguous(port: int) -> Iterator[XdsResource]:
    """A table that answers 400, for a request whose host, path or method is ambiguous."""
    host = {"name": "any", "domains": [ANY_HOST], "routes": [_bad_request()]}
    return _table(port, shards.AMBIGUOUS, [host])


def misdirected(port: int, listener_hostnames: Collection[str]) -> Iterator[XdsResource]:
    """A table for a Host other than the connection's: 421 if another listener has it, else 404."""
    unsound = _bad_request((":authority", Pattern(Compare.REGEX, SOUND_HOST, negated=True)))
    known = {"name": "known", "domains": sorted(listener_hostnames)}
    hosts: list[dict[str, Any]] = [known | {"routes": [unsound, sni_binding.misdirected()]}]
    if ANY_HOST not in listener_hostnames:
        hosts.append({"name": "unknown", "domains": [ANY_HOST], "routes": [unsound]})
    return _table(port, shards.MISDIRECTED, hosts)
