"""Makes changes one at a time, and times each until every proxy shows it."""

import contextlib
import functools
import itertools
import statistics
import time
from typing import NamedTuple

from bench import results
from bench.cluster import api, changes
from bench.sampling import A_ROUND, PATIENCE, Budget, answers_before, cpu_seconds
from tests.support.waiting import eventually

# The kinds whose conditions a controller writes.
_JUDGED = {"HTTPRoute", "HTTPProxy", "ListenerSet", "AuthPolicy", "BackendTLSPolicy"}
_ACCEPTED = '"status":"True"'
_PAUSE_SECONDS = 0.01  # for a controller to see its own status write
_WARM_UP = Budget(samples=3, seconds=1, fewest=1)


class _Sample(NamedTuple):
    delivered: float
    served: float
    errors: int


@contextlib.contextmanager
def prepared(session, batch):
    """Creates the objects that the changes need beforehand, and deletes them afterwards."""
    given = [each for change in batch for each in change.given]
    try:
        api.write_all(api.create, given)
        session.await_idle()
        yield
    finally:
        api.write_all(api.delete, [change.write.manifest for change in batch])
        api.write_all(api.delete, given)


def _time(change, session, writer, events, rest):
    method, manifest = change.write
    probes = [functools.partial(change.probe, client) for client in session.clients]
    for probe in probes:
        answers_before(change.before[0], probe)
    if rest is not None:
        session.await_idle()
        time.sleep(rest)
    name = f'"name":"{manifest["metadata"]["name"]}"'
    its_events = (line for line in events if name in line)

    started = time.perf_counter()
    writer.begin(change.write)
    next(its_events)
    delivered = time.perf_counter()
    answers = [answer for probe in probes for answer in answers_before(change.after, probe)]
    served = time.perf_counter()

    writer.confirm(change.write)
    if method == "POST" and manifest["kind"] in _JUDGED:
        # So that each change pays for a status write of its own.
        next(line for line in its_events if _ACCEPTED in line)
    time.sleep(_PAUSE_SECONDS)
    errors = sum(answer not in change.before for answer in answers)
    return _Sample(delivered - started, served - started, errors)


def time_each(session, batch, turns, rest=None):
    """Times as many of the prepared changes as there are turns left. See `Controller.rest`."""
    with (
        contextlib.closing(api.Writer()) as writer,
        session.cluster.watching(batch[0].write.manifest) as events,
    ):
        made = zip(batch, turns, strict=False)
        return [_time(change, session, writer, events, rest) for change, _ in made]


def time_round(session, batch, turns):
    """Returns the samples, and the controller's CPU seconds until it is idle again."""
    with prepared(session, batch):
        before = cpu_seconds(session.process)
        samples = time_each(session, batch, turns, session.controller.rest)
        session.await_idle()
        return samples, cpu_seconds(session.process) - before


def summary(samples, cpu=None):
    delivered, served, errors = zip(*samples, strict=True)
    return results.Changes(
        *results.median_and_p99(served),
        delivery=statistics.median(delivered),
        cpu=None if cpu is None else cpu / len(samples),
        samples=len(samples),
        errors=sum(errors),
    )


def next_changes(session, count, make=None):
    """By default, additions to the session's population."""
    make = make or functools.partial(changes.addition, session.population)
    return [make(number) for number in itertools.islice(session.new_numbers, count)]


def _await_statuses(session):
    """Adds a member and waits for its status, which comes after those of the whole population.

    It polls, since the API server would drop a watch that fell behind those writes.
    """
    batch = next_changes(session, 1)
    manifest = batch[0].write.manifest
    with prepared(session, batch):
        api.write_all(api.create, [manifest])
        if manifest["kind"] in _JUDGED:
            url = api.url_of(manifest)
            eventually(lambda: _ACCEPTED in session.cluster.api.get(url).text, PATIENCE)


def warm_up(session):
    _await_statuses(session)
    time_round(session, next_changes(session, _WARM_UP.samples), _WARM_UP.turns())


def in_rounds(session, budget, make=None, a_round=A_ROUND):
    turns, samples, cpu = budget.turns(), [], 0
    for turn in turns:
        batch = next_changes(session, min(a_round, budget.samples - turn), make)
        more_samples, more_cpu = time_round(session, batch, itertools.chain([turn], turns))
        samples, cpu = samples + more_samples, cpu + more_cpu
    return summary(samples, cpu)
