"""Runs scenarios so that they share what is slow to set up, and so that one may fail alone."""

import sys
import time
import traceback
from collections import defaultdict

from bench import report
from bench.cluster import timing
from bench.cluster.controllers import Ferrule
from bench.cluster.session import Session
from bench.cluster.stage import Stage
from bench.results import Result
from bench.scenarios import SCENARIOS


class Runner:
    def __init__(self, controllers, budget):
        self.results, self.failures = [], []
        self._controllers, self._budget = controllers, budget
        self._started = time.monotonic()

    def run(self, names, sizes=None):
        """`sizes` take the place of each scenario's own."""
        casts = defaultdict(list)
        for name, scenario in SCENARIOS.items():
            if name in names:
                for size in sizes if sizes and any(scenario.sizes) else scenario.sizes:
                    casts[scenario.population, size].append(name)
        for population, size in [key for key in casts if key[0] is None]:
            self._without_cluster(casts.pop((population, size)), size)
        if casts:
            self._in_cluster(casts)

    def _without_cluster(self, names, size):
        for name in names:
            try:
                self._measure(name, size, Ferrule.name, size)
            except Exception:
                self._fail(name, size, Ferrule.name)

    def _in_cluster(self, casts):
        with Stage() as stage:
            # From small to large, since the populations have their Services in common.
            for population, size in sorted(casts, key=lambda key: key[0].routes_a_member * key[1]):
                names = casts[population, size]
                self._say(f"Loading {size:,} for {', '.join(names)}")
                stage.hold(population.objects(size))
                for controller in self._controllers:
                    is_ours = isinstance(controller, Ferrule)
                    left = [name for name in names if is_ours or SCENARIOS[name].suits_istiod]
                    while left:
                        self._until_one_fails(Session(stage, controller, population, size), left)

    def _until_one_fails(self, session, left):
        """Takes from `left` the scenarios that it has tried."""
        size, controller = session.size, session.controller.name
        self._say(f"Starting {controller}")
        try:
            with session:
                self._say(f"{controller} serves")
                timing.warm_up(session)
                self._say(f"{controller} has written every status")
                while left:
                    self._measure(left[0], size, controller, session)
                    del left[0]
        except Exception:
            self._fail(left.pop(0) if left else "the clean-up", size, controller)

    def _measure(self, name, size, controller, subject):
        for figures in SCENARIOS[name].measure(subject, self._budget):
            self.results.append(Result(name, size, controller, figures))
            self._say(report.row(self.results[-1]))

    def _fail(self, name, size, controller):
        self.failures.append(f"Failed: {name}, at size {size}, with {controller}.")
        self._say(f"{self.failures[-1]}\n{traceback.format_exc()}")

    def _say(self, text):
        print(f"{time.monotonic() - self._started:4.0f} s  {text}", file=sys.stderr, flush=True)
