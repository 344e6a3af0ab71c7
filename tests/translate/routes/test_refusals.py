"""The few routes that replace many take all their requests first."""

import random
from operator import attrgetter

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.inspect.matching import value_passes
from ferrule.model.actions import Closed
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match, Route
from ferrule.translate.base.matches import EVERYTHING, specificity
from ferrule.translate.routes.refusals import (
    condensed,
    is_widened,
    simplified,
    with_widened_last,
    without_regexes,
)
from ferrule.urls.matching import path_passes
from tests.support.worlds import ref

CLOSED = Closed("QuotaExceeded", Cause.OTHER)
REGEXES = ("{}", "(?i){}", "^{}.*", "{}?", "{}*/b", "(?:{})?/b", "{}|/b", "{}{{0,2}}a", "{}(?i)b")
REGEXES += ("{}(/a|/b)", "{}(/a)|/b", "{}[(]|/b", r"{}\(|/b", r"{}\Q(\E|/b", r"{}\.?b", "{}.b")
TESTS = (
    Pattern(Compare.EXACT, "a"),
    Pattern(Compare.EXACT, "a" * 300),
    Pattern(Compare.REGEX, "a+"),
    Pattern(Compare.EXACT, "a", negated=True, missing_is_empty=True),
    Pattern(Compare.PRESENT, negated=True),
)


def _path(rng):
    segments = ("a", "A", "b", "ab", "a@b", "a%40b", "a.b", "a-b")
    return "".join(f"/{rng.choice(segments)}" for _ in range(rng.randint(1, 3)))


def _route(rng):
    compare = rng.choice([Compare.EXACT, Compare.PREFIX, Compare.STARTS, Compare.REGEX])
    text = rng.choice(REGEXES).format(_path(rng)) if compare is Compare.REGEX else _path(rng)
    rank = specificity(
        Match(Pattern(Compare.PREFIX if compare is Compare.STARTS else compare, text))
    )
    return Route(ref("HTTPRoute a/b"), "0", rank, Match(Pattern(compare, text)), (), CLOSED)


def test_no_request_of_a_refused_route_gets_further_than_it_would_have():
    rng, taken = random.Random(1), 0
    for _ in range(60):
        routes = [_route(rng) for _ in range(rng.choice([1, 5, 30]))]
        few = condensed(routes)
        if len(routes) == 30 and rng.random() < 0.5:  # as for an Ingress that is closed in parts
            few = condensed(condensed(routes[:15]) + condensed(routes[15:]))
        assert len(few) <= 8
        for path in {_path(rng) for _ in range(15)}:
            for route in (route for route in routes if path_passes(route.match.path, path)):
                taken += 1
                assert path_passes(without_regexes(route.match).path, path)
                ahead = (each for each in few if each.precedence <= route.precedence)
                assert any(path_passes(each.match.path, path) for each in ahead)
    assert taken > 200


def test_a_neighbour_that_passes_a_widened_route_takes_none_of_its_objects_requests():
    rng, passed, by_rank = random.Random(1), 0, attrgetter("precedence")

    def winner(routes, path):
        return next((each for each in routes if path_passes(each.match.path, path)), None)

    def literal(count):
        routes = (_route(rng) for _ in range(count))
        return [each for each in routes if each.match.path.compare is not Compare.REGEX]

    for _ in range(60):
        own = literal(20)
        others = [replace(each, origin=ref("HTTPRoute c/d")) for each in literal(10)]
        ranked = sorted(condensed(own) + others, key=by_rank)
        moved = with_widened_last(ranked)
        for path in {_path(rng) for _ in range(30)}:
            before, after = winner(ranked, path), winner(moved, path)
            if before != after:
                assert is_widened(before)
                passed += after in others
                assert after not in others or not winner(own, path)
                assert after not in others or after == winner(sorted(others, key=by_rank), path)
    assert passed > 5


def test_fewer_conditions_still_take_every_request():
    rng, names, taken = random.Random(1), "abcdef", 0

    def takes(match, headers):
        return all(value_passes(test, headers.get(name)) for name, test in match.headers)

    def tested():
        tests = ((name, rng.choice(TESTS)) for name in names[: rng.randint(1, 6)])
        return replace(_route(rng), match=replace(EVERYTHING, headers=(*tests,)))

    for _ in range(150):
        routes = [tested() for _ in range(rng.choice([1, 2, 12]))]
        stand_ins = condensed(routes), simplified(routes)
        for _ in range(10):
            headers = {name: rng.choice([None, "a", "a" * 300, "b"]) for name in names}
            for route in (route for route in routes if takes(route.match, headers)):
                taken += 1
                assert takes(without_regexes(route.match), headers)
                for few in stand_ins:
                    ahead = (each for each in few if each.precedence <= route.precedence)
                    assert any(takes(each.match, headers) for each in ahead)
    assert taken > 200
