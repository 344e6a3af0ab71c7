"""What a change to one route makes the compiler do again."""

from unittest import mock

from ferrule import compiler
from ferrule.envoy import routes
from ferrule.translate import inputs
from tests.support.builders import gateway, route, rule, service
from tests.support.worlds import Translated, batch_of


def tables(changes):
    return {name: each for (_, kind, name), each in changes.items() if kind.name == "ROUTES"}


def test_a_wildcard_route_leaves_alone_the_hosts_that_take_everything():
    world = Translated(
        gateway(),
        service("app", 1),
        [route(f"whole-{n}", rule("app"), host=f"{n}.shop.test") for n in range(20)],
        route("part", rule("app", match="/part"), host="part.shop.test"),
    ).world
    inputs.put_batch(world, batch_of(route("wide", rule("app"), host="*.shop.test")))
    with mock.patch.object(routes, "encode_host", wraps=routes.encode_host) as encode:
        world.commit()
    assert {call.args[0].name for call in encode.mock_calls} == {"*.shop.test", "part.shop.test"}


def test_a_crowded_host_comes_out_the_same_however_it_grew():
    rest = [gateway(), service("app", 1)]
    crowd = [route(f"r{n}", rule("app", match=f"/{n * 7}"), host="a.test") for n in range(300)]
    world = Translated(rest, crowd[:290]).world
    for each in crowd[290:]:
        inputs.put_batch(world, batch_of(each))
        with mock.patch.object(routes, "encode_route", wraps=routes.encode_route) as encode:
            (grown,) = tables(world.commit()[compiler.resources]).values()
        assert encode.call_count == 1
    assert grown == tables(Translated(rest, crowd).changes[compiler.resources])[grown.name]
