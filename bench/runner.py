"""Runs scenarios so that they share what is slow to set up, and so that one may fail alone."""

import sys
import time
import traceback
from collections import defaultdict

from bench import report
from bench.cluster import timing
from bench.cluster.session import Session
from bench.cluster.stage import Stage
from bench.results import Result
from bench.scenarios import SCENARIOS


class Runner:
    def __init__(self, ferrule, istiod, budget, sizes=None):
        """Either controller may be `None`. `sizes` take the place of each scenario's own."""
        self.results, self.failures = [], []
        self._ferrule, self._istiod, self._budget = ferrule, istiod, budget
        self._sizes = sizes
        self._started = time.monotonic()

    def run(self, names):
        plan = defaultdict(list)
        for name, scenario in SCENARIOS.items():
            if name in names:
                for size in (any(scenario.sizes) and self._sizes) or scenario.sizes:
                    plan[scenario.population, size].append(name)
        for population, size in [key for key in plan if key[0] is None]:
            self._without_cluster(plan.pop((population, size)), size)
        if plan:
            self._in_cluster(plan)

    def _without_cluster(self, names, size):
        for name in names:
            try:
                for whose, figures in SCENARIOS[name].measure(size, self._budget, self._istiod):
                    self._record(Result(name, size, whose, figures))
            except Exception:
                self._fail(f"{name}, at size {size}")

    def _in_cluster(self, plan):
        with Stage() as stage:
            # From small to large, since the populations have their Services in common.
            for population, size in sorted(plan, key=lambda key: key[0].routes_a_member * key[1]):
                names = plan[population, size]
                self._say(f"Loading {size:,} for {', '.join(names)}")
                stage.hold(population.objects(size))
                for controller in filter(None, (self._ferrule, self._istiod)):
                    left = [name for name in names if self._suits(controller, name, size)]
                    while left:
                        self._until_one_fails(Session(stage, controller, population, size), left)

    def _suits(self, controller, name, size):
        scenario = SCENARIOS[name]
        is_wanted = self._sizes or size not in scenario.too_slow_for_istiod
        return controller is self._ferrule or (scenario.suits_istiod and is_wanted)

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
                    for figures in SCENARIOS[left[0]].measure(session, self._budget):
                        self._record(Result(left[0], size, controller, figures))
                    del left[0]
        except Exception:
            name = left.pop(0) if left else "the clean-up"
            self._fail(f"{name}, at size {size}, with {controller}")

    def _record(self, result):
        self.results.append(result)
        self._say(report.row(result))

    def _fail(self, what):
        self.failures.append(f"Failed: {what}.")
        self._say(f"{self.failures[-1]}\n{traceback.format_exc()}")

    def _say(self, text):
        print(f"{time.monotonic() - self._started:4.0f} s  {text}", file=sys.stderr, flush=True)
