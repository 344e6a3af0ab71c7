"""What the benchmark asks of a control plane."""

import contextlib
import json
from typing import NamedTuple

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from google.protobuf.json_format import MessageToDict

from bench.cluster import proxy
from bench.cluster.control_plane import GATEWAY
from bench.cluster.populations import Population
from ferrule.envoy.bootstrap import bootstrap
from tests.support.running import Client

# At their own limits of 5 to 80 a second, the status of 5,000 routes takes minutes.
API_REQUESTS_A_SECOND = 2000
FROM_ADS = {"ads": {}, "initial_fetch_timeout": "0s"}


class Task(NamedTuple):
    """What a controller is started for."""

    population: Population
    is_timed: bool = True  # or else only its proxy is measured
    asks_auth: bool = False  # for the route `app`, of the Service `auth`


class Controller:
    name: str
    crds = ()  # the API version and kind of each of its own
    gateway = GATEWAY
    port_offset = 0  # from a listener's port to the one that its Envoy binds
    # If set, a timed change comes only once the controller has been idle for this many seconds.
    rest = None

    def prepared(self, cluster, folder, task):
        """A context manager that yields the command, and its environment."""
        raise NotImplementedError

    def is_ready(self):
        """Whether a proxy would get its configuration."""
        raise NotImplementedError

    def finish_starting(self):
        """Whatever it needs after it is ready. That is not timed."""

    def bootstrap(self, cluster, folder, address):
        """Writes what a proxy starts from, and names the first file."""
        raise NotImplementedError

    def stand_down(self, process):
        """Leaves the cores to its configured Envoy, which would reconnect if it were ended."""
        process.suspend()

    def in_place_of(self, population):
        """The nearest population that it can serve."""
        return population


@contextlib.contextmanager
def created(cluster, *objects):
    if objects:
        cluster.apply(*objects)
    try:
        yield
    finally:
        if objects:
            cluster.delete(*objects)


def page(port, path):
    """The body of a 200 from this machine, or `None`."""
    with contextlib.suppress(OSError), contextlib.closing(Client("127.0.0.1", port)) as client:
        reply = client.ask(f"localhost{path}")
        return reply.body if reply.status == 200 else None


def await_ready(controller, process):
    proxy.await_answer(process, controller.is_ready, True)


def write_bootstrap(folder, config):
    """A peer's, with those of Ferrule's settings that save as much under any controller."""
    ours = MessageToDict(bootstrap("", Cluster(), "admin"), preserving_proto_field_name=True)
    savings = {
        "cluster_manager": ours["cluster_manager"],
        "deferred_stat_options": ours["deferred_stat_options"],
        "stats_config": {"stats_matcher": ours["stats_config"]["stats_matcher"]},
        "stats_flush_on_admin": True,
    }
    file = folder / "bootstrap.json"
    file.write_text(json.dumps(config | savings))
    return file
