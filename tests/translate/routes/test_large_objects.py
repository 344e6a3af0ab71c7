"""All of a large object is served."""

import pytest

from tests.support import builders as b
from tests.support import greedy
from tests.support.httpproxy import builders as contour
from tests.support.ingress import builders as ingress
from tests.support.waiting import eventually


def _large_ingress(last):
    made = greedy.ingress_hosts(300)
    made["spec"]["rules"][-1]["http"] = {"paths": [ingress.path("/big", last)]}
    return made, [f"{rule['host']}/big" for rule in made["spec"]["rules"]]


def _large_proxy(last):
    routes = [contour.route("app", f"/{number}/") for number in range(299)]
    made = contour.root(greedy.NAME, *routes, contour.route(last, "/299/"))
    return made, [f"{greedy.HOST}/{number}/" for number in range(300)]


@pytest.mark.parametrize("large", [_large_ingress, _large_proxy])
def test_every_part_of_a_large_object_is_served_and_follows_edits(ferrule, app, launch, large):
    services = b.service("greedy/app", app.port), b.service("greedy/new", launch("new").port)
    made, urls = large("app")
    ferrule.start(contour.front(), *services, made)
    assert {*map(ferrule.outcome, urls)} == {"app"}
    ferrule.save(contour.front(), *services, large("new")[0])
    ferrule.comes_to("new", urls[-1])


def test_run_prints_only_the_first_problems_of_one_object(ferrule):
    broken = [contour.include("greedy/missing", f"/{number}") for number in range(150)]
    ferrule.start(contour.front(), contour.root(greedy.NAME, includes=broken))
    eventually(lambda: "further problems are left out" in ferrule.output)
    assert len(ferrule.events("problem")) == 100
    assert ferrule.outcome(f"{greedy.HOST}/149") == 502
