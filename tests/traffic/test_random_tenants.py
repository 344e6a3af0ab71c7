"""Many tenants of all three APIs on one Gateway, most of whom have broken something."""

import copy
import random
from typing import NamedTuple

import pytest

from ferrule.resources.decode import UnreadableError, decode
from tests.auth.builders import auth_policy, limit, rate_limit_policy, secret, users
from tests.contour import builders as contour
from tests.ingress.builders import ingress, path
from tests.support import builders as b
from tests.support.servers import HttpAuth

TENANTS = 150
GATEWAY = "ferrule-system/ingress"
ODD_VALUES = [
    "",
    " ",
    "%REQ(x)%",
    "(",
    "a\r\nb",
    "\0",
    "é",
    "x" * 300,
    "'\"\\",
    "missing",
    "/",
    "*",
]
ODD_VALUES += [0, -1, 2**31, 2**64, True, [], {}, ["a"], {"a": "b"}]
# Changing these asks for something else, so what was asked for no longer has to hold.
AIM = {"metadata", "apiVersion", "kind", "targetRefs", "parentRefs", "hostnames", "matches"}
AIM |= {"ingressClassName", "host", "path", "pathType", "fqdn", "conditions"}
AIM |= {"endpoints", "addressType"}  # which must stay on loopback

ROUTES = {
    "HTTPRoute": lambda ns: b.route(
        f"{ns}/site",
        b.rule(
            "app",
            match="/app",
            filters=[b.request_headers({"x-a": "1"})],
            timeouts={"request": "9s"},
        ),
        host=f"{ns}.test",
        parent=GATEWAY,
    ),
    "Ingress": lambda ns: ingress(f"{ns}/site", path("/app", "app"), host=f"{ns}.test"),
    "HTTPProxy": lambda ns: contour.root(
        f"{ns}/site",
        contour.route("app", "/app", requestHeadersPolicy=contour.headers({"x-a": "1"})),
        host={"fqdn": f"{ns}.test"},
    ),
}
GUARDS = [
    {"basic": {"secretRef": {"name": "users"}}},
    {"apiKey": {"secretRef": {"name": "keys"}, "header": "x-key"}},
    {"addresses": {"allow": ["203.0.113.0/24"]}},
    {
        "external": {
            "protocol": "HTTP",
            "backendRef": b.backend("auth"),
            "headersToBackend": ["x-user"],
            "timeout": "9s",
        }
    },
    {"external": {"protocol": "ForwardAuth", "backendRef": b.backend("auth"), "path": "/check"}},
]


class Tenant(NamedTuple):
    name: str
    objects: list
    is_guarded: bool
    wants_tls: bool
    is_sound: bool


def tenant(chance, name, ca, app, auth):
    kind = chance.choice(sorted(ROUTES))
    is_guarded, wants_tls, is_sound = (chance.random() < share for share in (0.6, 0.6, 0.25))
    claims = [
        ROUTES[kind](name),
        rate_limit_policy(
            f"{name}/limit", f"{kind}/site", limits=[limit(1000, {"header": "x-key"})]
        ),
    ]
    if is_guarded:
        claims.append(auth_policy(f"{name}/auth", f"{kind}/site", **chance.choice(GUARDS)))
    if wants_tls:
        consumer = chance.choice([None, f"{kind}/site"])
        claims.append(b.override(f"{name}/app", "app", b.trusting("roots"), consumer))
    material = [
        *b.service(f"{name}/app", app.port),
        *b.service(f"{name}/auth", auth.port),
        b.tls_policy(f"{name}/auth", "auth", b.trusting("roots")),
        b.ca_bundle(f"{name}/roots", ca),
        users(f"{name}/users", ada="secret"),
        secret(f"{name}/keys", {"ada": "secret"}),
    ]
    objects = copy.deepcopy(claims + material)
    if not is_sound:
        # Claims are three times as likely to be hit, and only material is ever left out.
        victim = chance.choice([*range(len(claims))] * 2 + [*range(len(objects))])
        if victim >= len(claims) and chance.random() < 0.3:
            del objects[victim]
        else:
            objects[victim] = spoilt(chance, objects[victim])
    return Tenant(name, objects, is_guarded, wants_tls, is_sound)


def leaves(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if key not in AIM:
            yield from leaves(child) if isinstance(child, dict | list) else [(value, key)]


def spoilt(chance, original):
    """With one odd value. A file that cannot be read at all stops `run`, so none of those."""
    changed = copy.deepcopy(original)
    holder, key = chance.choice(list(leaves(changed)))
    holder[key] = chance.choice(ODD_VALUES)
    try:
        decode(copy.deepcopy(changed))
    except UnreadableError:
        return original
    return changed


@pytest.mark.parametrize("seed", range(3))
def test_each_tenant_gets_what_it_asked_for_or_is_closed(ferrule, launch, ca, seed):
    chance, certificate = random.Random(seed), ca.issue_cert("server.test")
    app, auth = launch("app", certificate), launch("auth", certificate, kind=HttpAuth)
    tenants = [tenant(chance, f"t{number}", ca, app, auth) for number in range(TENANTS)]
    # Starting waits for readiness, which needs Envoy to have accepted everything.
    ferrule.start(
        b.gateway(path=GATEWAY),
        b.service("open", launch("open").port),
        b.route("catch-all", b.rule("open"), parent=GATEWAY),
        [each.objects for each in tenants],
    )
    for each in tenants:
        reply = ferrule.get(f"{each.name}.test/app")
        if reply.status == 200:
            assert (reply.outcome, each.is_guarded) == ("app", False), each
            assert reply.seen["tls"] == each.wants_tls, each
        elif each.is_sound:
            assert (each.is_guarded, reply.status in (401, 403)) == (True, True), each
    assert ferrule.outcome("bystander.test/app") == "open"
