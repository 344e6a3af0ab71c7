"""Runs scenarios so that they share what is slow to set up, and so that one may fail alone."""

import contextlib
import functools
import sys
import time
import traceback
from collections import defaultdict

from bench import report
from bench.cluster import timing
from bench.cluster.control_plane import BenchCluster
from bench.cluster.session import Session
from bench.requests.lineup import Lineup
from bench.results import Result, Unfinished
from bench.sampling import OutOfTimeError, time_limit
from bench.scenarios import SCENARIOS

_MOST_FAILED_STARTS = 2


class Runner:
    def __init__(self, ferrule, peers, budget, store):
        """`ferrule` may be `None`."""
        self.failures = []
        self._ferrule, self._peers, self._budget, self._store = ferrule, peers, budget, store
        self._started = time.monotonic()
        self._stack = contextlib.ExitStack()

    def run(self, wanted):
        """`wanted` has pairs of a scenario's name and a size, or `None` for its own sizes."""
        plan = defaultdict(lambda: defaultdict(set))
        self._on_request = {pair for pair in wanted if pair[1]}
        for name, size in wanted:
            scenario = SCENARIOS[name]
            for each in [size] if size and any(scenario.sizes) else scenario.sizes:
                plan[scenario.population][each].add(name)
        with self._stack:
            # A cluster would compete for the cores with the scenarios that need none.
            for population in sorted(plan, key=bool):
                # From small to large, since a population only has to grow.
                for size in sorted(plan[population], key=lambda size: size or 0):
                    names = [name for name in SCENARIOS if name in plan[population][size]]
                    self._among(population, size, names)

    def _among(self, population, size, names):
        if population is None:
            for name in names:
                self._at_once(name, size, size)
            return
        in_turns = [name for name in names if not SCENARIOS[name].is_side_by_side]
        for controller in filter(None, (self._ferrule, *self._peers)):
            if left := [name for name in in_turns if self._suits(controller, name, size)]:
                self._in_sessions(controller, controller.in_place_of(population), size, left)
        for name in (name for name in names if name not in in_turns):
            cluster = self._holding(population, size) if self._peers else None
            attempt = functools.partial(self._attempt, name, size)
            lineup = Lineup(population, size, bool(self._ferrule), self._peers, cluster, attempt)
            self._at_once(name, size, lineup)

    def _suits(self, controller, name, size):
        scenario = SCENARIOS[name]
        is_wanted = (name, size) in self._on_request or size not in scenario.too_slow_for_peers
        return controller is self._ferrule or (controller.name in scenario.peers and is_wanted)

    @functools.cached_property
    def _cluster(self):
        self._say("Starting the cluster")
        crds = [crd for peer in self._peers for crd in peer.crds]
        return self._stack.enter_context(BenchCluster(crds))

    def _holding(self, population, size):
        if self._cluster.hold(population, size):
            self._say(f"Loaded {size:,}")
        return self._cluster

    def _at_once(self, name, size, subject):
        try:
            for whose, figures in SCENARIOS[name].measure(subject, self._budget):
                self._record(Result(name, size, whose, figures))
        except Exception:
            self._fail(f"{name}, at size {size}")

    def _in_sessions(self, controller, population, size, left):
        """All in one session, but for a new one after a scenario that did not finish."""
        cluster, failed_starts = self._holding(population, size), 0
        while left and failed_starts < _MOST_FAILED_STARTS:
            self._say(f"Starting {controller.name}")
            name = None
            try:
                with contextlib.ExitStack() as stack:
                    with self._limit_for(controller):
                        session = Session(cluster, controller, population, size)
                        timing.warm_up(stack.enter_context(session))
                    self._say("Warmed up")
                    while left:
                        name = left.pop(0)
                        with self._limit_for(controller):
                            for figures in SCENARIOS[name].measure(session, self._budget):
                                self._record(Result(name, size, controller.name, figures))
            except Exception as error:
                self._give_up([name] if name else left, size, controller, error)
                if not name:
                    failed_starts += _MOST_FAILED_STARTS if isinstance(error, OutOfTimeError) else 1

    @contextlib.contextmanager
    def _attempt(self, name, size, peer):
        self._say(f"Starting {peer.name}")
        try:
            with self._limit_for(peer):
                yield
        except Exception as error:
            self._give_up([name], size, peer, error)

    def _limit_for(self, controller):
        return time_limit(0 if controller is self._ferrule else self._budget.limit)

    def _give_up(self, names, size, controller, error):
        """A peer that runs out of time has that as its result. Any other error is a failure."""
        if not isinstance(error, OutOfTimeError):
            self._fail(f"{', '.join(names)}, at size {size}, with {controller.name}")
            return
        self._say("\n".join(["Out of time", *getattr(error, "__notes__", ())]))
        for name in names:
            self._record(Result(name, size, controller.name, Unfinished(self._budget.limit)))

    def _record(self, result):
        self._store.add(result)
        self._say(report.row(result))

    def _fail(self, what):
        self.failures.append(f"Failed: {what}.")
        self._say(f"{self.failures[-1]}\n{traceback.format_exc()}")

    def _say(self, text):
        print(f"{time.monotonic() - self._started:4.0f} s  {text}", file=sys.stderr, flush=True)
