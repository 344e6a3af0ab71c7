"""TrafficPolicies in `explain`, `diff`, `check`, status and Envoy's configuration."""

import json

from ferrule.envoy.resource import XdsType
from ferrule.xds_cache.output import resources
from tests.support import builders as b
from tests.support.traffic import edits, names, traffic_policy
from tests.support.worlds import Translated

BASE = [b.gateway(), b.service("shop/app", 1), b.service("shop/other", 2)]
SHOP = b.route("shop/shop", b.rule("app", "other", timeouts={"request": "3s"}), host="shop.test")


def on_gateway(**spec):
    return traffic_policy("infra/all", "Gateway/edge", **spec)


def test_explain_says_who_set_each_field(command):
    objects = [
        *BASE,
        SHOP,
        on_gateway(timeouts={"request": "30s", "idle": "1h"}, maxRequestBodySize="1Ki"),
        traffic_policy("shop/route", "HTTPRoute/shop", retry={"attempts": 0}, grpcWeb=True),
        traffic_policy("shop/large", "HTTPRoute/shop", maxRequestBodySize="1Mi"),
        traffic_policy("shop/app", "Service/app", healthCheck={"path": "/healthz"}),
    ]
    answer = json.loads(command("explain", "http://shop.test/", objects, "-o", "json")[1])
    assert [tuple(each.values()) for each in answer["winners"][0]["rule"]["traffic"]] == [
        ("grpcWeb", "on", "TrafficPolicy shop/route", None),
        ("healthCheck", "GET /healthz every 10s", "TrafficPolicy shop/app", "Service shop/app"),
        ("maxRequestBodySize", "1,024 bytes", "TrafficPolicy infra/all", None),
        ("retry.attempts", "0", "TrafficPolicy shop/route", None),
        ("timeouts.idle", "1h", "TrafficPolicy infra/all", None),
        ("timeouts.request", "3s", "HTTPRoute shop/shop", None),
    ]
    text = command("explain", "http://shop.test/", objects)[1]
    assert "timeouts.idle: 1h  set by TrafficPolicy infra/all" in text


def test_diff_names_the_fields_and_the_protection_that_is_lost(command):
    strict = {"maxRequestBodySize": "1k", "requestHeaders": edits(remove=["x-debug"])}
    before, after = [*BASE, SHOP, on_gateway(**strict)], [*BASE, SHOP, on_gateway(compression={})]
    text = " ".join(command("diff", before, after)[1].split())
    assert "compression: zstd, brotli, gzip, not unset" in text
    assert "no longer removes the request header x-debug" in text
    assert "loses its limit on the size of a request's body" in text


def test_check_names_the_field_of_each_bad_value(command):
    bad = on_gateway(retry={"attempts": -1}, requestHeaders=edits({"host": "a"}), upgrades=["h2c"])
    status, text = command("check", [*BASE, SHOP, bad])
    assert status == 1
    assert all(part in text for part in ("retry.attempts", "Host header", "cannot have h2c"))


def test_status_says_where_a_policy_applies():
    translated = Translated(
        BASE,
        b.route("shop/shop", b.rule("app", filters=[names("TrafficPolicy", "named")])),
        traffic_policy("shop/named", compression={}),
        traffic_policy("shop/port", "Service/app/main", compression={}),
        traffic_policy("shop/nowhere", compression={}),
        traffic_policy("shop/no-port", "Service/app/admin", compression={}),
    )
    reasons = {
        name: translated.conditions(f"TrafficPolicy shop/{name}")["Accepted"][1]
        for name in ("named", "port", "nowhere", "no-port")
    }
    assert [*reasons.values()] == ["Accepted", "Accepted", "TargetNotFound", "TargetNotFound"]


def test_the_filters_of_a_gateway_are_not_copied_to_its_routes():
    def table_bytes(count, *policies):
        routes = [b.route(f"shop/r{n}", b.rule("app", match=f"/{n}")) for n in range(count)]
        # With a regex among them, a body limit does not change how the host takes `//` paths.
        regex = {"path": {"type": "RegularExpression", "value": "/v[0-9]"}}
        routes.append(b.route("shop/regex", b.rule("app", match=regex)))
        served = Translated(BASE, routes, policies).changes[resources].values()
        return sum(len(each.body) for each in served if each.kind is XdsType.ROUTES)

    policy = on_gateway(
        compression={},
        maxRequestBodySize="1Mi",
        grpcWeb=True,
        requestHeaders=edits(remove=["x-debug"]),
        responseHeaders=edits({"x-frame-options": "DENY"}),
        errorPages=[{"codes": [503], "body": "Sorry"}],
    )
    added = [table_bytes(count, policy) - table_bytes(count) for count in (10, 40, 400)]
    assert 0 < added[1] <= added[0] + 8  # a longer host takes a few more bytes to state its length
    # Each list of a match tree repeats the route for requests that match no rule.
    assert added[2] - added[0] < 400 * 32
