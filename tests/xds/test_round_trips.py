"""Envoy takes a new cluster, its endpoints and its route without being heard from in between."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from ferrule import xds_cache
from ferrule.xds.stream import Stream
from tests.support import builders as b
from tests.support.running import PORT_OFFSET, Load
from tests.support.waiting import eventually
from tests.support.worlds import Translated, ref
from tests.support.xds import with_own_envoy


def test_a_route_moves_to_a_new_cluster_with_no_round_trip_and_fails_no_request(
    ferrule, app, launch, monkeypatch, tmp_path_factory
):
    is_heard, run = threading.Event(), Stream.run

    async def once_heard(requests):
        async for request in requests:
            await asyncio.to_thread(is_heard.wait, 60)
            yield request

    def leading_to(name, server):
        objects = b.gateway(), b.service(name, server.port), b.route("app", b.rule(name))
        translated = Translated(*objects, bind=ferrule.address, port_offset=PORT_OFFSET)
        return translated.changes[xds_cache.resources]

    def story(publish, _):
        with Load(ferrule, "app.test") as load, ThreadPoolExecutor() as pool:
            for name in (f"next-{number}" for number in range(10)):
                is_heard.clear()
                accepted = pool.submit(publish, leading_to(name, launch(name)))
                eventually(lambda name=name: ferrule.outcome("app.test") == name)
                is_heard.set()
                accepted.result()
        return set(load.outcomes)

    is_heard.set()
    monkeypatch.setattr(Stream, "run", lambda stream, requests: run(stream, once_heard(requests)))
    gateway, folder = ref("Gateway infra/edge"), tmp_path_factory.mktemp("envoy")
    outcomes = with_own_envoy(story, gateway, leading_to("app", app), folder)
    assert outcomes
    assert outcomes <= {"app", *(f"next-{number}" for number in range(10))}
