"""A large object is translated in parts, with the same result."""

from itertools import pairwise

import pytest

from ferrule.translate.base import inputs
from ferrule.translate.base.diagnostics import forward_or_closed
from ferrule.translate.base.placement import reports
from tests.support import builders as b
from tests.support import greedy
from tests.support.calls import calls_of
from tests.support.httpproxy import builders as contour
from tests.support.ingress import builders as ingress
from tests.support.worlds import Translated, batch_of, ref


def _large_ingress(last):
    made = greedy.ingress_hosts(300)
    made["spec"]["rules"][-1]["http"] = {"paths": [ingress.path("/big", last)]}
    return made, [f"{rule['host']}/big" for rule in made["spec"]["rules"]]


def _large_proxy(last):
    routes = [contour.route("app", f"/{number}/") for number in range(299)]
    made = contour.root(greedy.NAME, *routes, contour.route(last, "/299/"))
    return made, [f"{greedy.HOST}/{number}/" for number in range(300)]


@pytest.mark.parametrize("large", [_large_ingress, _large_proxy])
def test_translation_pauses_within_a_large_object(large):
    rest, (made, _) = (contour.front(), b.service("greedy/app", 1)), large("missing")
    world = Translated(*rest).world
    inputs.put_batch(world, batch_of(made))
    with calls_of(forward_or_closed) as built:
        counts = [0]
        while not world.advance(is_late=lambda: True):
            counts.append(len(built))
    assert len(built) >= 299
    assert max(after - before for before, after in pairwise(counts)) <= 256
    report = world.commit()[reports][ref(f"{made['kind']} {greedy.NAME}")]
    assert report == Translated(*rest, made).report(f"{made['kind']} {greedy.NAME}")
    assert len(report.problems) == 1


@pytest.mark.parametrize("large", [_large_ingress, _large_proxy])
def test_every_part_of_a_large_object_is_served_and_follows_edits(ferrule, app, launch, large):
    services = b.service("greedy/app", app.port), b.service("greedy/new", launch("new").port)
    made, urls = large("app")
    ferrule.start(contour.front(), *services, made)
    assert {*map(ferrule.outcome, urls)} == {"app"}
    ferrule.save(contour.front(), *services, large("new")[0])
    ferrule.comes_to("new", urls[-1])
