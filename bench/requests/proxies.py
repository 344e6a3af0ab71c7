"""An Envoy for some kinds of traffic, configured by hand or by Ferrule."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from bench import workload
from bench.requests import handwritten
from bench.requests.measure import LOAD_CPU, on_cpu
from bench.requests.traffic import AUTH_TIMEOUT, HOST, PATH, TRUST, Traffic, objects
from bench.sampling import PATIENCE
from ferrule.envoy.bootstrap import FLAGS
from ferrule.local.proxy import packaged_envoy
from tests.support import builders as b
from tests.support.auth.builders import auth_policy
from tests.support.running import PORT_OFFSET, Client, Ferrule
from tests.support.waiting import eventually

_MINIMAL_OFFSET = 17_000


class Proxy(NamedTuple):
    pid: int
    address: str
    port_offset: int
    host: str = HOST
    headers: Mapping[str, str] = {}  # that a request needs

    def port(self, traffic):
        return traffic.port + self.port_offset

    def status(self, traffic):
        """That of one request on a new connection."""
        tls = TRUST if traffic is Traffic.TLS else None
        with contextlib.closing(Client(self.address, self.port(traffic), tls, self.host)) as client:
            return client.ask(self.host + PATH, dict(self.headers)).status

    def serves(self, traffic):
        """A proxy that skipped the auth server would answer too, and for less."""
        with contextlib.suppress(OSError, HTTPException):
            if traffic is not Traffic.AUTH:
                return self.status(traffic) == 200
            before = _auth_checks()
            return self.status(traffic) == 200 and _auth_checks() > before
        return False


def _auth_checks():
    with contextlib.closing(Client("127.0.0.1", handwritten.ADMIN_PORT)) as client:
        line = client.ask("localhost/stats?filter=^cluster.app.upstream_rq_total$").body
    return int(line.partition(b":")[2])


@contextlib.contextmanager
def envoy(bootstrap):
    """Yields its process id. It has a session of its own, as under `ferrule run`."""
    command = (
        *(packaged_envoy(), "--config-yaml", json.dumps(bootstrap)),
        *(*FLAGS, "--log-level", "error"),
    )
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@contextlib.contextmanager
def servers(addresses=("127.0.0.1",)):
    """The backend and the auth server, on the load's core."""
    with contextlib.ExitStack() as stack:
        with on_cpu(LOAD_CPU):
            stack.enter_context(envoy(handwritten.servers(addresses)))
        yield


@contextlib.contextmanager
def minimal(kinds, host):
    with envoy(handwritten.minimal(kinds, host, _MINIMAL_OFFSET)) as pid:
        yield Proxy(pid, "127.0.0.1", _MINIMAL_OFFSET, host)


@contextlib.contextmanager
def ferrule(kinds, host, others, **settings):
    """`others` are more objects to serve, and `settings` those of its GatewayConfig."""
    made = objects(kinds, host, infrastructure={"parametersRef": b.parameters("edge")})
    made += [b.gateway_config("infra/edge", **settings), others]
    if Traffic.AUTH in kinds:
        server = {"protocol": "GRPC", "backendRef": b.backend("auth"), "timeout": AUTH_TIMEOUT}
        made.append(auth_policy("app", "HTTPRoute/app", external=server))
    with serving(made) as (_, proxy):
        yield proxy._replace(host=host)


@contextlib.contextmanager
def serving(made):
    """Yields `ferrule run` on these objects, and its proxy."""
    with tempfile.TemporaryDirectory() as folder:
        running = Ferrule(Path(folder), strict=False)
        try:
            running.save(text=workload.documents(made))
            # The log is in JSON, as in a cluster.
            running.start(output="json", ready=False, quiet=True)
            eventually(lambda: running.process.poll() is not None or running.is_ready(), PATIENCE)
            assert running.process.poll() is None, running.output
            (process,) = running.envoys()
            yield running, Proxy(process.pid, running.address, PORT_OFFSET)
        finally:
            running.stop()
