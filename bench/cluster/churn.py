"""Creates routes while other routes and their endpoints change, under steady requests."""

import contextlib
import functools
import itertools

from bench import results, workload
from bench.cluster import api, backends, changes, timing
from bench.cluster.backends import FIRST, SECOND
from bench.cluster.background import in_background
from bench.cluster.populations import ROUTES
from bench.cluster.proxy import ProxyClient
from bench.sampling import answers_before, await_idle
from tests.support import builders as b

_CHURNED_ROUTES = 5
_WRITE_PAUSE, _REQUEST_PAUSE = 0.05, 0.005


def _rerouted(number, to, generation):
    """As in gateway-api-bench's route-change test, both the backend and the filters change."""
    filters = [b.response_headers(set={"x-generation": str(generation)})] if generation % 2 else []
    rule = b.rule(workload.name(to), filters=filters)
    return b.route(workload.name(number), rule, host=workload.hostname(number))


def _edits(numbers):
    for generation, backend in enumerate(itertools.cycle((SECOND, FIRST)), start=1):
        for place, number in enumerate(numbers):
            yield backends.endpoints(number, backend)
            yield _rerouted(number, numbers[(place + generation) % len(numbers)], generation)


def _churn(numbers, stop):
    """Returns how many writes it made."""
    with contextlib.closing(api.Writer()) as writer:
        for count, manifest in enumerate(_edits(numbers), start=1):
            writer.write(api.edit(manifest))
            if stop.wait(_WRITE_PAUSE):
                return count
    return None


def _request(like, numbers, stop):
    """Returns the outcome of each request, which it sends as the client `like` would."""
    client, outcomes = ProxyClient(like.address, like.port_offset), []
    for request in itertools.cycle(map(ROUTES.request, numbers)):
        outcomes.append(client.outcome(request))
        if stop.wait(_REQUEST_PAUSE):
            break
    return outcomes


def measure(session, budget):
    (client,) = session.clients
    numbers = list(itertools.islice(session.new_numbers, _CHURNED_ROUTES))
    churned = [changes.deletion(number) for number in numbers]  # each comes with a served route
    batch = timing.next_changes(session, budget.samples)
    with timing.prepared(session, churned + batch):
        for change in churned:
            answers_before(FIRST, functools.partial(change.probe, client))
        with (
            in_background(functools.partial(_request, client, numbers)) as finish_requests,
            in_background(functools.partial(_churn, numbers)) as finish_churn,
        ):
            samples = timing.time_each(session, batch, budget.turns())
            writes = finish_churn()
            await_idle(session.process)
            outcomes = finish_requests()
    yield timing.summary(samples)
    yield results.Churn(writes, len(outcomes), sum(o not in (FIRST, SECOND) for o in outcomes))
