"""Edits of a policy on the Gateway, each timed until hosts in all parts of the port show it."""

import contextlib
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from bench import results
from bench.cluster import api
from bench.cluster.populations import ISSUER
from bench.sampling import answers_before, cpu_seconds
from bench.workload import hostname
from tests.support.auth import builders as auth
from tests.support.cluster.layout import NODE_IP, PODS

_PROBED_HOSTS = 100
_MOST_EDITS = 6
_ADDRESSES = [f"172.{16 + (n >> 8)}.{n & 255}.0/24" for n in range(998)]
_CLIENTS = [NODE_IP, str(PODS)]
_TOKEN = ISSUER.bearer(exp=2**32)
_CLIENT_SECRET = auth.secret("infra/client", {"client-secret": "secret"})


class _Version(NamedTuple):
    policy: dict
    shows_in: Callable  # whether a reply comes from this version


def _guard(**spec):
    return auth.auth_policy("infra/all", "Gateway/edge", **spec)


def _answers(status):
    return lambda reply: reply.status == status


def _has(text):
    return lambda reply: text in str(reply.headers)


def _is_unguarded(reply):
    return reply.status == 200 and "x-ratelimit-limit" not in reply.headers


def _login(client):
    issuer = f"http://{NODE_IP}"  # a redirect to it is never followed
    endpoints = {"authorization": f"{issuer}/login", "token": f"{issuer}/token"}
    oidc = {"issuer": issuer, "endpoints": endpoints, "clientSecretRef": {"name": "client"}}
    return _Version(_guard(oidc=oidc | {"clientID": client}), _has(f"client_id={client}"))


def _limit(requests):
    policy = auth.rate_limit_policy("infra/all", "Gateway/edge", limits=[auth.limit(requests)])
    return _Version(policy, _has(str(requests)))


def _edits():
    """Each kind of edit, with the two versions that it goes back and forth between."""
    tokens = _Version(_guard(jwt=ISSUER.required(), addresses=None), _answers(200))
    yield (
        "1,000 addresses",
        _Version(_guard(addresses={"allow": _ADDRESSES + _CLIENTS}), _answers(200)),
        _Version(_guard(addresses={"allow": _ADDRESSES}), _answers(403)),
    )
    yield (
        "A JWT's audience",
        tokens,
        _Version(_guard(jwt=ISSUER.required(audiences=["x"])), _answers(403)),
    )
    yield "An OIDC client", _login("before"), _login("after")
    yield "A rate limit", _limit(987_654), _limit(876_543)
    both = _guard(jwt=ISSUER.required(), addresses={"allow": ["::1"]})
    yield "A method added or removed", tokens, _Version(both, _answers(403))


def _cost(session, write, version, token=_TOKEN):
    """The seconds until the write is live, and the CPU seconds of the controller and of Envoy."""
    processes, client = (session.process, session.envoys[0]), session.clients[0]
    hosts = map(hostname, range(0, session.size, -(-session.size // _PROBED_HOSTS)))
    with contextlib.closing(api.Writer()) as writer:
        before, started = [*map(cpu_seconds, processes)], time.perf_counter()
        writer.write(write(version.policy))
        for host in hosts:
            answers_before(True, lambda host=host: version.shows_in(client.reply(host, token)))
        seconds = time.perf_counter() - started
    session.await_idle()
    return seconds, *(cpu_seconds(each) - at for each, at in zip(processes, before, strict=True))


def measure(session, budget):
    api.write_all(api.create, [_CLIENT_SECRET])
    for name, *versions in _edits():
        _cost(session, api.create, versions[0])
        turns = zip(range(1, _MOST_EDITS + 1), budget.turns(fewest=2), strict=False)
        costs = [_cost(session, api.edit, versions[number % 2]) for number, _ in turns]
        _cost(session, api.delete, _Version(versions[0].policy, _is_unguarded), token=None)
        seconds, controller, envoy = zip(*costs, strict=True)
        medians = map(statistics.median, (seconds, controller, envoy))
        yield results.PolicyEdits(name, max(seconds), *medians, len(costs))
    api.write_all(api.delete, [_CLIENT_SECRET])
