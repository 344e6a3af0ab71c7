"""Which policies cover a route, and what a broken one closes."""

import pytest

from tests.support.auth.builders import (
    Issuer,
    auth_policy,
    basic,
    limit,
    rate_limit_policy,
    secret,
    secret_ref,
    site,
    users,
)
from tests.support.builders import (
    backend,
    gateway,
    gateway_config,
    listener,
    listener_set,
    parameters,
    regex,
    route,
    rule,
    service,
)
from tests.support.worlds import Translated

PEOPLE = ("gateway", "listener", "set", "route", "rule")
KEY = {"x-api-key": "k"}
NEARBY = {"allow": ["127.0.0.0/8"]}


def only_for(person, path, *targets, **more):
    namespace = path.partition("/")[0]
    return [
        users(f"{namespace}/{person}", **{person: "pw"}),
        auth_policy(path, *targets, basic=secret_ref(person, userHeader="x-user"), **more),
    ]


@pytest.fixture(scope="module")
def edge(shared_ferrule, app):
    listeners = [listener(), listener("inner", 81), listener("strict", 82), listener("ill", 84)]
    rules = [rule("app", match=f"/{name}", name=name) for name in ("own", "open")] + [rule("app")]
    mandatory = {"mandatory": True, "apiKey": secret_ref("keys")}
    return shared_ferrule.start(
        gateway(*listeners, allowedListeners={"namespaces": {"from": "All"}}),
        listener_set("shop/set", listener(port=83)),
        service("shop/app", app.port),
        secret("infra/keys", {"client": "k"}),
        only_for("gateway", "infra/default", "Gateway/edge", exceptPaths=[{"value": "/pub"}]),
        only_for("listener", "infra/inner", "Gateway/edge/inner"),
        auth_policy(
            "infra/must", "Gateway/edge/strict", exceptPaths=[{"value": "/pub/a"}], **mandatory
        ),
        only_for("set", "shop/set", "ListenerSet/set"),
        auth_policy("infra/ill", "Gateway/edge/ill", basic=secret_ref("no", userHeader="x-who")),
        site("bare"),
        site("nameless", basic=secret_ref("route")),
        route("shop/in-set", rule("app"), host="bare.test", parent="ListenerSet shop/set"),
        site("shop", *rules),
        only_for("route", "shop/route", "HTTPRoute/shop", created=2020),
        only_for("rule", "shop/newer", "HTTPRoute/shop", created=2021),
        only_for("rule", "shop/rule", "HTTPRoute/shop/own"),
        auth_policy("shop/open", "HTTPRoute/shop/open", "HTTPRoute/shop/2", disabled=True),
        site("broken", rule("app", match="/a", name="a"), rule("app")),
        auth_policy("shop/broken", "HTTPRoute/broken/a", basic=secret_ref("missing")),
        site("unusable", rule("app", match=regex("/a/(?=b)"), name="a"), rule("app", name="b")),
        auth_policy("shop/rest", "HTTPRoute/unusable/b", disabled=True),
    )


@pytest.mark.parametrize(
    ("url", "port", "person"),
    [
        ("bare.test/", 80, "gateway"),
        ("bare.test/", 81, "listener"),
        ("bare.test/", 83, "set"),
        ("shop.test/", 81, "route"),
        ("shop.test/pub", 80, "route"),
        ("shop.test/own", 81, "rule"),
    ],
)
def test_the_most_specific_policy_wins_whole(edge, url, port, person):
    admitted = [p for p in PEOPLE if edge.outcome(url, basic(p, "pw"), port=port) == "app"]
    assert admitted == [person]


def test_a_rule_that_opts_out_still_takes_no_identity_from_a_client(edge):
    assert "x-user" not in edge.get("shop.test/open", {"x-user": "root"}).seen["headers"]


def test_a_route_with_a_policy_of_its_own_takes_no_identity_that_the_default_sets(edge):
    forged = basic("route", "pw") | {"x-user": "root"}
    assert "x-user" not in edge.get("nameless.test/", forged).seen["headers"]


@pytest.mark.parametrize("url", ["nameless.test/", "shop.test/open"])
def test_a_defaults_identity_cannot_be_supplied_while_its_secret_is_missing(edge, url):
    forged = basic("route", "pw") | {"x-who": "root"}
    assert "x-who" not in edge.get(url, forged, port=84).seen["headers"]


def test_a_mandatory_policy_runs_first_and_whatever_routes_say(edge):
    def outcome(path, headers):
        return edge.outcome(f"shop.test{path}", headers, port=82)

    password = basic("route", "pw")
    assert [outcome("/", each) for each in (KEY, password, KEY | password)] == [401, 401, "app"]
    assert [outcome("/open", each) for each in ({}, KEY)] == [401, "app"]
    assert "www-authenticate" not in edge.get("shop.test/", port=82).headers


def test_each_policy_has_its_own_exemptions(edge):
    asked = [("/pub/a/b", {}), ("/pub/b", {}), ("/pub/b", KEY), ("/b", KEY)]
    got = [edge.outcome(f"bare.test{path}", headers, port=82) for path, headers in asked]
    assert got == ["app", 401, "app", 401]
    assert edge.outcome("shop.test/pub/a", port=82) == 401


def test_a_broken_policy_closes_its_target_and_only_that(edge):
    default = basic("gateway", "pw")
    assert [edge.outcome(f"broken.test{path}", default) for path in ("/a", "/b")] == [500, "app"]


def test_a_guarded_match_that_cannot_be_used_does_not_fall_to_an_open_rule(edge):
    assert [edge.outcome(f"unusable.test{path}") for path in ("/a/b", "/c")] == [500, "app"]


def test_a_route_follows_its_secret(ferrule, app):
    ferrule.start(gateway(), service("shop/app", app.port), site("a", basic=secret_ref("users")))
    assert ferrule.outcome("a.test/", basic("ada", "old")) == 500
    for password in ("old", "new"):
        ferrule.save(users("shop/users", ada=password), file="users.yaml")
        ferrule.comes_to("app", "a.test/", basic("ada", password))
    assert ferrule.outcome("a.test/", basic("ada", "old")) == 401


def translated(*objects, **settings):
    return Translated(gateway(), service("shop/app", 1), objects, **settings)


def external(**settings):
    return {"external": {"protocol": "ForwardAuth", "url": "http://auth.test/"} | settings}


def inline(jwks):
    return {"jwt": Issuer().required({"inline": jwks})}


STORED = secret_ref("stored")
LOGIN = {"issuer": "http://id.test", "clientID": "a", "clientSecretRef": {"name": "stored"}}
SERVER = {"protocol": "GRPC", "backendRef": backend("app")}
FAULTS = {
    "empty": ({"exceptPaths": []}, {}, "or one or more of"),
    "misspelt": ({"basik": STORED}, {}, "unknown field"),
    "misspelt beside rules": (
        {"basik": STORED, "rules": [{"paths": [{"value": "/a"}], "users": ["ada"]}]},
        {},
        "basik: unknown field",
    ),
    "half disabled": ({"disabled": True, "basic": STORED}, {}, "permits nothing but"),
    "mandatory on a route": ({"mandatory": True, "addresses": NEARBY}, {}, "only for a Gateway"),
    "bad address": ({"addresses": {"allow": ["10.0.0.0/33"]}}, {}, "10.0.0.0/33"),
    "no Secret": ({"basic": secret_ref("gone")}, {}, "Secret shop/gone does not exist"),
    "foreign Secret": ({"basic": {"secretRef": {"name": "a", "namespace": "b"}}}, {}, "Grant"),
    "no key": ({"basic": STORED}, {"auth": "x"}, "has no .htpasswd"),
    "bcrypt": (
        {"basic": STORED},
        {".htpasswd": "# a\nada:$2y$05$x"},
        "line 2, for ada, has a damaged bcrypt",
    ),
    "apr1": ({"basic": STORED}, {".htpasswd": "ada:$apr1$x$y"}, "damaged apr1"),
    "plain text": ({"basic": STORED}, {".htpasswd": "ada:lovelace"}, "a plain-text password"),
    "costly": ({"basic": STORED}, {".htpasswd": "ada:$2y$18$" + "." * 53}, "cost above 17"),
    "many rounds": (
        {"basic": STORED},
        {".htpasswd": "ada:$5$rounds=5000001$salt$" + "." * 43},
        "more than 5,000,000 rounds",
    ),
    "no users": ({"basic": STORED}, {".htpasswd": "# nobody"}, "no users"),
    "no API keys": ({"apiKey": STORED}, {}, "has no keys"),
    "same API keys": ({"apiKey": STORED}, {"a": "k", "b": "k"}, "a and b have the same key"),
    "lost header": ({"apiKey": STORED | {"header": "x_key"}}, {"a": "k"}, "removes the header"),
    "key as a type": ({"apiKey": STORED | {"header": "Content-Type"}}, {"a": "k"}, "cannot hold"),
    "no JSON": (inline("{"), {}, "is not a JSON object"),
    "no signing key": (inline('{"keys": [{"kty": "RSA", "n": "AQAB"}]}'), {}, "no usable signing"),
    "no client secret": ({"oidc": LOGIN}, {}, "has no client-secret"),
    "two-line client": ({"oidc": LOGIN | {"clientID": "a\nb: c"}}, {}, "must need no escaping"),
    "no server": ({"external": SERVER | {"backendRef": backend("gone")}}, {}, "does not exist"),
    "plaintext server": ({"external": SERVER}, {}, "has no TLS settings"),
    "bad URL": (external(url="auth.test"), {}, "must be a URL"),
    "proxy's header": (external(headersToBackend=["Host"]), {}, "the proxy's to manage"),
    "two-line context": (external(context={"a": "b\nc: d"}), {}, "cannot be sent as a header"),
    "script to sign in": (external(signInURL="javascript:x"), {}, "must be a URL, or a path"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_on_the_policy_and_on_its_route_alone(name):
    spec, stored, cause = FAULTS[name]
    world = translated(site("a", **spec), site("b"), secret("shop/stored", stored))
    for each in ("AuthPolicy shop/a", "HTTPRoute shop/a"):
        (problem,) = world.report(each).problems
        assert cause in problem.message
    assert world.conditions("HTTPRoute shop/a")["ResolvedRefs"] == ("False", "InvalidAuthPolicy")
    assert not world.report("HTTPRoute shop/b").problems


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"limits": [limit(0)]}, "requests"),
        ({"limits": [limit(1, {})]}, "give one of"),
        ({"limits": [limit(1)], "scope": "Global"}, "needs a `rateLimitService`"),
    ],
)
def test_a_broken_limit_closes_its_route(spec, cause):
    (problem,) = translated(site("a", **spec)).report("HTTPRoute shop/a").problems
    assert (problem.reason, cause in problem.message) == ("InvalidRateLimitPolicy", True)


@pytest.mark.parametrize(("field", "closed"), [("mandatroy", True), ("colour", False)])
def test_an_invalid_default_closes_a_route_with_a_policy_only_if_it_may_be_mandatory(field, closed):
    default = auth_policy("infra/a", "Gateway/edge", addresses=NEARBY, **{field: True})
    world = translated(default, site("own", addresses=NEARBY), site("bare"))
    assert world.report("HTTPRoute shop/bare").problems
    assert bool(world.report("HTTPRoute shop/own").problems) == closed


@pytest.mark.parametrize(("path", "problems"), [("/oauth2/callback", 1), ("/back", 0)])
def test_two_logins_on_one_route_cannot_share_a_callback(path, problems):
    world = translated(
        [secret(f"{each}/stored", {"client-secret": "s"}) for each in ("infra", "shop")],
        auth_policy("infra/must", "Gateway/edge", mandatory=True, oidc=LOGIN),
        site("a", oidc=LOGIN | {"redirectPath": path}),
    )
    found = world.report("HTTPRoute shop/a").problems
    assert ["`redirectPath` of its own" in each.message for each in found] == [True] * problems


def test_status_tells_of_missing_targets_and_of_conflicts():
    world = translated(
        site("a"),
        auth_policy("shop/old", "HTTPRoute/a", addresses=NEARBY, created=2020),
        auth_policy("shop/new", "HTTPRoute/a", addresses=NEARBY, created=2021),
        auth_policy("shop/lost", "HTTPRoute/a/typo", addresses=NEARBY),
        rate_limit_policy("shop/lost", "HTTPRoute/typo", limits=[limit(1)]),
    )
    names = ("AuthPolicy shop/old", "AuthPolicy shop/new", "AuthPolicy shop/lost")
    reasons = [
        world.conditions(each)["Accepted"][1] for each in (*names, "RateLimitPolicy shop/lost")
    ]
    assert reasons == ["Accepted", "Conflicted", "TargetNotFound", "TargetNotFound"]
    assert world.report(names[0]).status.ancestors[0].ancestor_ref.name == "edge"


def requiring_auth(*listeners):
    return [
        gateway(*listeners, infrastructure={"parametersRef": parameters("strict")}),
        gateway_config("infra/strict", require={"auth": True}),
    ]


@pytest.mark.parametrize("namespace", ["infra", "shop"])
@pytest.mark.parametrize(
    ("spec", "is_airtight"),
    [
        (external(), True),
        (external(failOpen=True) | inline(Issuer().jwks), True),
        (external(failOpen=True), False),
        (external() | {"exceptPaths": [{"value": "/a"}]}, False),
        ({"addresses": NEARBY}, False),
        ({"disabled": True}, False),
    ],
)
def test_only_the_gateways_namespace_can_weaken_required_auth(namespace, spec, is_airtight):
    world = Translated(
        requiring_auth(),
        service(f"{namespace}/app", 1),
        route(f"{namespace}/a", rule("app")),
        auth_policy(f"{namespace}/a", "HTTPRoute/a", **spec),
    )
    reasons = [each.reason for each in world.report(f"HTTPRoute {namespace}/a").problems]
    assert reasons == ([] if is_airtight or namespace == "infra" else ["AuthRequired"])


def test_required_auth_closes_a_route_whose_policy_missed_it(ferrule, app):
    ferrule.start(
        requiring_auth(),
        service("shop/app", app.port),
        site("a"),
        only_for("ada", "shop/typo", "HTTPRoute/aa"),
    )
    assert ferrule.outcome("a.test/") == 500


@pytest.mark.parametrize(
    ("is_required", "target", "spec", "closed"),
    [
        (False, "Gateway/edge", {"addresses": NEARBY}, False),
        (False, "Gateway/edge", {"addresses": NEARBY, "mandatory": True}, True),
        (False, "Gateway/edge/tcp", {"addresses": NEARBY}, True),
        (True, "Gateway/edge", {"addresses": NEARBY}, True),
        (True, "Gateway/edge/tcp", {"disabled": True}, False),
    ],
)
def test_a_stream_is_closed_where_it_must_have_a_guard(is_required, target, spec, closed):
    tcp = listener("tcp", 90, protocol="TCP")
    world = Translated(
        requiring_auth(tcp) if is_required else gateway(tcp),
        service("shop/app", 1),
        route("shop/a", rule("app"), kind="TCPRoute"),
        auth_policy("infra/a", target, **spec),
    )
    assert bool(world.report("TCPRoute shop/a").problems) == closed
