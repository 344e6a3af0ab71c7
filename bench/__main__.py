import argparse
import tempfile
from pathlib import Path

from bench.measure import ADDITIONS_A_ROUND, measure
from bench.workload import LAYOUTS
from tests.support.servers import Backend

parser = argparse.ArgumentParser("make bench ARGS=", description="The cost of adding one route.")
parser.add_argument("--routes", type=int, nargs="+", default=[100, 5000])
parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
parser.add_argument("--rounds", type=int, default=8, help=f"of {ADDITIONS_A_ROUND} additions")
options = parser.parse_args()

backend = Backend("bench")
print("| Layout | Routes | Save to 200 | p99 | CPU a change | Memory | Cold start | `check` |")
print("|---|--:|--:|--:|--:|--:|--:|--:|")
for layout in options.layouts:
    results = []
    for routes in options.routes:
        with tempfile.TemporaryDirectory() as folder:
            got = measure(Path(folder), layout, routes, backend.port, options.rounds)
        results.append(got)
        print(
            f"| {layout} | {routes:,} | {got.median_ms:.1f} ms | {got.p99_ms:.1f} ms "
            f"| {got.cpu_ms:.1f} ms | {got.memory_mb:.0f} MB "
            f"| {got.cold_start_s:.1f} s | {got.check_s:.1f} s |",
            flush=True,
        )
    first, last = results[0], results[-1]
    time, cpu = last.median_ms / first.median_ms, last.cpu_ms / first.cpu_ms
    print(f"| | growth | {time:.2f}x | | {cpu:.2f}x | | | |")
