"""The benchmark still runs, at sizes too small to say anything of time."""

import contextlib
import io
import subprocess
import sys

import pytest

from bench.__main__ import main
from bench.cluster import populations
from bench.results import MIB, Memory, Result, Unfinished
from bench.scenarios import PEERS, SCENARIOS
from bench.store import Store
from ferrule.core.ref import Ref
from ferrule.translate.base.inputs import IngressSettings
from ferrule.translate.base.placement import reports
from tests.support.builders import gateway
from tests.support.cluster.layout import TOOLS
from tests.support.kuadrant import peers
from tests.support.paths import REPOSITORY
from tests.support.worlds import Translated

TINY = ("--sizes", "3", "--samples", "2", "--changes", "32")
SANDBOX = (REPOSITORY / "tests/cluster/sandbox",)


@pytest.fixture
def cluster():
    """The benchmark starts its own. This puts a test among those that run as root."""


def bench(*arguments, under=()):
    command = (*under, sys.executable, "-m", "bench", *arguments)
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=900)


def bench_here(*arguments):
    """Like `bench`, in this process, for a command that measures nothing."""
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status = main([*map(str, arguments)])
        except SystemExit as error:
            status = error.code
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def rows(done):
    """Those of all tables, each by the titles of its columns."""
    assert done.returncode == 0, done.stderr
    for table in done.stdout.split("\n\n")[1::2]:
        titles, _, *lines = (line[2:-2].split(" | ") for line in table.splitlines())
        yield from (dict(zip(titles, cells, strict=True)) for cells in lines)


def assert_measured(done, names):
    found = [row for row in rows(done) if "Scenario" in row]
    assert {row["Scenario"].strip("`") for row in found} == set(names)
    assert [row for row in found if row.get("Errors", "0") != "0"] == []


@pytest.mark.envoy
def test_the_scenarios_of_a_folder():
    names = ("run", "run-one-file", "run-memory", "check", "migrate", "start-up", "gateway-policy")
    assert_measured(bench(*names, *TINY), names)


def test_the_cost_of_a_request(cluster, program):
    program("h2load")
    program(TOOLS / "nginx/usr/sbin/nginx")
    names = ("requests", "crowded-host", "throughput", "auth-methods", "metrics-cpu")
    assert_measured(bench(*names, *TINY, under=SANDBOX), names)


def test_the_scenarios_of_a_cluster(cluster, tmp_path):
    plain = [name for name, each in SCENARIOS.items() if each.population is populations.ROUTES]
    names = {*plain, "listener-sets"} - {"proxies-10", "proxies-50", "cold-start"}
    names -= {name for name, each in SCENARIOS.items() if each.is_side_by_side}
    plot = tmp_path / "plot.svg"
    done = bench(*names, *TINY, "--plot", plot, under=SANDBOX)
    assert_measured(done, names)
    assert ">Ferrule<" in plot.read_text()


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        pytest.param(name, variable, marks=peers.needs(variable))
        for name, variable in zip(PEERS, ("ISTIOD", "ENVOY_GATEWAY", "CONTOUR"), strict=True)
    ],
)
def test_a_peer_is_measured(cluster, program, name, variable):
    program("h2load")
    names = {"create", "churn", "certificate", "requests"}
    peer = f"--{variable.lower().replace('_', '-')}={peers.given(variable)}"
    found = rows(bench(*names, *TINY, peer, "--without-ferrule", under=SANDBOX))
    assert {row["Scenario"].strip("`") for row in found if row["Controller"] == name} == names


def memory(controller, mebibytes):
    return Result("memory", 5000, controller, Memory(mebibytes * MIB, 100 * MIB))


def at_a_glance(file, *runs):
    """The cells of each row after its figure and size, by the figure."""
    for run in runs:
        store = Store(file)
        for result in run:
            store.add(result)
    found = (list(row.values()) for row in rows(bench_here("--print", "--save", file)))
    return {title: cells for title, _, *cells in found}


@pytest.mark.parametrize(
    ("ours", "verdict"), [(100, "2.0x better"), (201, "level"), (300, "1.50x **worse**")]
)
def test_a_figure_stands_beside_the_best_peers(tmp_path, ours, verdict):
    run = memory("Ferrule", ours), memory("istiod", 400), memory("Contour", 200)
    found = at_a_glance(tmp_path / "saved.json", run)
    assert found["Controller's memory"] == [f"{ours} MiB", "200 MiB", "Contour", verdict]


def test_a_later_run_replaces_only_what_it_measured(tmp_path):
    first, second = [memory("Ferrule", 50), memory("istiod", 400)], [memory("Ferrule", 100)]
    found = at_a_glance(tmp_path / "saved.json", first, second)
    assert found["Controller's memory"] == ["100 MiB", "400 MiB", "istiod", "4.0x better"]


def test_a_peer_that_ran_out_of_time_is_named(tmp_path):
    late = Result("memory", 5000, "Contour", Unfinished(60))
    run = memory("Ferrule", 100), memory("istiod", 400), late
    _, _, peer, _ = at_a_glance(tmp_path / "saved.json", run)["Controller's memory"]
    assert peer == "istiod (Contour did not finish)"


@pytest.mark.parametrize(
    "name", ["shared-prefix", "one-prefix", "hostnames", "guards", "ingress", "httpproxy"]
)
def test_the_other_populations_are_valid(name):
    ingress = IngressSettings(("ferrule",), Ref("Gateway", "infra", "edge"))
    translated = Translated(gateway(), SCENARIOS[name].population.objects(5), ingress=ingress)
    judged = translated.changes[reports]
    assert {f"app-{number}" for number in range(5)} <= {ref.name for ref in judged}
    assert [report.problems for report in judged.values() if report.problems] == []


def test_an_unknown_scenario_is_refused_by_name():
    done = bench_here("create", "crate")
    assert done.returncode == 2
    assert "there is no scenario crate" in done.stderr
