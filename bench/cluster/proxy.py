"""An Envoy with an address of its own, as in a Pod, and requests to it."""

import contextlib
import ssl
import subprocess
import tempfile
from http.client import HTTPException
from typing import NamedTuple

import psutil

from bench.sampling import answers_before
from ferrule.envoy.bootstrap import FLAGS
from ferrule.local.proxy import packaged_envoy
from tests.support.cluster import layout
from tests.support.running import Client


class Request(NamedTuple):
    """A request. With `tls` it goes to port 443, on a new connection."""

    url: str
    headers: dict | None = None
    tls: ssl.SSLContext | None = None


@contextlib.contextmanager
def running(command, folder, env=None, **options):
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, **options)
        try:
            yield process
        except Exception as error:
            log.seek(0)
            error.add_note(
                f"The end of the output of {' '.join(map(str, command))}:\n{log.read()[-3000:]}"
            )
            raise
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


@contextlib.contextmanager
def pod_network(number):
    """Yields the name of a network namespace on the cluster's bridge, and its address."""
    name, address = f"proxy-{number}", str(layout.PODS[10 + number])
    # An address keeps its MAC address, or the node would send to the last one for a while.
    mac = f"02:00:00:01:{number // 256:02x}:{number % 256:02x}"
    script = f"""
        ip netns add {name}
        ip link add {name} up master {layout.BRIDGE} type veth peer eth0 address {mac} netns {name}
        ip -n {name} link set lo up
        ip -n {name} link set eth0 up
        ip -n {name} address add {address}/{layout.PODS.prefixlen} dev eth0
    """
    subprocess.run(["sh", "-ec", script], check=True)
    try:
        yield name, address
    finally:
        subprocess.run(["sh", "-ec", f"ip link delete {name}; ip netns delete {name}"], check=True)


def await_answer(process, probe, wanted):
    def answer():
        assert process.poll() is None, "it ended"
        return probe()

    answers_before(wanted, answer, shortest_pause=0.005)


def envoy(bootstrap, *flags, network=None, **options):
    command = (
        *(("nsenter", f"--net=/run/netns/{network}") if network else ()),
        *(packaged_envoy(), "--config-path", bootstrap, *FLAGS, *flags, "--log-level", "warn"),
        "--skip-deprecated-logs",  # as Istio's agent does, or each of its routes is a line
    )
    return running(command, bootstrap.parent, **options)


class ProxyClient:
    def __init__(self, address, port_offset):
        self.address, self.port_offset = address, port_offset
        self.port = 80 + port_offset
        self._kept_alive = Client(address, self.port)

    def outcome(self, request):
        """The backend's name, the status, or `None` where the connection fails."""
        host = request.url.partition("/")[0]
        client = self._kept_alive
        if request.tls:
            client = Client(self.address, 443 + self.port_offset, request.tls, host)
        try:
            return client.ask(request.url, request.headers).outcome
        except (OSError, HTTPException):
            client.close()
            return None
        finally:
            if request.tls:
                client.close()

    def reply(self, url, headers):
        return self._kept_alive.ask(url, headers)

    def close(self):
        self._kept_alive.close()
