"""What request metrics cost a proxy, against the same proxy with `metrics.requests: false`."""

import contextlib
import tempfile
from functools import partial
from pathlib import Path

from bench import results, workload
from bench.requests import proxies
from bench.requests.measure import PROXY_CPU, measure, on_cpu
from bench.requests.traffic import Traffic, objects
from bench.sampling import PATIENCE
from tests.support import builders as b
from tests.support.metrics import total
from tests.support.running import Ferrule
from tests.support.servers import Backend
from tests.support.waiting import eventually

_SETTINGS = {"Off": {"requests": False}, "Counts only": {"latency": False}, "Default": {}}
_GATEWAY = {"infrastructure": {"parametersRef": b.parameters("edge")}}


def _config(name):
    return b.gateway_config("infra/edge", metrics=_SETTINGS[name])


def cpu(_, budget):
    with proxies.servers(), contextlib.ExitStack() as stack:
        made = objects([Traffic.PLAIN], **_GATEWAY)
        with on_cpu(PROXY_CPU):
            running = {
                name: stack.enter_context(proxies.serving([made, _config(name)]))[1]
                for name in _SETTINGS
            }
        costs = measure(running, Traffic.PLAIN, budget.samples)
    for name, (cost, ratio) in costs.items():
        yield "Ferrule", results.MetricsCpu(name, cost, ratio)


class _Closing(Backend):
    """Keeps no connection, which would add the same to both sides and so flatter the ratio."""

    def respond(self, request):
        return 200, {"connection": "close"}, b""


def _memory_in_use(routes, name):
    with contextlib.ExitStack() as stack:
        backend = _Closing("bench")
        stack.callback(backend.stop)
        ferrule = Ferrule(Path(stack.enter_context(tempfile.TemporaryDirectory())), strict=False)
        stack.callback(ferrule.stop)
        apps = [(workload.service(n, backend.port), workload.route(n)) for n in range(routes)]
        ferrule.start(b.gateway(**_GATEWAY), _config(name), apps, ready=False, quiet=True)
        eventually(ferrule.is_ready, PATIENCE)
        with contextlib.closing(ferrule.client()) as client:
            assert {client.ask(workload.hostname(n)).status for n in range(routes)} == {200}
        # Both are scraped, which takes memory too.
        expected = 0 if name == "Off" else routes
        counted = partial(total, ferrule, "route_request_duration_milliseconds_count")
        eventually(lambda: counted() == expected, PATIENCE)
        return ferrule.envoys()[0].memory_info().rss


def memory(routes, *_):
    sizes = {name: _memory_in_use(routes, name) for name in ("Off", "Default")}
    for name, size in sizes.items():
        yield "Ferrule", results.MetricsMemory(name, size, size / sizes["Off"])
