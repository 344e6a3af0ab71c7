"""What a controller takes to start, and what it holds."""

import functools
import itertools
import math
import statistics

from bench import results, workload
from bench.cluster import api, backends
from bench.cluster.backends import FIRST, SECOND
from bench.cluster.populations import ROUTES
from bench.cluster.proxy import Request
from bench.sampling import answers_before

_STARTS = 5  # a collection of garbage in the API server can double the time of one
_CHANGES_A_LIFE = 8  # three objects created, two of them edited, and three deleted
_LIVES_AT_ONCE = 100


def _resident(process):
    return process.memory_info().rss


def memory(session, _):
    session.await_idle()
    yield results.Memory(_resident(session.process), _resident(session.envoys[0]))


def cold_start(session, budget):
    turns = itertools.islice(budget.longer(_STARTS * 2).turns(), _STARTS)
    ready, served = zip(*(session.start() for _ in turns), strict=True)
    yield results.ColdStart(statistics.median(ready), statistics.median(served), len(ready))


def _live_and_go(session, numbers):
    """Each step is served before the next, so that no controller can skip one."""
    (client,) = session.clients

    def step(verb, manifests, outcome, path=""):
        api.write_all(verb, manifests)
        for number in numbers:
            request = Request(workload.hostname(number) + path)
            answers_before(outcome, functools.partial(client.outcome, request))

    objects = [each for number in numbers for each in ROUTES.member(number)]
    moved = [backends.endpoints(number, SECOND) for number in numbers]
    narrowed = [workload.route(number, under="/v2") for number in numbers]
    step(api.create, objects, FIRST)
    step(api.edit, moved, SECOND)
    step(api.edit, narrowed, 404)
    step(api.delete, objects, 404, "/v2")


def long_run(session, budget):
    """No name is used twice, so whatever a controller keeps of a deleted object adds up."""
    lives_a_quarter = math.ceil(budget.changes / (4 * _CHANGES_A_LIFE))
    sizes = [_resident(session.process)]
    for _ in range(4):
        numbers = itertools.islice(session.new_numbers, lives_a_quarter)
        while some := list(itertools.islice(numbers, _LIVES_AT_ONCE)):
            _live_and_go(session, some)
        sizes.append(_resident(session.process))
    yield results.LongRun(4 * lives_a_quarter * _CHANGES_A_LIFE, *sizes)
