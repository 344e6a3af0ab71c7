"""Whatever objects there are, broken ones too, every question has an answer."""

import msgspec
from hypothesis import HealthCheck, given, settings

from ferrule.admin import Live
from ferrule.admin.gauges import Gauges
from ferrule.inspect.diff import diff
from ferrule.inspect.explain import explain
from ferrule.inspect.hops import all_hops
from ferrule.inspect.overview import search
from ferrule.inspect.requests import parse_request
from ferrule.inspect.traffic import Traffic
from ferrule.translate.routing import hop_users
from tests.inspect.samples import BASE, guard, route
from tests.support import generated
from tests.support.worlds import Translated

URLS = ("a.test/a/b", "https://x.a.test/a", "https://127.0.0.1", "tls://a.test", "tcp://a:80")


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(generated.few(generated.objects, 2, 8), generated.few(generated.objects, 1, 3))
def test_every_question_has_an_answer(objects, edits):
    old, same, new = (
        Translated(generated.WORKING_START, objects, more).world for more in ([], [], edits)
    )
    assert diff(Traffic(old), Traffic(same)) == []
    listed = {hop for _, hop in all_hops(new) if hop}
    assert listed == {hop for (_, hop), _users in hop_users.items(new)}
    answers = [explain(new, parse_request(url)) for url in URLS]
    assert all(each.summary and (each.winners or each.advice) for each in answers)
    changes = diff(Traffic(old), Traffic(new))
    assert b"BEGIN" not in msgspec.json.encode([answers, changes, search(new, "a", 50)])


def test_a_scrape_leaves_nothing_in_the_world():
    world = Translated(BASE, route("front"), guard("front")).world
    before = len(world)
    assert [*Gauges(Live(world, list)).collect()]
    assert len(world) == before
