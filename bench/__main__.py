import argparse
import compileall
import sys
from pathlib import Path

from bench import glance, report
from bench.controllers.contour import Contour
from bench.controllers.envoy_gateway import EnvoyGateway
from bench.controllers.ferrule import SOURCE, Ferrule
from bench.controllers.istiod import Istiod
from bench.results import Changes
from bench.runner import Runner
from bench.sampling import Budget
from bench.scenarios import SCENARIOS
from bench.store import Store

_GROUPS = {"glance": [(each.scenario, size) for each in glance.FIGURES for size in each.sizes]}
_NAMES = f"The scenarios: {', '.join(SCENARIOS)}. `glance` stands for those of the first table."


def _binary(text):
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).resolve()


def _count(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least 1")
    return int(text)


def _scenarios(text):
    """Pairs of a name and a size, which may be `None`."""
    name, colon, size = text.partition(":")
    if text not in _GROUPS and name not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"there is no scenario {name}. {_NAMES}")
    return _GROUPS.get(text) or [(name, _count(size) if colon else None)]


def _parser():
    parser = argparse.ArgumentParser(
        "make bench ARGS=",
        description="Prints Markdown tables. docs/performance.md gives the method.",
        epilog=_NAMES,
    )
    add = parser.add_argument
    add("wanted", nargs="*", type=_scenarios, metavar="SCENARIO[:SIZE]", help="by default, all")
    add("--except", nargs="+", type=_scenarios, default=(), dest="skipped", metavar="SCENARIO")
    add("--sizes", type=_count, nargs="+", metavar="N", help="in place of each scenario's own")
    add("--samples", type=int, default=200, help="the most in a row of a table (%(default)s)")
    add("--seconds", type=float, default=3, help="after which a row takes no more (%(default)s)")
    add("--fewest", type=int, default=5, help="samples that a row takes anyway (%(default)s)")
    add("--changes", type=_count, default=50_000, help="made by long-run (%(default)s)")
    for peer in ("istiod", "envoy-gateway", "contour"):
        add(f"--{peer}", type=_binary, metavar="PATH", help="measure this binary too")
    add("--debounce", default="1ms", help="istiod's (%(default)s)")
    add("--limit", type=_count, default=0, metavar="SECONDS", help="for a peer's start or scenario")
    add("--without-ferrule", action="store_true", help="measure only the peers")
    add("--save", type=Path, metavar="FILE.json", help="add to its results, and print them all")
    add("--print", action="store_true", help="measure nothing, and print what is saved")
    add("--plot", type=Path, metavar="FILE.svg", help="draw the results of create")
    return parser


def _wanted(options):
    named = [pair for pairs in options.wanted for pair in pairs] or dict.fromkeys(SCENARIOS).items()
    skipped = {name for pairs in options.skipped for name, _ in pairs}
    return [
        (name, size)
        for name, own_size in named
        for size in options.sizes or [own_size]
        if name not in skipped and not options.print
    ]


def _peers(options):
    peers = (
        options.istiod and Istiod(options.istiod, options.debounce),
        options.envoy_gateway and EnvoyGateway(options.envoy_gateway),
        options.contour and Contour(options.contour),
    )
    return list(filter(None, peers))


def _creates(results):
    return [e for e in results if e.scenario == "create" and isinstance(e.figures, Changes)]


def main(arguments=None):
    parser = _parser()
    options = parser.parse_args(arguments)
    wanted, peers = _wanted(options), _peers(options)
    if min(options.samples, options.fewest) < 2:
        parser.error("--samples and --fewest must be at least 2")
    if options.without_ferrule and not peers:
        parser.error("--without-ferrule needs a peer")
    if options.print and not (options.save and options.save.is_file()):
        parser.error("--print needs --save, with a file that exists")
    if options.save and not options.save.parent.is_dir():
        parser.error(f"--save: there is no folder {options.save.parent}")
    store = Store(options.save)
    if options.plot and "create" not in dict(wanted) and not _creates(store.results):
        parser.error("--plot needs the scenario create")

    # An installed package has its bytecode, and an editable one may not.
    compileall.compile_dir(SOURCE, quiet=1)
    budget = Budget(*(getattr(options, field) for field in Budget._fields))
    runner = Runner(None if options.without_ferrule else Ferrule(), peers, budget, store)
    try:
        runner.run(wanted)
    finally:
        results = report.in_order(store.results)
        print(*glance.tables(results), *report.tables(results), *runner.failures, sep="\n\n")
        if options.plot:
            from bench import plot

            plot.draw(_creates(results), options.plot)
    return 1 if runner.failures else 0


if __name__ == "__main__":
    sys.exit(main())
