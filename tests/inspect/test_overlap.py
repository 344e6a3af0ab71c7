"""The overlap of two matches, checked against trying every possible request."""

import itertools
import random
import sys

import pytest

from ferrule.core.ref import Ref
from ferrule.inspect.matching import Matcher
from ferrule.inspect.overlap import moves
from ferrule.inspect.requests import parse_request
from ferrule.model.actions import Respond
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match, Route
from tests.support.effort import scaled

VALUES = ("/", "/a", "/ab", "/a/b", "/a/b/a", "/b", "/A")
PATHS = [Pattern(how, value) for how in (Compare.EXACT, Compare.PREFIX) for value in VALUES]
TESTS = [Pattern(Compare.EXACT, "1"), Pattern(Compare.EXACT, "2")]
REGEXES = ("/a.*", ".*/b", "(?i)/a/?", "/a/[0-9]+", "/b|/a/b", "/a/b?", "/(a|b)/.+", "/a/.+|/a0")
LOOSE_PATHS = [
    *(Pattern(Compare.STARTS, each) for each in (*VALUES, "/a/")),
    *(Pattern(Compare.REGEX, each) for each in REGEXES),
]
LOOSE_TESTS = [
    Pattern(Compare.PRESENT),
    Pattern(Compare.PRESENT, negated=True),
    Pattern(Compare.EXACT, "1", negated=True),
    Pattern(Compare.EXACT, "1", negated=True, missing_is_empty=True),
    Pattern(Compare.REGEX, "[13]"),
    *(Pattern(Compare.REGEX, each) for each in ("1", "1.*", "2|3", "3+", ".*", "(?i)1a?")),
    Pattern(Compare.REGEX, "1", negated=True),
]
MATCHERS = [
    Matcher(parse_request(f"a.test{path}{more}", method, header))
    for path, more, method, header in itertools.product(
        VALUES, ("", "/", "/7", "0"), ("GET", "PUT"), ([], ["x: 1"], ["x: 2"], ["x: 3"])
    )
]


def route(number, match):
    return Route(Ref("HTTPRoute", "shop", str(number)), "0", (), match, (), Respond(200))


def tried(old, new):
    def winner(routes, matcher):
        return next((each for each in routes if not matcher.miss(each.match)), None)

    pairs = {(winner(old, matcher), winner(new, matcher)) for matcher in MATCHERS}
    return {(before, now) for before, now in pairs if before != now}


def random_sides(seed, paths, tests):
    pick = random.Random(seed)
    headers = [(), (), *((("x", each),) for each in tests)]
    pool = [
        route(n, Match(pick.choice(paths), pick.choice([None, None, "GET"]), pick.choice(headers)))
        for n in range(7)
    ]
    old, new = ([each for each in pool if pick.random() < 0.7] for _ in range(2))
    return old, pick.sample(new, len(new)) if seed % 3 == 0 else new


def test_without_regexes_the_moves_are_exactly_those_that_requests_make():
    for seed in range(scaled(60)):
        old, new = random_sides(seed, PATHS, TESTS)
        assert {move for move in moves(old, new) if move.old != move.new} == tried(old, new), seed


def test_with_any_patterns_no_move_is_missed():
    for seed in range(scaled(100)):
        old, new = random_sides(seed, PATHS + LOOSE_PATHS * 2, TESTS + LOOSE_TESTS)
        assert {*moves(old, new)} >= tried(old, new), seed


def test_a_regex_takes_the_escaped_form_of_its_letters():
    exact = route(1, Match(Pattern(Compare.EXACT, "/%C3%89")))
    regex = route(2, Match(Pattern(Compare.REGEX, "/É.*")))
    assert (exact, regex) in moves([exact, regex], [regex])


@pytest.mark.parametrize(
    "match",
    [
        lambda n: Match(Pattern(Compare.PREFIX, f"/api/{n}")),
        lambda n: Match(Pattern(Compare.REGEX, f"/api/{n}/.+")),
        lambda n: Match(Pattern(Compare.REGEX, f"(?i)/app-{n}-v1(/|$)(.*)")),
        lambda n: Match(PATHS[0], headers=(("tenant", Pattern(Compare.EXACT, str(n))),)),
        lambda n: Match(PATHS[0], headers=(("tenant", Pattern(Compare.REGEX, f"t{n:04}-.*")),)),
    ],
    ids=["paths", "regexes", "rewrites", "headers", "header regexes"],
)
def test_the_work_grows_with_the_routes_of_a_host_and_no_faster(match):
    def calls(size):
        numbers = range(size, 2 * size)  # neither size finds the other's patterns in a cache
        old, new = ([route((side, n), match(n)) for n in numbers] for side in "ab")
        counter = itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            assert len([*moves(old, new)]) == size
        finally:
            sys.setprofile(None)
        return next(counter)

    assert calls(400) < 5 * calls(100)
