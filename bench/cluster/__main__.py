import argparse
from pathlib import Path

from bench.cluster.controllers import Ferrule, Istiod
from bench.cluster.measure import WARM_UP_ROUNDS, measure
from bench.cluster.stage import Stage
from bench.measure import ADDITIONS_A_ROUND

parser = argparse.ArgumentParser(
    "make bench-cluster ARGS=", description="The cost of creating one route in a cluster."
)
parser.add_argument("--routes", type=int, nargs="+", default=[100, 5000])
parser.add_argument("--rounds", type=int, default=4, help=f"of {ADDITIONS_A_ROUND} additions")
parser.add_argument("--istiod", type=Path, metavar="PATH", help="measure this binary too")
options = parser.parse_args()
if min(options.rounds, *options.routes) < 1:
    parser.error("--routes and --rounds must be at least 1")
if options.istiod and not options.istiod.is_file():
    parser.error(f"--istiod: there is no file {options.istiod}")

controllers = [Ferrule(), *([Istiod(options.istiod.resolve())] if options.istiod else [])]
print(
    "| Controller | Routes | Create to 200 | p99 | API server alone | CPU a change | Memory "
    "| Cold start to ready | To first 200 |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)
with Stage() as stage:
    for routes in sorted(options.routes):
        stage.grow(routes, spare_services=sum(WARM_UP_ROUNDS) + options.rounds * ADDITIONS_A_ROUND)
        for controller in controllers:
            got = measure(stage, controller, options.rounds)
            print(
                f"| {controller.name} | {routes:,} | {got.median_ms:.1f} ms | {got.p99_ms:.1f} ms "
                f"| {got.delivery_ms:.1f} ms | {got.cpu_ms:.1f} ms | {got.memory_mib:.0f} MiB "
                f"| {got.ready_s:.1f} s | {got.cold_start_s:.1f} s |",
                flush=True,
            )
