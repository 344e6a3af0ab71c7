"""The order of updates to a proxy that has been away or held up. The soak has real ones."""

import asyncio

import pytest
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest

from ferrule.envoy.listeners import fcds_warmup
from ferrule.envoy.resource import FCDS_WARMUP, XdsResource, XdsType
from ferrule.xds import store as stores
from ferrule.xds import stream as streams
from ferrule.xds.ledger import WILDCARD_TYPES
from ferrule.xds.store import Store
from ferrule.xds.stream import Stream, UnansweredError


def holding(kind, *names, lacking=()):
    by_name = kind in (XdsType.ENDPOINTS, XdsType.ROUTES, XdsType.CHAIN)
    return DeltaDiscoveryRequest(
        type_url=kind,
        resource_names_subscribe=[*names, *lacking] if by_name else [],
        initial_resource_versions=dict.fromkeys(names, "old"),
    )


def sent_for(requests, *resources):
    store = Store()
    for each in resources:
        store.put(each.kind, each.name, each)
    return asyncio.run(sent_by(store, requests))


async def sent_by(store, requests):
    """The resources that are sent, in order, if each request is dealt with before the next.

    A function in place of a request changes the store.
    """
    sent = []

    async def write(response):
        sent.extend((response.type_url, each.name) for each in response.resources)
        sent.extend((response.type_url, f"no {name}") for name in response.removed_resources)

    async def one_by_one():
        for request in requests:
            if callable(request):
                request(store)
            else:
                yield request
            for _ in range(20):
                await asyncio.sleep(0)

    await Stream(store, write, fcds_warmup, lambda: None, lambda kind: None).run(one_by_one())
    return sent


def test_a_cluster_that_is_gone_keeps_its_endpoints_and_one_that_has_none_is_answered():
    requests = [
        holding(XdsType.CLUSTER, "in-use", "warming"),
        holding(XdsType.ENDPOINTS, "in-use", lacking=["warming"]),
    ]
    assert sent_for(requests) == [(XdsType.ENDPOINTS, "warming")]


def test_no_scope_switches_to_a_table_that_is_not_up_to_date():
    requests = [
        holding(XdsType.CLUSTER),
        holding(XdsType.SCOPE, "shard"),
        holding(XdsType.LISTENER),
        holding(XdsType.ROUTES, "table"),
    ]
    scope = XdsResource(XdsType.SCOPE, "shard", b"", needs=((XdsType.ROUTES, "table"),))
    sent = sent_for(requests, scope, XdsResource(XdsType.ROUTES, "table", b""))
    assert sent == [(XdsType.ROUTES, "table"), (XdsType.SCOPE, "shard")]


def test_a_proxy_that_was_held_up_has_its_new_cluster_before_its_routes_move(monkeypatch):
    monkeypatch.setattr(streams, "SUBSCRIBE_SECONDS", 0)
    monkeypatch.setattr(stores, "LINGERING_TYPES", ())

    def move(store):
        store.put(XdsType.CLUSTER, "old", None)
        store.put(
            XdsType.CLUSTER,
            "new",
            XdsResource(XdsType.CLUSTER, "new", b"", ((XdsType.ENDPOINTS, "new"),)),
        )
        store.put(XdsType.ROUTES, "table", XdsResource(XdsType.ROUTES, "table", b""))

    requests = [
        holding(XdsType.CLUSTER, "old"),
        holding(XdsType.ROUTES, "table"),
        move,
        holding(XdsType.ENDPOINTS, lacking=["new"]),
    ]
    assert sent_for(requests, XdsResource(XdsType.CLUSTER, "old", b"")) == [
        (XdsType.CLUSTER, "old"),
        (XdsType.CLUSTER, "new"),
        (XdsType.ENDPOINTS, "new"),
        (XdsType.ROUTES, "table"),
        (XdsType.CLUSTER, "no old"),
    ]


def answer(kind, nonce):
    return DeltaDiscoveryRequest(type_url=kind, response_nonce=str(nonce))


def route_to(name, **options):
    def add(store):
        cluster = XdsResource(XdsType.CLUSTER, name, b"", ((XdsType.ENDPOINTS, name),), **options)
        store.put(cluster.kind, name, cluster)
        store.put(XdsType.ROUTES, "table", XdsResource(XdsType.ROUTES, "table", name.encode()))

    return add


IN_SYNC = [
    holding(XdsType.ENDPOINTS),
    holding(XdsType.ROUTES, "table"),
    *map(holding, WILDCARD_TYPES),
    *(answer(kind, nonce) for nonce, kind in enumerate(WILDCARD_TYPES, 1)),
]
WHOLE_ROUTE = [(XdsType.CLUSTER, "new"), (XdsType.ENDPOINTS, "new"), (XdsType.ROUTES, "table")]
SUBSCRIPTION = holding(XdsType.ENDPOINTS, lacking=["new"])


def test_an_idle_proxy_gets_a_whole_route_at_once_and_its_endpoints_once():
    assert sent_for([*IN_SYNC, route_to("new")]) == WHOLE_ROUTE
    assert sent_for([*IN_SYNC, route_to("new"), SUBSCRIPTION]) == WHOLE_ROUTE


def test_endpoints_that_came_before_the_proxy_subscribed_are_sent_again():
    requests = [*IN_SYNC, route_to("new"), answer(XdsType.ENDPOINTS, 5), SUBSCRIPTION]
    assert sent_for(requests) == [*WHOLE_ROUTE, (XdsType.ENDPOINTS, "new")]


def test_routes_wait_for_a_busy_proxy_and_for_a_patched_cluster():
    burst = [*IN_SYNC, *map(route_to, ("new", "second", "third"))]
    assert sent_for(burst) == [*WHOLE_ROUTE, (XdsType.CLUSTER, "second")]
    assert sent_for([*IN_SYNC, route_to("new", is_patched=True)]) == [(XdsType.CLUSTER, "new")]


def one_more_host(store):
    store.put(XdsType.CHAIN, "new", XdsResource(XdsType.CHAIN, "new", b""))
    store.put(XdsType.LISTENER, "port", XdsResource(XdsType.LISTENER, "port", b"new"))


@pytest.mark.parametrize("was_away", [False, True])
def test_a_listener_waits_until_the_proxy_has_accepted_its_new_chain(was_away):
    port = XdsResource(XdsType.LISTENER, "port", b"")
    greeting = [
        holding(XdsType.CLUSTER),
        DeltaDiscoveryRequest(
            type_url=XdsType.LISTENER, initial_resource_versions={"port": port.version}
        ),
    ]
    requests = [one_more_host, *greeting] if was_away else [*greeting, one_more_host]
    requests.append(holding(XdsType.CHAIN, lacking=["new"]))
    answers = [DeltaDiscoveryRequest(type_url=XdsType.CHAIN, response_nonce=n) for n in "1234"]
    loading = [(XdsType.LISTENER, FCDS_WARMUP), (XdsType.CHAIN, "new")]
    assert sent_for(requests, port) == loading
    assert sent_for(requests + answers, port) == [*loading, (XdsType.LISTENER, "port")]


def test_a_returning_proxy_only_loses_its_warmup_listener_though_it_names_its_chains_late():
    port, chain = (
        XdsResource(XdsType.LISTENER, "port", b""),
        XdsResource(XdsType.CHAIN, "known", b""),
    )
    listeners = {"port": port.version, FCDS_WARMUP: "old"}
    requests = [
        DeltaDiscoveryRequest(type_url=XdsType.LISTENER, initial_resource_versions=listeners),
        holding(XdsType.CLUSTER),
        DeltaDiscoveryRequest(
            type_url=XdsType.CHAIN,
            resource_names_subscribe=["known"],
            initial_resource_versions={"known": chain.version},
        ),
    ]
    assert sent_for(requests, port, chain) == [(XdsType.LISTENER, f"no {FCDS_WARMUP}")]


def test_a_proxy_that_never_answers_loses_its_stream(monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNANSWERED", 5)

    def edit(number):
        table = XdsResource(XdsType.ROUTES, "table", b"%d" % number)
        return lambda store: store.put(table.kind, table.name, table)

    greeting = [holding(XdsType.CLUSTER), holding(XdsType.ROUTES, "table")]
    assert len(sent_for([*greeting, *map(edit, range(5))])) == 5
    with pytest.RaisesGroup(UnansweredError):
        sent_for([*greeting, *map(edit, range(6))])


def test_a_stale_cluster_lingers_once_however_often_its_proxy_reconnects():
    async def visit_twice():
        store, loop, greeting = (
            Store(),
            asyncio.get_running_loop(),
            holding(XdsType.CLUSTER, "stale"),
        )
        loop.time = lambda: 0

        def most_of_the_time_passes(_):
            later = loop.time() + 0.75 * stores.LINGER_SECONDS
            loop.time = lambda: later

        assert await sent_by(store, [greeting, most_of_the_time_passes]) == []
        return await sent_by(store, [greeting, most_of_the_time_passes])

    assert asyncio.run(visit_twice()) == [(XdsType.CLUSTER, "no stale")]
