"""The commands that read a folder of manifests."""

import contextlib
import functools
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import trustme
import yaml

from bench import nginx_cluster, results, workload
from bench.sampling import A_ROUND, PATIENCE, answers_before, await_idle, cpu_seconds, seconds_of
from tests.support import builders as b
from tests.support.running import Ferrule
from tests.support.servers import Backend
from tests.support.waiting import eventually

_MOST_COMMANDS = 5
_ROUTES_A_FILE = 100


def _text(*objects):
    return yaml.dump_all(b.flattened(objects), Dumper=yaml.CSafeDumper, explicit_start=True)


class _Manifests:
    def __init__(self, folder, routes, one_file, backend_port):
        self.folder = folder
        self._backend_port = backend_port
        self._one_file = one_file
        self._added = []
        self._base = [self._app(number) for number in range(routes)]
        (folder / "gateway.yaml").write_text(_text(b.gateway()))
        if one_file:
            self.reset()
        else:
            for number, text in enumerate(self._base):
                self._file(number).write_text(text)

    def _app(self, number):
        return _text(workload.service(number, self._backend_port), workload.route(number))

    def _file(self, number):
        return self.folder / ("routes.yaml" if self._one_file else f"app-{number}.yaml")

    def add(self, number):
        """Returns the time at which the save began."""
        text, path = self._app(number), self._file(number)
        self._added.append(path)
        started = time.perf_counter()
        with path.open("a") as file:
            file.write(text)
        return started

    def reset(self):
        """Takes the added routes away again."""
        if self._one_file:
            self._file(0).write_text("".join(self._base))
        else:
            for path in self._added:
                path.unlink()
        self._added.clear()


@contextlib.contextmanager
def _manifests(routes, one_file=False):
    with contextlib.ExitStack() as stack:
        backend = Backend("bench")
        stack.callback(backend.stop)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield _Manifests(folder, routes, one_file, backend.port)


def _round(ferrule, manifests, numbers):
    """Returns the seconds from save to 200 of each addition, their CPU seconds, and the errors."""
    process = psutil.Process(ferrule.process.pid)
    seconds, errors, hosts = [], 0, []
    cpu_before = cpu_seconds(process)
    with contextlib.closing(ferrule.client()) as client:
        for number in numbers:
            hosts.append(workload.hostname(number))
            started = manifests.add(number)
            answers = answers_before(200, lambda: client.ask(hosts[-1]).status)
            seconds.append(time.perf_counter() - started)
            errors += sum(answer != 404 for answer in answers)
    cpu = cpu_seconds(process) - cpu_before
    manifests.reset()
    for host in hosts:
        ferrule.comes_to(404, host)
    return seconds, cpu, errors


def run(routes, budget, one_file=False):
    with _manifests(routes, one_file) as manifests, contextlib.ExitStack() as stack:
        ferrule = Ferrule(manifests.folder, strict=False)
        stack.callback(ferrule.stop)
        started = time.perf_counter()
        ferrule.start(output="text", ready=False, quiet=True)
        eventually(lambda: ferrule.outcome(workload.hostname(routes - 1)) == "bench", PATIENCE)
        cold_start = time.perf_counter() - started
        eventually(ferrule.is_ready)

        numbers = itertools.count(routes)
        _round(ferrule, manifests, itertools.islice(numbers, A_ROUND))  # to warm up
        remaining = (next(numbers) for _ in budget.turns())
        seconds, cpu, errors = [], 0, 0
        for first in remaining:
            batch = itertools.chain([first], itertools.islice(remaining, A_ROUND - 1))
            more_seconds, more_cpu, more_errors = _round(ferrule, manifests, batch)
            seconds, cpu, errors = seconds + more_seconds, cpu + more_cpu, errors + more_errors
        memory = psutil.Process(ferrule.process.pid).memory_info().rss
    median, p99 = results.median_and_p99(seconds)
    return results.Folder(median, p99, cpu / len(seconds), memory, cold_start, len(seconds), errors)


def memory(routes, _):
    """An API server takes ten minutes to store 50,000 routes and their statuses."""
    with contextlib.ExitStack() as stack:
        backend = Backend("bench")
        stack.callback(backend.stop)
        ferrule = Ferrule(Path(stack.enter_context(tempfile.TemporaryDirectory())), strict=False)
        stack.callback(ferrule.stop)
        ferrule.save(b.gateway())
        for first in range(0, routes, _ROUTES_A_FILE):
            numbers = range(routes)[first : first + _ROUTES_A_FILE]
            apps = [(workload.service(n, backend.port), workload.route(n)) for n in numbers]
            ferrule.save(file=f"apps-{first}.yaml", text=workload.documents(apps))
        ferrule.start(ready=False, quiet=True)
        eventually(ferrule.is_ready, PATIENCE)
        ferrule.comes_to("bench", workload.hostname(routes - 1))
        processes = psutil.Process(ferrule.process.pid), *ferrule.envoys()
        await_idle(processes[0])
        return results.Memory(*(each.memory_info().rss for each in processes))


def _command(budget, *arguments, stderr=None):
    command = (sys.executable, "-m", "ferrule", *arguments)
    once = functools.partial(
        subprocess.run, command, check=True, stdout=subprocess.DEVNULL, stderr=stderr
    )
    turns = itertools.islice(budget.turns(fewest=1), _MOST_COMMANDS)
    seconds = [seconds_of(once) for _ in turns]
    return results.Command(statistics.median(seconds), len(seconds))


def check(routes, budget):
    with _manifests(routes) as manifests:
        return _command(budget, "check", manifests.folder)


def migrate(ingresses, budget, **options):
    certificate = trustme.CA().issue_cert(f"*.{workload.DOMAIN}")
    with tempfile.TemporaryDirectory() as folder:
        objects = nginx_cluster.objects(ingresses, certificate, **options)
        Path(folder, "cluster.yaml").write_text(_text(*objects))
        return _command(budget, "migrate", "nginx", folder, stderr=subprocess.DEVNULL)


def start_up(_, budget):
    return _command(budget, "--help")
