"""How long to measure for, and the clocks to measure with."""

import contextlib
import itertools
import signal
import time
from typing import NamedTuple

from tests.support.waiting import eventually

PATIENCE = 480  # seconds, for a controller to write the status of 40,000 routes
A_ROUND = 25  # additions before they are taken away again, so that 100 routes stay near 100
_LONGEST_WAIT = 180
_IDLE_SECONDS, _IDLE_SHARE = 0.2, 0.05


class Budget(NamedTuple):
    """A slow case gets fewer samples, not more time."""

    samples: int
    seconds: float
    fewest: int  # samples, however long they take
    changes: int = 0  # of the long run
    limit: float = 0  # seconds for a peer to start, or to finish a scenario, if it has a limit

    def turns(self, fewest=None):
        fewest = fewest or self.fewest
        deadline = time.monotonic() + self.seconds
        turns = range(self.samples)
        return itertools.takewhile(lambda turn: turn < fewest or time.monotonic() < deadline, turns)

    def longer(self, factor):
        return self._replace(seconds=self.seconds * factor)


class OutOfTimeError(Exception):
    """Not a TimeoutError, which a probe would take for a connection that failed."""


@contextlib.contextmanager
def time_limit(seconds):
    def interrupt(*_):
        raise OutOfTimeError

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def answers_before(wanted, probe, shortest_pause=0.0002):
    """Asks until the answer is `wanted`, and returns the answers that came first."""
    started, answers = time.perf_counter(), []
    while (answer := probe()) != wanted:
        answers.append(answer)
        waited = time.perf_counter() - started
        assert waited < _LONGEST_WAIT, f"the answer is still {answer!r}, not {wanted!r}"
        # Asking any faster would take the cores from a controller that has much to do.
        time.sleep(max(shortest_pause, waited / 100))
    return answers


def seconds_of(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def cpu_seconds(*processes):
    """By the clock that clock_getcpuclockid(3) names, since /proc counts whole ticks."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def await_idle(*processes):
    def are_idle():
        before = cpu_seconds(*processes)
        time.sleep(_IDLE_SECONDS)
        allowance = _IDLE_SECONDS * _IDLE_SHARE * max(1, len(processes) / 10)
        return cpu_seconds(*processes) - before < allowance

    eventually(are_idle, PATIENCE)
