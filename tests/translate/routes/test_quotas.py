"""An object that is past a quota is closed, and nothing else is."""

import random
import re

import pytest

from ferrule.translate.base import inputs
from ferrule.translate.base.diagnostics import forward_or_closed
from ferrule.translate.base.gateway_config import quotas_of
from ferrule.translate.base.matches import regex_error
from ferrule.translate.base.placement import reports
from ferrule.translate.base.quotas import Quotas
from ferrule.translate.routes.httpproxy.actions import action_of
from ferrule.translate.routes.index import within_quotas
from ferrule.translate.routes.sizes import size_of
from ferrule.xds_cache.output import resources
from tests.support import builders as b
from tests.support import greedy
from tests.support.apis import FRONT, KINDS, every_api, open_site
from tests.support.auth import builders as auth
from tests.support.calls import calls_of
from tests.support.httpproxy import builders as contour
from tests.support.ingress import builders as ingress
from tests.support.patches import envoy_patch, stamp
from tests.support.traffic import edits, traffic_policy
from tests.support.worlds import Translated, batch_of, ref

WITHIN = (
    "16 wildcards, 128 matches",
    "16 hosts, 128 matches, 16 short headers",
    "No hostname, 16 matches, 1,000 addresses",
    "Ingress with 500 hosts",
    "Ingress with 400 plain regexes",
    "HTTPProxy with 340 routes that follow redirects",
)
PAST = {
    "4 wildcards, 128 matches, 16 long headers": "objectSize",
    "16 hosts, 128 matches, 16 filtered backends": "objectSize",
    "16 hosts, 127 matches of 16 parameters": "objectSize",
    "AuthPolicy with 16 long rules": "objectSize",
    "AuthPolicy with 32 long exceptions": "objectSize",
    "Ingress with 500 hosts and 1,000 addresses": "objectSize",
    "128 CJK regexes": "regexWork",
    "Ingress with 1,000 CJK regexes": "regexWork",
    "HTTPProxy with 128 regexes of 60 classes": "regexWork",
    "HTTPProxy with 4,900 routes": "objectMatches",
    "HTTPProxy with 1,000 routes of 16 services": "objectMatches",
    "HTTPProxy with 1,000 routes of 30 headers": "objectMatches",
    "Ingress with 10,000 paths": "objectMatches",
    "Ingress with 10,000 hosts": "objectHosts",
}
CONFIG = "ferrule-system/quotas"
NOBODY = {"allow": ["192.0.2.0/24"]}
ALLOWS_NOBODY = ingress.nginx(whitelist_source_range="192.0.2.0/24")


def front(**quotas):
    return [contour.front("quotas"), b.gateway_config(CONFIG, quotas=quotas)]


def problems(translated):
    found = translated.changes[reports].items()
    return {
        str(at): [each.message for each in report.problems]
        for at, report in found
        if report.problems
    }


@pytest.mark.parametrize("shape", WITHIN)
def test_what_real_users_bring_is_within_the_defaults(shape):
    two_ports = b.gateway(b.listener(), b.listener("other", 81), path=FRONT)
    assert not problems(Translated(two_ports, b.service("greedy/app", 1), greedy.SHAPES[shape]()))


@pytest.mark.parametrize(("shape", "quota"), PAST.items())
def test_a_greedy_object_is_refused_with_its_figure_before_it_is_expanded(shape, quota):
    translated = Translated(front(), b.service("greedy/app", 1), greedy.SHAPES[shape]())
    ((name, (message,)),) = problems(translated).items()
    assert name.endswith(greedy.NAME)
    assert re.search(rf"[0-9].*, and `quotas.{quota}` is [0-9]", message)
    assert sum(len(each.body) for each in translated.changes[resources].values()) < 1 << 20


def test_few_of_a_refused_objects_regexes_are_compiled():
    regex_error.cache_clear()
    with calls_of(regex_error.__wrapped__) as calls:
        Translated(front(), greedy.SHAPES["128 CJK regexes"]())
    assert 0 < len(calls) < 16


def test_a_neighbours_snippet_does_not_compile_a_refused_ingresss_regexes():
    notes = ingress.nginx(configuration_snippet="rewrite ^/shop/old$ /shop/new last;")
    path = ingress.path("/shop", "app")
    neighbour = ingress.ingress("greedy/shop", path, host=greedy.HOST, notes=notes)
    regex_error.cache_clear()
    with calls_of(regex_error.__wrapped__) as calls:
        Translated(front(), neighbour, greedy.SHAPES["Ingress with 1,000 CJK regexes"]())
    assert 0 < len(calls) < 32


def test_a_refused_route_is_not_accepted_only_on_the_gateway_that_refuses_it():
    route = greedy.route(greedy.prefixes(8))
    route["spec"]["parentRefs"].append(b.named("infra/edge"))
    gateways = front(objectSize="40Ki"), b.gateway(b.listener(port=81))
    report = Translated(gateways, b.service("greedy/app", 1), route).report("HTTPRoute greedy/big")
    reasons = [parent.conditions[0].reason for parent in report.status.parents]
    assert reasons == ["QuotaExceeded", "Accepted"]


def _beside_an_open_route(api, name, paths, is_regex):
    """Guarded `paths` in one object, and an open `/` in another, on `name`.test."""
    host, path = f"{name}.test", f"shop/{name}-big"
    rest = open_site(api, f"shop/{name}")
    if api == "route":
        matches = [(b.regex if is_regex else b.prefix)(each) for each in paths]
        big = greedy.route(matches, host, path)
    elif api == "ingress":
        kind = "ImplementationSpecific" if is_regex else "Prefix"
        big = ingress.ingress(path, *(ingress.path(each, "app", kind) for each in paths), host=host)
    else:
        conditions = ({"regex": each} if is_regex else each for each in paths)
        big = contour.proxy(path, *(contour.route("app", each) for each in conditions))
        rest["spec"]["includes"] = [contour.include(path)]
    basic = auth.secret_ref("users", userHeader=f"x-{name}")
    return [big, rest, auth.auth_policy(path, f"{KINDS[api]}/{name}-big", basic=basic)]


_WAYS = {
    "objectSize": ([f"/admin/{number}" for number in range(100)], False),
    "objectMatches": ([f"/admin/{number}" for number in range(128)], False),
    "regexWork": ([f"/admin/{number}(/[a-z]+)?" for number in range(20)], True),
}


def test_a_refused_object_opens_nothing_and_closes_only_its_own_paths(ferrule, app):
    sites = {f"{api}-{quota.lower()}": (api, quota) for api in KINDS for quota in _WAYS}
    objects = [_beside_an_open_route(api, at, *_WAYS[quota]) for at, (api, quota) in sites.items()]
    objects += [b.service("shop/app", app.port), auth.users("shop/users", ann="pw")]
    ferrule.start(front(objectSize="400Ki", objectMatches=110, regexWork=5000), objects)
    for name, (_, quota) in sites.items():
        for number in (0, 7, 19):
            assert ferrule.outcome(f"{name}.test/admin/{number}") == 500, name
        reply = ferrule.get(f"{name}.test/shop", {f"x-{name}": "forged"})
        assert reply.outcome == "app", name
        assert f"x-{name}" not in reply.seen["headers"], name
        assert any(f"{name}-big" in line and f"quotas.{quota}" in line for line in ferrule.lines)

    ferrule.save(front(), objects)
    for name in sites:
        ferrule.comes_to(401, f"{name}.test/admin/7")


def test_a_refused_route_that_keeps_its_matches_takes_no_request_of_a_neighbour(ferrule, launch):
    canary = greedy.route(
        [b.prefix("/", headers=[{"name": "x-canary", "value": str(n)}]) for n in range(128)],
        [greedy.HOST, *greedy.WILDCARDS[:3]],
        filters=[b.request_headers(set=greedy.long_headers())],
    )
    services = (b.service(f"{each}/app", launch(each).port) for each in ("shop", "greedy"))
    ferrule.start(front(), [*services], canary, open_site("route", "shop/big"))
    assert ferrule.outcome(greedy.HOST, {"x-canary": "127"}) == 500
    assert ferrule.outcome(greedy.HOST) == "shop"


def _neighbours_of_refused_objects():
    """By site: a refused object, requests of its own, and like ones that are its neighbour's."""
    words = [f"/{letter}-api" for letter in "abcdefghijklmnopqrst"]
    costly = [b.regex(f"/v1.0/{each}") for each in greedy.cjk_regexes(20)]
    long = [{"name": f"x-{number}", "value": "v" * 4000} for number in range(16)]
    sent = {each["name"]: each["value"] for each in long[:4] + long[-1:]}
    beta = {"name": "x-beta", "type": "RegularExpression", "value": "[0-9]+"}
    plain = [b.regex("/.*[.]php"), b.regex(f"/api/(a|b)/({greedy.cjk_regexes(1)[0]})?")]
    hosts = [f"*.{number}.test" for number in range(15)]

    def route(site, matches, *more, namespace="greedy"):
        name = f"{namespace}/{site}"
        guard = auth.auth_policy(name, f"HTTPRoute/{site}", addresses=NOBODY)
        return [greedy.route(matches, [f"{site}.test", *more], name), guard]

    def included(site, *when):
        regexes = ({"regex": f"{each}|/b"} for each in greedy.cjk_regexes(20))
        root = open_site("proxy", f"shop/{site}")
        root["spec"]["includes"] = [contour.include(f"greedy/{site}", *when)]
        return [root, contour.proxy(f"greedy/{site}", *(contour.route("app", r) for r in regexes))]

    canaries = [b.prefix("/", headers=[{"name": "x-n", "value": str(n)}]) for n in range(128)]
    team = contour.header("x-team", exact="a")
    return {
        "regexes": (
            route("regexes", [*costly, *plain, b.prefix("/", headers=[beta])]),
            [("/x.php", {}), ("/api/a/", {}), ("/", {"x-beta": "1"})],
            [("/", {"x-beta": "no"}), ("/apiary", {})],
        ),
        "long": (
            route("long", [b.prefix(word, headers=long) for word in words], *hosts),
            [("/t-api", sent)],
            [("/t-api", {}), ("/shop", sent)],
        ),
        "full": (
            route("full", [*map(b.prefix, words)], *hosts[:3], namespace="full"),
            [("/t-api/x", {})],
            [("/t-apiary", {}), ("/T-api", {})],
        ),
        "canaries": (
            route("canaries", canaries, *(f"a{host[1:]}" for host in hosts), namespace="full"),
            [("/", {"x-n": "127"})],
            [("/", {})],
        ),
        "prefix": (
            included("prefix", "/v1.0/team-a"),
            [("/v1.0/team-a/b", {})],
            [("/v1.0/team-b/b", {})],
        ),
        "header": (included("header", team), [("/b", {"x-team": "a"})], [("/b", {"x-team": "b"})]),
    }


def test_a_refused_object_leaves_its_neighbours_their_requests(ferrule, launch):
    sites = _neighbours_of_refused_objects()
    oldest = greedy.route(greedy.prefixes(128), greedy.EXACT_HOSTS, "full/a", created=2000)
    ferrule.start(
        front(objectSize="8Mi", namespaceSize="8Mi"),
        b.service("shop/app", launch("shop").port),
        [oldest, *(refused for refused, *_ in sites.values())],
        [open_site("route", f"shop/{site}") for site in ("regexes", "long", "full", "canaries")],
    )
    for site, (_, own, neighbours) in sites.items():
        assert any(f'"{site}"' in line and "`quotas." in line for line in ferrule.lines), site
        for outcome, requests in ((500, own), ("shop", neighbours)):
            for path, headers in requests:
                assert ferrule.outcome(f"{site}.test{path}", headers) == outcome, (site, path)


@pytest.mark.parametrize("api", ["route", "ingress"])
def test_a_widened_match_takes_only_what_a_guard_may_have_covered(ferrule, launch, api):
    """The 26 paths are closed by a few prefixes, the shortest of which is /."""
    paths = [f"/{letter}-admin/area" for letter in "abcdefghijklmnopqrstuvwxyz"]
    neighbours = ("/", "/a-admin", "/a-admin/area/shop", "/shop")

    def site(name):
        host = f"{name}.test"
        if api == "route":
            matches = [b.regex(f"{each}(/[a-z]+)*") for each in paths]
            big = greedy.route(matches, host, f"greedy/{name}")
        else:
            big = ingress.ingress(
                f"greedy/{name}", *(ingress.path(each, "app") for each in paths), host=host
            )
        return [big, greedy.route([*map(b.prefix, neighbours)], host, f"shop/{name}")]

    config = b.gateway_config(
        CONFIG, quotas={"objectMatches": 10, "regexWork": 1}, allow={"sharedHosts": True}
    )
    ferrule.start(
        contour.front("quotas"),
        config,
        b.service("shop/app", launch("shop").port),
        [*site("open"), *site("guarded")],
        auth.auth_policy("greedy/guarded", f"{KINDS[api]}/guarded", addresses=NOBODY),
    )
    for path in (*paths, "/a-admin/area/x", "/z-admin/%61rea"):
        assert ferrule.outcome(f"guarded.test{path}") == 500, path
    assert ferrule.outcome("guarded.test//z-admin//area") in (400, 500)
    assert ferrule.outcome("guarded.test/shop/cart") == "shop"
    for path in (*neighbours, "/other", "/z-admin/areas"):
        assert ferrule.outcome(f"open.test{path}") == "shop", path


def test_every_part_of_a_refused_ingress_is_closed(ferrule, app):
    paths = [f"/{word}/{number}" for word in ("admin", "billing", "cart") for number in range(3000)]
    rest = ingress.ingress("greedy/rest", ingress.path("/", "app"), host=greedy.HOST)
    big = greedy.ingress_paths(paths, notes=ALLOWS_NOBODY)
    ferrule.start(front(), b.service("greedy/app", app.port), big, rest)
    assert {ferrule.outcome(f"{greedy.HOST}{path}") for path in paths[::333] + paths[-1:]} == {500}
    assert ferrule.outcome(f"{greedy.HOST}/other") == "app"


def test_a_refused_ingresss_regexes_are_closed_in_any_case(ferrule, app):
    notes = ALLOWS_NOBODY | ingress.nginx(use_regex="true")
    big = greedy.ingress_paths(["/admin/a.*", "/admin/b.*"], "ImplementationSpecific", notes=notes)
    rest = ingress.ingress("greedy/rest", ingress.path("/", "app"), host=greedy.HOST)
    ferrule.start(front(objectMatches=1), b.service("greedy/app", app.port), big, rest)
    assert ferrule.outcome(f"{greedy.HOST}/ADMIN/a") == 500
    assert ferrule.outcome(f"{greedy.HOST}/other") == "app"


def test_an_ingress_with_too_many_hosts_opens_none_of_them(ferrule, app):
    """Only its first hosts get closed routes, so its namespace may not serve the others."""
    kept, dropped = "big-0.test/big", "big-5.test/big"
    wide = ingress.ingress("greedy/wide", ingress.path("/", "app"), host="*.test")
    rest = front(objectHosts=4), b.service("greedy/app", app.port), wide
    apart = ingress.ingress("greedy/apart", ingress.path("/", "app"), host="apart.example")
    ferrule.start(*rest, apart, greedy.ingress_hosts(8, notes=ALLOWS_NOBODY))
    assert [*map(ferrule.outcome, (kept, dropped, "apart.example"))] == [500, 500, "app"]
    assert "has 8 hosts" in ferrule.output

    ferrule.save(*rest, greedy.ingress_hosts(8))
    ferrule.comes_to("app", dropped)
    assert ferrule.outcome(kept) == 500

    ferrule.save(*rest, greedy.ingress_hosts(4, notes=ALLOWS_NOBODY))
    ferrule.comes_to(403, kept)


@pytest.mark.parametrize(
    ("quotas", "figure"), [({"objectHosts": 4}, "5 hosts"), ({"objectMatches": 9}, "10 matches")]
)
def test_aliases_count_for_an_ingresss_quotas(quotas, figure):
    notes = ingress.nginx(server_alias="a.test,b.test,c.test,d.test")
    aliased = greedy.ingress_paths(["/a", "/b"], notes=notes)
    translated = Translated(front(**quotas), b.service("greedy/app", 1), aliased)
    ((message,),) = problems(translated).values()
    assert figure in message


@pytest.mark.parametrize(
    ("quotas", "figure"), [({"objectMatches": 29}, "30 matches"), ({"objectSize": "100Ki"}, "Size")]
)
def test_the_copies_for_internal_redirects_count(quotas, figure):
    def found(**more):
        proxy = greedy.proxy_routes([f"/{number}" for number in range(10)], **more)
        return problems(Translated(front(**quotas), b.service("greedy/app", 1), proxy))

    assert not found()
    assert figure in str(found(internalRedirectPolicy={}))


def test_an_ingresss_rules_with_no_paths_count():
    made = greedy.ingress_hosts(1)
    made["spec"]["rules"] += [{}] * 2000
    assert "2,001 matches" in problems(Translated(front(), made))[f"Ingress {greedy.NAME}"][0]


def test_the_services_of_an_included_tcp_proxy_count():
    leaf = contour.proxy("greedy/leaf", tcpproxy={"services": [contour.to("app")] * 8})
    host, tcp = {"tls": {"passthrough": True}}, {"include": {"name": "leaf"}}
    objects = b.service("greedy/app", 1), contour.root(greedy.NAME, host=host, tcpproxy=tcp), leaf
    assert not problems(Translated(front(objectMatches=4), *objects))
    found = problems(Translated(front(objectMatches=3), *objects))
    assert "4 matches" in found["HTTPProxy greedy/leaf"][0]


def test_a_proxy_that_is_included_too_often_is_refused_before_any_visit_is_translated():
    includes = [contour.include("greedy/leaf", f"/{number}") for number in range(4)]
    leaf = contour.proxy("greedy/leaf", *(contour.route("app", f"/{n}") for n in range(4)))
    root = contour.root(greedy.NAME, includes=includes)
    with calls_of(action_of) as calls:
        translated = Translated(front(objectMatches=15), b.service("greedy/app", 1), root, leaf)
    assert "16 matches" in problems(translated)["HTTPProxy greedy/leaf"][0]
    assert not calls


def _included(conditions, times=1, **more):
    includes = [contour.include(greedy.NAME, f"/{number}") for number in range(times)]
    routes = (contour.route("app", each, **more) for each in conditions)
    return [contour.root("greedy/root", includes=includes), contour.proxy(greedy.NAME, *routes)]


_PATHS = [f"/{number}" for number in range(300)]
_REGEXES = [{"regex": f"{each}/[a-z]+"} for each in _PATHS]
_REWRITE = {"pathRewritePolicy": {"replacePrefix": [{"replacement": "/new"}]}}
_EDITS = {
    "an included proxy": lambda: (_included(["/"]), _included(_REGEXES)),
    "a large included proxy": lambda: (_included(_PATHS), _included(_REGEXES)),
    "a proxy that is included often": lambda: (_included(["/"], 16), _included(_PATHS[:100], 16)),
    "a root with a rewrite": lambda: (
        greedy.proxy_routes(["/old"], **_REWRITE),
        greedy.proxy_routes(_REGEXES),
    ),
    "a large Ingress": lambda: (
        greedy.ingress_hosts(300),
        greedy.ingress_paths(f"/{number}" for number in range(1100)),
    ),
}


@pytest.mark.parametrize("edited", _EDITS)
def test_an_edit_past_a_quota_is_refused_before_it_is_translated(edited):
    rest, (before, after) = (front(regexWork=20_000), b.service("greedy/app", 1)), _EDITS[edited]()
    translated = Translated(*rest, before)
    assert not problems(translated)
    inputs.put_batch(translated.world, batch_of(after))
    regex_error.cache_clear()
    with calls_of(forward_or_closed) as built:
        translated.changes = translated.world.commit()
    assert not built
    assert regex_error.cache_info().misses < 100
    assert problems(translated) == problems(Translated(*rest, after)) != {}


_LONG = "v" * 4000
_PATCHES = {
    "Route": stamp(_LONG),
    "VirtualHost": stamp(_LONG, "VirtualHost"),
    "Cluster": {"applyTo": "Cluster", "merge": {"metadata": {"filter_metadata": {_LONG: {}}}}},
}


@pytest.mark.parametrize("apply_to", _PATCHES)
def test_a_patch_counts_for_its_route_unless_it_is_the_gateways(apply_to):
    def found(name, target):
        route = greedy.route([b.prefix("/")], name="ferrule-system/big")
        patch = envoy_patch(name, target, _PATCHES[apply_to])
        app = b.service("ferrule-system/app", 1)
        return problems(Translated(front(objectSize="60Ki"), app, route, patch))

    assert not found("ferrule-system/all", "Gateway/ingress")
    assert "objectSize" in str(found("ferrule-system/own", "HTTPRoute/big"))


def test_a_route_whose_patch_is_past_the_quota_is_closed_and_its_neighbour_is_not(ferrule, launch):
    services = [b.service(f"{each}/app", launch(each).port) for each in ("shop", "greedy")]
    route, patch = greedy.SHAPES["EnvoyPatch with 4 headers of 16 KB"]()
    ferrule.start(front(), services, route, patch, open_site("route", "shop/big"))
    assert "expand to at least" in ferrule.output
    assert ferrule.outcome(f"{greedy.HOST}/big/7") == 500
    assert ferrule.outcome(f"{greedy.HOST}/shop") == "shop"


def _dated(api, namespace, year):
    site = open_site(api, f"{namespace}/{namespace}-{year}")
    site["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return site


def _refused(world, api, namespace, years):
    refs = {year: ref(f"{KINDS[api]} {namespace}/{namespace}-{year}") for year in years}
    return [year for year, at in refs.items() if within_quotas(world, at).refusals]


@every_api
def test_a_full_namespace_keeps_its_oldest_objects_in_any_order_of_arrival(api):
    years = range(2000, 2010)
    services = [b.service(f"{namespace}/app", 1) for namespace in "ab"]
    world = Translated(front(namespaceSize="160Ki"), services, _dated(api, "b", 2020)).world
    for year in random.Random(1).sample(years, len(years)):
        inputs.put_batch(world, batch_of(_dated(api, "a", year)))
        world.commit()
    refused = _refused(world, api, "a", years)
    assert refused == [*range(refused[0], 2010)]
    assert 2003 < refused[0] < 2007
    assert not _refused(world, api, "b", [2020])

    inputs.put_batch(world, {ref(f"{KINDS[api]} a/a-2000"): None})
    world.commit()
    assert _refused(world, api, "a", years[1:]) == refused[1:]


def test_a_namespace_has_room_for_50_000_routes_whatever_its_gateways_policies():
    gateway = b.gateway(b.listener(), b.listener("other", 81))
    changed = b.request_headers(set={"x-team": "shop"}), b.response_headers(set={"x-a": "b"})
    rules = (b.rule("app", match=path, filters=changed) for path in ("/api", "/"))
    allowed = [f"10.{number >> 8}.{number & 255}.0/24" for number in range(1000)]
    policies = (
        auth.auth_policy("infra/all", "Gateway/edge", addresses={"allow": allowed}),
        traffic_policy("infra/all", "Gateway/edge", responseHeaders=edits(greedy.long_headers())),
    )
    route = b.route("infra/app", *rules, host="app.test")
    world = Translated(gateway, b.service("infra/app", 1), route, policies).world
    placements = within_quotas(world, ref("HTTPRoute infra/app")).served.placements
    assert placements[0].routes[0].guards
    assert 50_000 * size_of(world, placements) < Quotas().namespace_size


@pytest.mark.parametrize("in_cluster", [True, False])
def test_in_a_cluster_only_the_class_raises_a_quota(in_cluster):
    spec = {"controllerName": inputs.CONTROLLER_NAME, "parametersRef": b.parameters("infra/class")}
    translated = Translated(
        b.manifest(b.GATEWAY_API, "GatewayClass", "ferrule", spec=spec),
        b.gateway_config("infra/class", quotas={"objectSize": "1Gi", "objectMatches": 10}),
        front(objectSize="512Mi", objectMatches=11, regexWork=10**6),
        in_cluster=in_cluster,
    )
    quotas = quotas_of(translated.world, ref(f"Gateway {FRONT}"))
    raised = (10, Quotas().regex_work) if in_cluster else (11, 10**6)
    assert (quotas.object_size, quotas.object_matches, quotas.regex_work) == (512 << 20, *raised)
    overruled = [each.field for each in translated.report(f"GatewayConfig {CONFIG}").problems]
    assert overruled == ["spec.quotas.objectMatches", "spec.quotas.regexWork"] * in_cluster
