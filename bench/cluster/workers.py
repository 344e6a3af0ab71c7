"""How evenly a proxy's workers take the connections that come at once."""

import contextlib
import socket
from collections import Counter
from pathlib import Path

from bench import results
from bench.sampling import await_idle
from tests.support.waiting import eventually

_WORKERS, _CONNECTIONS, _TRIALS = 8, 200, 9


def _watched(envoy):
    """By epoll instance, the sockets in it. Each worker has one, and some proxies have no stats."""
    counts = Counter()
    for file in Path(f"/proc/{envoy.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed since the listing
            counts[file.name] = file.read_text().count("tfd:")
    return +counts


def _trial(envoy, client):
    """The connections of the busiest worker, and of the idlest."""
    await_idle(envoy)
    before = _watched(envoy)
    with contextlib.ExitStack() as connections:
        for _ in range(_CONNECTIONS):
            connections.enter_context(socket.create_connection((client.address, client.port)))
        eventually(lambda: (_watched(envoy) - before).total() == _CONNECTIONS)
        shares = sorted((_watched(envoy) - before).values())
    return shares[-1], shares[0] if len(shares) == _WORKERS else 0


def measure(session, budget):
    """The median trial, by the difference between those two."""
    with session.another_proxy("--concurrency", str(_WORKERS)) as (envoy, client, _):
        trials = [_trial(envoy, client) for _ in range(min(_TRIALS, budget.samples))]
    trials.sort(key=lambda shares: shares[0] - shares[1])
    yield results.Workers(*trials[len(trials) // 2])
