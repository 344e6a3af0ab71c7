"""gateway-api-bench's attached-routes test: how soon a Gateway's status counts new routes."""

import json
import time

from bench import results
from bench.cluster import api, timing
from bench.cluster.control_plane import GATEWAY
from bench.sampling import A_ROUND, answers_before

_BURST = 100


def _count_in(gateway):
    listeners = gateway["status"]["listeners"]
    return next(each["attachedRoutes"] for each in listeners if each["name"] == "http")


def _attached_routes(session):
    return _count_in(session.cluster.api.get(api.url_of(GATEWAY)).json())


def measure(session, budget):
    additions = timing.next_changes(session, min(A_ROUND, budget.samples))
    batch = [
        change._replace(probe=lambda _: _attached_routes(session), before=(count,), after=count + 1)
        for count, change in enumerate(additions, start=session.size)
    ]
    yield timing.summary(*timing.time_round(session, batch, budget.turns()))


def burst(session, budget):
    """A prompt count is worth less if every route of a burst costs a write of the Gateway."""
    batch = timing.next_changes(session, min(_BURST, budget.samples))
    with timing.prepared(session, batch):
        answers_before(session.size, lambda: _attached_routes(session))
        with session.cluster.watching(GATEWAY) as events:
            started = time.perf_counter()
            api.write_all(api.create, [change.write.manifest for change in batch])
            counts = (_count_in(json.loads(line)["object"]) for line in events)
            wanted = session.size + len(batch)
            writes = next(writes for writes, count in enumerate(counts, 1) if count == wanted)
            seconds = time.perf_counter() - started
    yield results.Burst(len(batch), writes, seconds)
