"""An edit of the settings of a Gateway's policy reaches every route, and encodes none again."""

import random

import pytest

from ferrule import xds_cache
from ferrule.envoy.shards import shard_of
from ferrule.inspect.placement import placed_routes
from ferrule.model.ports import GatewayPort
from ferrule.translate.assembly.virtual_hosts import host_at
from ferrule.translate.base.placement import reports
from ferrule.translate.policies import route_guards
from ferrule.translate.policies.resolved import resolve_policy
from ferrule.translate.routes.rule_states import rule_counts
from ferrule.xds_cache.passwords import password_files
from tests.support.auth.builders import (
    Issuer,
    auth_policy,
    basic,
    limit,
    rate_limit_policy,
    secret,
    secret_ref,
    users,
)
from tests.support.builders import gateway, listener, redirect, route, rule, service
from tests.support.effort import scaled
from tests.support.incremental import Follower, calls_to_apply
from tests.support.patches import envoy_patch, operation, stamp
from tests.support.running import Load
from tests.support.worlds import Translated, batch_of, ref

ISSUER = Issuer()
SERVER = "http://127.0.0.1:9"
OFFICE = "192.0.2.0/24"
# These share two route tables, so that more of them make no more tables.
HOSTS = [name for n in range(60_000) if shard_of(name := f"site-{n}.test") in (17, 18)]


def guard(*more_targets, **spec):
    return auth_policy("infra/all", "Gateway/edge", *more_targets, **spec)


def limits(*each, **spec):
    return rate_limit_policy("infra/all", "Gateway/edge", limits=list(each), **spec)


def login(client, **more):
    endpoints = {each: f"{SERVER}/{each}" for each in ("authorization", "token", "jwks")}
    oidc = {"issuer": SERVER, "endpoints": endpoints, "clientSecretRef": {"name": "client"}}
    spec = oidc | {"clientID": client, **more}
    return [guard(oidc=spec), secret("infra/client", {"client-secret": client})]


def passwords(n, **more):
    return [guard(basic=secret_ref("users"), **more), users("infra/users", ada=str(n))]


def external(protocol, n, **more):
    return guard(external={"protocol": protocol, "url": SERVER, "context": {"tier": str(n)}} | more)


def addresses(n):
    return {"allow": [f"10.{n}.{each}.0/24" for each in range(40)]}


# By name: the objects for a number, which changes only their settings.
POLICIES = {
    "allowed addresses": lambda n: guard(addresses=addresses(n)),
    "denied addresses": lambda n: guard(addresses={"deny": [f"10.0.0.{n}"]}),
    "passwords": passwords,
    "exempt paths": lambda n: passwords(n, exceptPaths=[{"value": "/app/health"}]),
    "rules": lambda n: passwords(0, rules=[{"paths": [{"value": "/a"}], "users": [f"u{n}"]}]),
    "any method": lambda n: passwords(n, satisfy="Any", addresses=addresses(n)),
    "salted passwords": lambda n: [
        guard(basic=secret_ref("users")),
        secret("infra/users", {".htpasswd": f"ada:$apr1$salt{n}${'a' * 21}."}),
    ],
    "API keys": lambda n: [guard(apiKey=secret_ref("keys")), secret("infra/keys", {"a": f"k{n}"})],
    "JWT keys": lambda n: guard(jwt=ISSUER.required({"inline": Issuer().jwks})),
    "JWT issuer": lambda n: guard(jwt=ISSUER.required({"url": f"{SERVER}/{n}"}, issuer=f"i{n}")),
    "OIDC": lambda n: login(f"c{n}"),
    "OIDC claims": lambda n: login("c", requiredClaims=[{"name": "a", "values": [str(n)]}]),
    "gRPC server": lambda n: external("GRPC", n),
    "HTTP server": lambda n: external("HTTP", n),
    "ForwardAuth": lambda n: external("ForwardAuth", n),
    "limit": lambda n: limits(limit(n + 1, {"header": "x-user"})),
    "limit after a server": lambda n: [
        external("HTTP", n, headersToBackend=["x-user"]),
        limits(limit(n + 1)),
    ],
    "limit by a claim": lambda n: [
        guard(jwt=ISSUER.required(audiences=[str(n)])),
        limits(limit(n + 1, {"jwtClaim": "sub"})),
    ],
}


def site(host, name=None, path="/app"):
    return route(name or host, rule("app", match=path), host=host)


SHAPES = {
    "a host each": lambda count: [site(host) for host in HOSTS[:count]],
    "one host": lambda count: [site("a.test", f"r{n}", f"/app/{n}") for n in range(count)],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", POLICIES)
def test_the_work_of_an_edit_does_not_grow_with_the_routes(name, shape):
    assert len(HOSTS) >= 300
    before, after = (batch_of(POLICIES[name](n)) for n in (1, 2))
    calls = []
    # The first world only fills the caches of the process.
    for count in (60, 60, 300):
        base = batch_of(gateway(), service("app", 1), SHAPES[shape](count))
        follower = Follower().apply(base | before)
        served = dict(follower.outputs)
        calls.append(calls_to_apply(follower, after))
        assert follower.apply(before).outputs == served
        assert follower.apply(after).outputs != served
    _, few, many = calls
    assert many <= 1.25 * few


def neighbourhood():
    """Routes that inherit a Gateway's policy in each of the ways that differ in their encoding."""
    own = {"apiKey": secret_ref("own", header="x-own", clientHeader="x-client")}
    return [
        [gateway(), service("app", 1), secret("own", {"a": "b"})],
        [site(host) for host in (*HOSTS[:12], "alone.test")],
        [site("*.test", "wild", "/wild"), site(HOSTS[0], "second", "/second")],
        auth_policy("own", f"HTTPRoute/{HOSTS[0]}", **own),
        auth_policy("open", f"HTTPRoute/{HOSTS[1]}", disabled=True),
        rate_limit_policy("own", f"HTTPRoute/{HOSTS[2]}", limits=[limit(7, {"jwtClaim": "a"})]),
    ]


@pytest.mark.parametrize("seed", range(scaled(4)))
def test_any_run_of_edits_gives_what_a_fresh_build_does(seed):
    patch = envoy_patch("patch", f"HTTPRoute/{HOSTS[3]}", stamp("patched"))
    chance, objects = random.Random(seed), batch_of(neighbourhood(), patch)
    follower, name = Follower().apply(objects), None
    for _ in range(30):
        name = name if name and chance.random() < 0.5 else chance.choice([*POLICIES])
        made = [POLICIES[name](chance.randrange(3))]
        made += chance.choice([[], [], [], [guard(basic=secret_ref("gone"))], [guard(typo=1)]])
        edit = batch_of(made)
        if chance.random() < 0.2:
            edit[chance.choice(sorted(edit))] = None
        objects = {key: each for key, each in (objects | edit).items() if each}
        fresh = Follower().apply(objects)
        assert follower.apply(edit).outputs == fresh.outputs
        assert len(follower.world) == len(fresh.world)


def what_is_seen(objects):
    translated = Translated(objects)
    world, port = translated.world, GatewayPort(ref("Gateway infra/edge"), 80)
    return {
        "hosts": [host_at(world, port, name) for name in HOSTS[:5]],
        "routes": set(placed_routes(world)),
        "secrets to hide": set(xds_cache.served_guards(world)),
        "rules": {key: sorted(counts) for key, counts in rule_counts.items(world)},
        "status": translated.changes[reports],
        "passwords": translated.changes[password_files],
        "resources": translated.changes[xds_cache.resources],
    }


@pytest.mark.parametrize("name", POLICIES)
def test_stubs_change_nothing_that_a_proxy_or_a_user_sees(name, monkeypatch):
    objects = neighbourhood(), POLICIES[name](1)
    with_stubs = what_is_seen(objects)
    monkeypatch.setattr(route_guards, "stubbed_policy", resolve_policy)
    for part, expected in what_is_seen(objects).items():
        assert with_stubs[part] == expected, part


def test_listeners_share_the_filters_of_a_policy_that_targets_each_of_them():
    listeners = [listener(name, hostname=host) for name, host in zip("abc", HOSTS, strict=False)]
    objects = gateway(*listeners), service("app", 1), [site(host) for host in HOSTS[:3]]

    def served(*targets):
        policy = auth_policy("infra/all", *targets, addresses={"allow": [OFFICE]})
        return Translated(objects, policy).changes[xds_cache.resources]

    assert served("Gateway/edge/a", "Gateway/edge/b", "Gateway/edge/c") == served("Gateway/edge")


def test_a_rule_that_a_patch_skips_has_the_same_guards_as_its_neighbours():
    """Or paths that a backend could read as either route's would get 400."""
    moved = rule(match="/old/page", filters=[redirect(hostname="new.test")])
    patch = operation("Route", "add", "/route/idle_timeout", "5s")
    translated = Translated(
        [gateway(), service("app", 1), guard(addresses={"allow": [OFFICE]})],
        route("patched", moved, rule("app", match="/app"), host="a.test"),
        envoy_patch("patch", "HTTPRoute/patched", patch),
        site("a.test", "plain", "/old"),
    )
    routes = host_at(translated.world, GatewayPort(ref("Gateway infra/edge"), 80), "a.test").routes
    assert [each.match.path.value for each in routes] == ["/old/page", "/app", "/old"]


def test_a_policy_runs_once_however_many_of_a_routes_levels_it_targets():
    policy = guard("Gateway/edge/http", mandatory=True, addresses={"allow": [OFFICE]})
    translated = Translated(gateway(), service("app", 1), site("a.test"), policy)
    port = GatewayPort(ref("Gateway infra/edge"), 80)
    assert len(host_at(translated.world, port, "a.test").routes[0].guards) == 1


def test_a_patch_of_a_route_sees_the_settings():
    objects = gateway(), service("app", 1), site("a.test"), guard(addresses={"allow": [OFFICE]})
    translated = Translated(objects, envoy_patch("patch", "HTTPRoute/a.test", stamp("patched")))
    tables = (each.body for each in translated.changes[xds_cache.resources].values())
    assert any(b"192.0.2.0" in body and b"patched" in body for body in tables)


def test_an_edit_reaches_every_route_and_opens_none(ferrule, launch):
    def policy(password, **more):
        spec = {"basic": secret_ref("users"), "mandatory": True, **more}
        return [guard(**spec), users("infra/users", ada=password)]

    # The filter is held by the table for the first two, and then by a host and by two routes.
    urls = [f"{host}/app" for host in (*HOSTS[:2], "two.test", "alone.test", HOSTS[2])]
    ferrule.save(policy("one"), file="policy.yaml")
    ferrule.start(
        gateway(),
        service("app", launch("app").port),
        [site(host) for host in (*HOSTS[:8], "two.test", "alone.test")],
        site("two.test", "second", "/second"),
        rate_limit_policy("own", f"HTTPRoute/{HOSTS[1]}", limits=[limit(100_000)]),
        envoy_patch("patch", f"HTTPRoute/{HOSTS[2]}", stamp("patched")),
    )

    def comes_to(expected, password, *objects):
        ferrule.save(objects, file="policy.yaml")
        for url in urls:
            ferrule.comes_to(expected, url, basic("ada", password))

    with Load(ferrule, urls[0]) as stranger:
        comes_to("app", "two", policy("two"))
        assert {ferrule.outcome(url, basic("ada", "one")) for url in urls} == {401}
        comes_to(403, "two", policy("two", addresses={"allow": [OFFICE]}))
        comes_to("app", "two", policy("two", addresses={"allow": ["127.0.0.0/8"]}))
        comes_to(500, "two", policy("two", addresses={"allow": ["127.0.0.0/88"]}))
        comes_to(500, "two", policy("two")[0])
        comes_to("app", "three", policy("three"))
        stranger.runs_on()
    assert set(stranger.outcomes) <= {401, 403, 500}
