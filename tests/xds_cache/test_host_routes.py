"""Each form of a host's routes answers as a plain list does, and a match tree stays small."""

import contextlib
import json
import random
from collections import Counter
from itertools import product

import pytest
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from ferrule import xds_cache
from ferrule.envoy.match_tree import SHORT_LIST, lists_by_prefix, start_of
from ferrule.inspect.explain import explain
from ferrule.inspect.requests import parse_request
from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.matching import path_passes
from tests.support import builders as b
from tests.support.auth.builders import auth_policy, basic, secret_ref, users
from tests.support.effort import scaled
from tests.support.patches import envoy_patch, lua, operation, stamp
from tests.support.running import ADMIN_PORT, trusting_client
from tests.support.servers import HttpAuth
from tests.support.worlds import Translated

WORDS = ["a", "ab", "abc", "b", "ba", "c", "A", "a.b", "a@b"]
REGEXES = ["{}/[^/]*/b", "{}.*", "(?i){}(/.*)?", "{}c?", "({}|/c)/a", "{}/[ab]+"]
PASSWORD = {"basic": secret_ref("users")}
PLAIN_LIST_PORT = 8443  # a patch keeps the routes of this port in a list, each with its second
# By hostname: how many routes, whether they differ in kind, and the form that they then take.
HOSTS = {
    **{f"few-{n}": (3, n % 2, "list") for n in range(4)},
    "some": (30, False, "list, merging"),
    "some-with-gaps": (30, False, "list, merging"),
    "some-guarded": (30, False, "list, merging"),
    "some-varied": (12, True, "list"),
    "many": (150, False, "tree, merging"),
    "many-with-gaps": (150, False, "tree, merging"),
    "many-guarded": (100, False, "tree, merging"),
    "many-guarded-with-gaps": (100, False, "tree"),
    "many-varied": (150, True, "tree"),
    "many-varied-with-gaps": (150, True, "tree"),
}
# These have a few routes each, and fall to those of their wildcard and then to hostless ones.
UNDER_WILDCARD = [
    f"h{number}.x.{domain}.test" for domain in ("wide", "varied") for number in range(9)
]


def any_path(choose, most=3):
    return "".join(f"/{choose.choice(WORDS)}" for _ in range(choose.randint(1, most)))


def any_rule(choose, name, is_varied):
    path, filters = any_path(choose), [b.response_headers(set={"x-rule": name})]
    tests = choose.choice(
        [{}] * 3
        + [{"method": "POST"}, {"headers": [{"name": "x-a", "value": "1"}]}]
        + [{"queryParams": [{"name": "q", "value": "//1"}]}]
    )
    kinds = ["prefix"] * 3 + ["exact", "moved", "redirect"] + ["regex", "closed"] * is_varied
    kind = choose.choice(kinds)
    if kind == "regex":
        match = b.regex(choose.choice(REGEXES).format(path), **tests)
    elif kind == "exact":
        match = b.exact(path + choose.choice(["", "/"]), **tests)
    else:
        match = b.prefix(path, **tests)
    target = choose.choice(["/", "/new"])
    if kind == "redirect":
        return b.rule(match=match, filters=[*filters, b.redirect(prefix=target, port=1234)])
    filters += [b.rewrite(prefix=target)] * (kind == "moved")
    if kind == "closed":
        filters.append(b.external_auth("missing"))
    return b.rule("app", match=match, filters=filters)


def site(name):
    (count, is_varied, _), choose = HOSTS[name], random.Random(name)
    rules = [any_rule(choose, str(number), is_varied) for number in range(count)]
    if "gaps" not in name:
        rules.append(b.rule("app", filters=[b.response_headers(set={"x-rule": "last"})]))
    names = [f"{name}-{number}" for number in range(len(rules))]
    for each, rule in zip(names, rules, strict=True):
        yield b.route(each, rule, host=f"{name}.shop.test")
        if is_varied and choose.random() < 0.1:
            yield auth_policy(each, f"HTTPRoute/{each}", **PASSWORD)


def fallbacks(domain):
    choose, is_varied = random.Random(domain), domain == "varied"
    own = [host for host in UNDER_WILDCARD if domain in host]
    for number, host in enumerate([*own * 2, *[f"*.x.{domain}.test", None] * 50]):
        rule = any_rule(choose, str(number), is_varied)
        for at in (443, PLAIN_LIST_PORT):
            yield b.route(f"{domain}-{number}-{at}", rule, host=host, section=f"{domain}-{at}")


def objects(ca, port):
    guarded = [name for name in HOSTS if "guarded" in name]
    hostnames = {name: f"*.{name}.test" for name in ("shop", "other", "wide", "varied")}
    certificate = ca.issue_cert(*hostnames.values())
    hostnames |= {name: f"{name}.shop.test" for name in guarded}
    listeners = [
        b.listener(f"{name}-{at}", at, hostname=hostname, certificates=["cert"])
        for (name, hostname), at in product(hostnames.items(), (443, PLAIN_LIST_PORT))
    ]
    sections = [f"Gateway/edge/{name}-{at}" for name in guarded for at in (443, PLAIN_LIST_PORT)]
    listed = " ".join(f"Gateway/edge/{name}-{PLAIN_LIST_PORT}" for name in hostnames)
    return [
        b.gateway(*listeners),
        b.tls_secret("infra/cert", certificate),
        b.service("app", port),
        [users(f"{namespace}/users", ada="pw") for namespace in ("default", "infra")],
        auth_policy("infra/staff", *sections, **PASSWORD),
        envoy_patch("infra/listed", listed, stamp("listed")),
        [[*site(name)] for name in HOSTS],
        [*fallbacks("wide"), *fallbacks("varied")],
    ]


def any_request(choose):
    words = [*WORDS * 4, "a;x", "ab;", "%61", "a%40b", "abcd", "..", "%C3%A9"]
    slashes = ["/"] * choose.choice([4, 60]) + ["//", "///", "%2F"]
    rest = (choose.choice(slashes) + choose.choice(words) for _ in range(choose.randrange(4)))
    path = choose.choice(slashes[:-1]) + choose.choice(words) + "".join(rest)
    path += choose.choice(["", "", "", "/", "//", "/;x"])
    query = choose.choice(["", "", "?", "?q=//1", "?q=%2F/1&b;c", "?q=//1&q=2"])
    headers = choose.choice([{}, {"x-a": "1"}]) | choose.choice([{}, *[basic("ada", "pw")] * 3])
    return path + query, headers, choose.choice(["GET", "POST"])


def outcome(client, url, *request):
    reply = client.ask(url, *request)
    path = reply.seen["path"] if reply.status == 200 else reply.headers.get("location")
    return reply.status, reply.headers.get("x-rule"), path


def forms(translated):
    found = {}
    for each in translated.changes[xds_cache.resources].values():
        if each.kind.name == "ROUTES":
            for host in RouteConfiguration.FromString(each.body).virtual_hosts:
                merges = b"merged path" in host.SerializeToString()
                form = ("tree" if host.HasField("matcher") else "list") + ", merging" * merges
                found[int(each.name.split("/")[0]), host.name.removesuffix(".shop.test")] = form
    return found


@pytest.fixture(scope="module")
def translated(ca):
    return Translated(objects(ca, 1))


@pytest.fixture(scope="module")
def edge(shared_ferrule, ca, app):
    return shared_ferrule.start(objects(ca, app.port))


def connection(edge, ca, port, sni):
    return contextlib.closing(edge.client(port, trusting_client(ca), sni))


def test_the_hosts_take_every_form(translated):
    found = forms(translated)
    assert {name: found[443, name] for name in HOSTS} == {k: v[2] for k, v in HOSTS.items()}
    assert (found[443, "*.x.wide.test"], found[443, "*.x.varied.test"]) == ("tree, merging", "tree")
    assert {found[PLAIN_LIST_PORT, name] for name in HOSTS} == {"list"}


def compared(edge, ca, sni, hosts, requests):
    """Sends the same requests to both ports, and counts the statuses."""
    choose, statuses = random.Random(sni), Counter()
    with (
        connection(edge, ca, 443, sni) as client,
        connection(edge, ca, PLAIN_LIST_PORT, sni) as reference,
    ):
        for _ in range(scaled(requests)):
            path, *request = any_request(choose)
            url = choose.choice(hosts) + path
            expected = outcome(reference, url, *request)
            assert outcome(client, url, *request) == expected, (url, request)
            statuses[expected[0]] += 1
    return statuses


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_answers_as_a_plain_list_does(edge, ca, name):
    host = f"{name}.shop.test"
    statuses = compared(edge, ca, host, [host], 100 + HOSTS[name][0] * 2)
    assert statuses[200]
    assert statuses.keys() >= {400, 500} or "many-varied" not in name
    assert statuses[404] or "gaps" not in name
    assert statuses[401] or not ("guarded" in name or "many-varied" in name)


@pytest.mark.parametrize("domain", ["wide", "varied"])
def test_hosts_fall_to_wider_routes_as_in_a_plain_list(edge, ca, domain):
    hosts = [host for host in UNDER_WILDCARD if domain in host]
    hosts += [f"new.x.{domain}.test", f"www.{domain}.test"] * 3
    statuses = compared(edge, ca, f"www.{domain}.test", hosts, 400)
    assert statuses.keys() >= {200, 404}


@pytest.mark.parametrize("name", ["many", "many-varied-with-gaps"])
def test_explain_agrees(edge, ca, translated, name):
    host, choose = f"{name}.shop.test", random.Random(name)
    world, served = translated.world, 0
    with connection(edge, ca, 443, host) as client:
        for _ in range(scaled(100)):
            url = host + any_request(choose)[0]
            status, rule, path = outcome(client, url)
            answer = explain(world, parse_request(f"https://{url}"))
            assert (answer.status == 400) == (status == 400), url
            if status == 200:
                (winner,) = answer.winners
                assert f"{name}-{rule.replace('last', '150')}" in str(winner.rule), url
                assert winner.sent_as.removesuffix("?") == (host + path).removesuffix("?")
                served += 1
    assert served


def test_the_live_configuration_shows_a_trees_routes_and_no_password(edge, command):
    address = ("--admin-address", f"{edge.address}:{ADMIN_PORT}")
    status, text = command("proxy", "config", "infra/edge", *address, "-o", "json")
    tables = json.loads(text)["infra/edge"]["routes"]
    trees = json.dumps(
        [it.get("matcher") for each in tables for it in each.get("virtual_hosts", ())]
    )
    assert status == 0
    assert all(f"default/many-varied-{number} rule" in trees for number in range(150))
    assert "basic_auth" in trees
    assert "{SHA}" not in text


@pytest.mark.parametrize("name", ["few-0", "some", "many", "many-varied"])
def test_every_path_is_refused_on_another_listeners_connection(edge, ca, name):
    with connection(edge, ca, 443, "www.other.test") as client:
        for parts in product(["/", "//"], WORDS, ["", ";x"], ["/a", "/b/c"]):
            assert client.ask(f"{name}.shop.test{''.join(parts)}").status == 421, parts


def test_the_log_names_the_rule_that_took_a_merged_path(edge, ca):
    reply = edge.get(
        "many.shop.test//nowhere", port=443, tls=trusting_client(ca), sni="a.shop.test"
    )
    assert (reply.headers["x-rule"], reply.seen["path"]) == ("last", "//nowhere")
    assert "many-150" in str(edge.awaits("request", path="//nowhere"))


def test_a_patched_filter_that_edits_a_header_keeps_a_path_on_its_route(ferrule, app):
    script = lua('function envoy_on_request(it) it:headers():add("x-seen", "1") end')
    editing = operation("HTTPConnectionManager", "add", "/http_filters/-", script)
    ferrule.start(
        b.gateway(),
        b.service("app", app.port),
        b.route("app", *(b.rule("app", match=f"/{word}") for word in WORDS), host="a.test"),
        envoy_patch("infra/editing", "Gateway/edge", editing),
    )
    seen = ferrule.get("a.test//ab").seen
    assert (seen["path"], seen["headers"]["x-seen"]) == ("//ab", "1")


def test_a_listeners_auth_routes_repeated_slashes_again(ferrule, launch, app, ca):
    auth = b.external_auth("infra/auth", "HTTP", allowedResponseHeaders=["x-plan"])
    gold = b.prefix("/7", headers=[{"name": "x-plan", "value": "gold"}])
    ferrule.start(
        b.gateway(b.listener(filters={"requests": [auth]})),
        b.service("infra/auth", launch("auth", ca.issue_cert("server.test"), kind=HttpAuth).port),
        b.ca_bundle("infra/roots", ca),
        b.tls_policy("infra/auth", "auth", b.trusting("roots")),
        b.service("app", app.port),
        b.service("gold", launch("gold").port),
        [b.route(f"app-{n}", b.rule("app", match=f"/{n}"), host="a.test") for n in range(60)],
        b.route("gold", b.rule("gold", match=gold), host="a.test"),
    )
    for path, token in product(["/7", "//7", "/7;x/a"], ["auth", "anonymous", "wrong"]):
        expected = {"auth": "gold", "anonymous": "app", "wrong": 401}[token]
        assert ferrule.outcome(f"a.test{path}", {"authorization": token}) == expected, path


def test_rules_see_a_merged_paths_headers_before_the_listener_edits_them(ferrule, launch, app):
    def site(host, header, value, numbers):
        testing = b.prefix("/0", headers=[{"name": header, "value": value}])
        others = (b.route(f"{host}-{n}", b.rule("app", match=f"/{n}"), host=host) for n in numbers)
        return [b.route(host, b.rule("tested", match=testing), host=host), *others]

    sent = {"x-forwarded-for": "192.0.2.1", "x-request-id": "mine"}
    hosts = {f"{name}-{count}.test": (name, count) for name in sent for count in (1, 4, 60)}
    ferrule.start(
        b.gateway(infrastructure={"parametersRef": b.parameters("edge")}),
        b.gateway_config(
            "infra/edge",
            clientAddress={"trustedProxies": ["127.0.0.0/8"]},
            http={"requestID": "Keep"},
        ),
        b.service("app", app.port),
        b.service("tested", launch("tested").port),
        [site(host, name, sent[name], range(count)) for host, (name, count) in hosts.items()],
    )
    for host in hosts:
        assert ferrule.outcome(f"{host}//0", sent) == ferrule.outcome(f"{host}/0", sent), host
    assert ferrule.outcome("x-forwarded-for-60.test//0", sent) == "tested"


def test_a_route_keeps_its_own_timeout_and_upgrades_for_a_merged_path(ferrule, launch):
    app = launch("app")
    hasty = b.rule(
        "app", match="/a", filters=[b.rewrite(full="/slow")], timeouts={"request": "50ms"}
    )
    ferrule.start(
        b.gateway(),
        b.service("app", app.port),
        [b.route(f"app-{n}", b.rule("app", match=f"/{n}"), host="a.test") for n in range(60)],
        b.route("hasty", hasty, host="a.test"),
    )
    assert ferrule.outcome("a.test//a") == 504
    assert ferrule.outcome("a.test//7", {"connection": "upgrade", "upgrade": "websocket"}) == 101


def any_pattern(choose):
    compare = choose.choice([Compare.PREFIX, Compare.EXACT, Compare.STARTS, Compare.REGEX])
    path = any_path(choose, 4)
    if compare is Compare.REGEX:
        return Pattern(compare, choose.choice([*REGEXES, "{}(?i)?"]).format(path))
    if compare is not Compare.PREFIX:
        path += choose.choice(["", "", "/", "//b"])
    return Pattern(compare, path, is_loose=choose.random() < 0.2)


def test_a_paths_list_has_every_route_that_takes_it():
    choose = random.Random(1)
    patterns = [any_pattern(choose) for _ in range(400)]
    lists = lists_by_prefix([*map(start_of, patterns)], [choose.choice([1, 50]) for _ in patterns])
    assert len(lists) > 1
    for _ in range(scaled(200)):
        path = any_path(choose, 4) + choose.choice(["", "/", "/b"])
        listed = lists[max(filter(path.startswith, lists), key=len)]
        assert listed == sorted(set(listed))
        taking = {at for at, pattern in enumerate(patterns) if path_passes(pattern, path)}
        assert taking <= set(listed), path


@pytest.mark.parametrize("regex", ["/ab?", "/ab{0}", "/ab(?i)?", "/ab(?)?", "/b|/a", "(/b)?/a"])
def test_a_regexs_start_leaves_out_what_is_optional(regex):
    pattern = Pattern(Compare.REGEX, regex)
    assert path_passes(pattern, "/a")
    assert "/a".startswith(start_of(pattern))


NUMBERED = [f"/app-{number}/" for number in range(3000)]


@pytest.mark.parametrize(
    "starts",
    [
        [""] * 1000 + NUMBERED,
        [""] * 5 + NUMBERED,
        ["/a" * depth + end for depth in range(1, 120) for end in ("", *"bcdefghij")],
        ["/a/"] * 500 + [f"/a{each}" for each in NUMBERED],
    ],
    ids=["many regexes", "a few regexes", "nested", "many of one path"],
)
def test_copies_at_most_double_the_routes(starts):
    sizes = [1 + len(start) % 7 for start in starts]
    lists = lists_by_prefix(starts, sizes)
    assert sum(sizes[at] for each in lists.values() for at in each) <= 2 * sum(sizes)


def test_lists_are_short_under_a_long_common_prefix():
    starts = ["", "/", *(f"/api/v1{each}" for each in NUMBERED)]
    assert max(map(len, lists_by_prefix(starts, [1] * len(starts)).values())) <= SHORT_LIST + 2
