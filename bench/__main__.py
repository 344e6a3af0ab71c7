import argparse
import compileall
import sys
from pathlib import Path

import ferrule
from bench import report
from bench.cluster.controllers import Ferrule, Istiod
from bench.runner import Runner
from bench.sampling import Budget
from bench.scenarios import SCENARIOS


def _parse():
    parser = argparse.ArgumentParser(
        "make bench ARGS=",
        description="Prints Markdown tables. docs/performance.md gives the method.",
        epilog=f"The scenarios: {', '.join(SCENARIOS)}.",
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="all of them, if none is named")
    add("--except", nargs="+", default=(), dest="skipped", metavar="SCENARIO")
    add("--sizes", type=int, nargs="+", metavar="N", help="in place of each scenario's own")
    add("--samples", type=int, default=200, help="the most in a row of a table (%(default)s)")
    add("--seconds", type=float, default=3, help="after which a row takes no more (%(default)s)")
    add("--changes", type=int, default=50_000, help="made by long-run (%(default)s)")
    add("--istiod", type=Path, metavar="PATH", help="measure this binary too")
    add("--debounce", default="1ms", help="istiod's (%(default)s)")
    add("--without-ferrule", action="store_true", help="measure only istiod in the cluster")
    add("--plot", type=Path, metavar="FILE.svg", help="draw the results of create")
    options = parser.parse_args()

    if unknown := {*options.scenarios, *options.skipped} - SCENARIOS.keys():
        parser.error(f"there is no scenario {', '.join(sorted(unknown))}. {parser.epilog}")
    options.scenarios = set(options.scenarios or SCENARIOS) - set(options.skipped)
    if options.samples < 2 or min([options.changes, *(options.sizes or ())]) < 1:
        parser.error("--samples must be at least 2, and --sizes and --changes at least 1")
    if options.istiod and not options.istiod.is_file():
        parser.error(f"--istiod: there is no file {options.istiod}")
    if options.without_ferrule and not options.istiod:
        parser.error("--without-ferrule needs --istiod")
    if options.plot and "create" not in options.scenarios:
        parser.error("--plot needs the scenario create")
    return options


def main():
    options = _parse()
    # An installed package has its bytecode, and an editable one may not.
    compileall.compile_dir(Path(ferrule.__file__).parent, quiet=1)
    runner = Runner(
        None if options.without_ferrule else Ferrule(),
        options.istiod and Istiod(options.istiod.resolve(), options.debounce),
        Budget(options.samples, options.seconds, options.changes),
        options.sizes,
    )
    try:
        runner.run(options.scenarios)
    finally:
        results = sorted(runner.results, key=lambda each: list(SCENARIOS).index(each.scenario))
        print(*report.tables(results), *runner.failures, sep="\n\n")
        if options.plot:
            from bench import plot

            plot.draw([each for each in results if each.scenario == "create"], options.plot)
    return 1 if runner.failures else 0


sys.exit(main())
