"""A proxy comes back to a controller that knows nothing of its configuration."""

import asyncio

from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest

from ferrule.envoy.resource import Kind, Resource
from ferrule.xds.store import Store
from ferrule.xds.stream import Stream


def holding(kind, *names, lacking=()):
    by_name = kind in (Kind.ENDPOINTS, Kind.ROUTES)
    return DeltaDiscoveryRequest(
        type_url=kind,
        resource_names_subscribe=[*names, *lacking] if by_name else [],
        initial_resource_versions=dict.fromkeys(names, "old"),
    )


def sent_for(requests, *resources):
    """The resources that are sent, in order, if each request is dealt with before the next."""
    store, sent = Store(), []
    for each in resources:
        store.put(each.kind, each.name, each)

    async def write(response):
        sent.extend((response.type_url, each.name) for each in response.resources)

    async def one_by_one():
        for request in requests:
            yield request
            for _ in range(10):
                await asyncio.sleep(0)

    asyncio.run(Stream(store, write, lambda: None, lambda kind: None).run(one_by_one()))
    return sent


def test_a_cluster_that_is_gone_keeps_its_endpoints_and_one_that_has_none_is_answered():
    requests = [
        holding(Kind.CLUSTER, "in-use", "warming"),
        holding(Kind.ENDPOINTS, "in-use", lacking=["warming"]),
    ]
    assert sent_for(requests) == [(Kind.ENDPOINTS, "warming")]


def test_no_scope_switches_to_a_table_that_is_not_up_to_date():
    requests = [
        holding(Kind.CLUSTER),
        holding(Kind.SCOPE, "shard"),
        holding(Kind.LISTENER),
        holding(Kind.ROUTES, "table"),
    ]
    scope = Resource(Kind.SCOPE, "shard", b"", needs=((Kind.ROUTES, "table"),))
    sent = sent_for(requests, scope, Resource(Kind.ROUTES, "table", b""))
    assert sent == [(Kind.ROUTES, "table"), (Kind.SCOPE, "shard")]
