"""An xDS server on a Unix socket, with a real Envoy or a plain gRPC client as its proxy."""

import asyncio
import contextlib
import subprocess

import grpc
import httpx
from envoy.service.discovery.v3.ads_pb2_grpc import AggregatedDiscoveryServiceStub
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest

from ferrule.envoy.bootstrap import FLAGS, local_bootstrap
from ferrule.envoy.resource import XdsType
from ferrule.local.proxy import packaged_envoy
from ferrule.xds.server import PrivateSocket, XdsServer
from tests.support.strict_envoy import STRICT_FLAGS
from tests.support.waiting import eventually


@contextlib.contextmanager
def envoy_of(gateway, folder, *flags):
    """Runs an Envoy, and yields the path of the socket on which it expects its xDS server."""
    socket, config = str(folder / "xds"), folder / "bootstrap.pb"
    config.write_bytes(local_bootstrap(gateway.path, socket, str(folder / "admin")))
    command = [packaged_envoy(), "-c", config, *FLAGS, *STRICT_FLAGS, "--log-level", "error"]
    with subprocess.Popen([*command, *flags]) as envoy:
        try:
            yield socket
            assert envoy.poll() is None
        finally:
            envoy.kill()


def with_own_envoy(story, gateway, resources, folder, *flags):
    """Serves resources, which a test may have altered, and returns `story(publish, admin)`.

    `publish` returns once Envoy has accepted its changes. `admin` gets a path of Envoy's admin API.
    """

    async def run(socket, admin):
        synced, loop = asyncio.Event(), asyncio.get_running_loop()
        server = XdsServer(lambda *_: None, print, lambda _: synced.set())

        async def accepted(changes):
            synced.clear()
            server.publish(changes)
            await synced.wait()

        def publish(changes):
            asyncio.run_coroutine_threadsafe(accepted(changes), loop).result(60)

        def once_live():
            eventually(lambda: server.has_served(gateway) and admin("/ready").is_success, 60)
            return story(publish, admin)

        server.publish(resources)
        async with server.serving(PrivateSocket(socket)):
            return await asyncio.to_thread(once_live)

    transport = httpx.HTTPTransport(uds=str(folder / "admin"))
    with (
        envoy_of(gateway, folder, *flags) as socket,
        httpx.Client(transport=transport, base_url="http://envoy") as client,
    ):
        return asyncio.run(run(socket, client.get))


@contextlib.asynccontextmanager
async def cds_stream(socket, gateway, version=(1, 40, 0), label=None):
    """Subscribes to clusters as an Envoy of that version would, and yields the gRPC call."""
    numbers = dict(zip(("major_number", "minor_number", "patch"), version, strict=True))
    node = {"id": gateway.path, "user_agent_build_version": {"version": numbers}}
    request = DeltaDiscoveryRequest(node=node, type_url=XdsType.CLUSTER)
    if label:
        request.node.user_agent_build_version.metadata["build.label"] = label
    async with grpc.aio.insecure_channel(f"unix:{socket}") as channel:
        call = AggregatedDiscoveryServiceStub(channel).DeltaAggregatedResources()
        await call.write(request)
        yield call
