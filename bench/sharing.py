"""What it costs to share a policy, a file or a wide route, against a configuration without it."""

import contextlib
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil
import trustme

from bench import results, workload
from bench.sampling import PATIENCE, answers_before, await_idle
from tests.support import builders as b
from tests.support.auth import builders as auth
from tests.support.auth.browsing import Provider
from tests.support.running import Ferrule
from tests.support.servers import Backend
from tests.support.waiting import eventually

_PROBED_HOSTS = 20


class _Edit(NamedTuple):
    objects: list
    shows_in: Callable  # whether a reply comes from the edited configuration
    headers: dict | None = None


class _Footprint(NamedTuple):
    controller: int
    envoy: int
    edit_seconds: float | None


def _footprint(routes, subject=(), edit=None):
    """Serves `routes` plain routes and the `subject`. Memory is read before the edit."""
    with contextlib.ExitStack() as stack:
        backend = Backend("bench")
        stack.callback(backend.stop)
        ferrule = Ferrule(Path(stack.enter_context(tempfile.TemporaryDirectory())), strict=False)
        stack.callback(ferrule.stop)
        ferrule.save(b.gateway())
        ferrule.save(subject, file="subject.yaml")
        for number in range(routes):
            app = workload.service(number, backend.port), _app_route(number)
            ferrule.save(app, file=f"app-{number}.yaml")
        ferrule.start(output="text", ready=False, quiet=True)
        eventually(ferrule.is_ready, PATIENCE)
        hosts = [workload.hostname(n) for n in range(0, routes, -(-routes // _PROBED_HOSTS))]
        for host in hosts:  # a closed route would be cheap
            answers_before(True, lambda host=host: ferrule.get(f"{host}/api").status != 500)
        processes = psutil.Process(ferrule.process.pid), *ferrule.envoys()
        await_idle(*processes)
        controller, envoy = (process.memory_info().rss for process in processes)
        return _Footprint(controller, envoy, edit and _seconds_until_live(ferrule, hosts, edit))


def _app_route(number):
    """It has no rule for `/`, which would spare its host the routes of the wildcards over it."""
    route = workload.route(number)
    route["spec"]["rules"][1]["matches"] = [b.prefix("/app")]
    return route


def _seconds_until_live(ferrule, hosts, edit):
    started = time.perf_counter()
    ferrule.save(edit.objects, file="subject.yaml")
    for host in hosts:
        url = f"{host}/api"
        answers_before(True, lambda url=url: edit.shows_in(ferrule.get(url, edit.headers)))
    return time.perf_counter() - started


def _compared(shared, found, base):
    ratios = found.controller / base.controller, found.envoy / base.envoy
    return results.Sharing(shared, found.controller, found.envoy, *ratios, found.edit_seconds)


def _passwords(path, count):
    return auth.users(path, **{f"user-{number}": str(number) for number in range(count)})


def _key_set(count):
    keys = [key for _ in range(count) for key in json.loads(auth.Issuer().jwks)["keys"]]
    return json.dumps({"keys": keys})


def _gateway_policies(provider, ca, auth_port):
    """Each kind of policy, an edit of it, and how a reply shows that edit."""

    def guard(**spec):
        return auth.auth_policy("infra/all", "Gateway/edge", **spec)

    def addresses(*more):
        return guard(
            addresses={"allow": [f"10.{n >> 8}.{n & 255}.0/24" for n in range(999)] + [*more]}
        )

    def login(client):
        oidc = {
            "issuer": provider.issuer,
            "clientID": client,
            "clientSecretRef": {"name": "client"},
            "tls": {"validation": b.trusting("roots", hostname="localhost")},
        }
        secret = auth.secret("infra/client", {"client-secret": "secret"})
        return [guard(oidc=oidc), secret, b.ca_bundle("infra/roots", ca)]

    def limit(requests):
        return auth.rate_limit_policy("infra/all", "Gateway/edge", limits=[auth.limit(requests)])

    def has(text):
        return lambda reply: text in str(reply.headers)

    def is_refused(reply):
        return reply.status == 403

    issuer = auth.Issuer()
    other_audience = _Edit(guard(jwt=issuer.required(audiences=["x"])), is_refused, issuer.bearer())
    server = {"protocol": "HTTP", "url": f"http://127.0.0.1:{auth_port}"}
    yield "1,000 addresses", addresses("127.0.0.0/8"), _Edit(addresses("11.0.0.0/8"), is_refused)
    yield "JWT", guard(jwt=issuer.required()), other_audience
    yield "An auth server", guard(external=server), None
    yield "OIDC", login("before"), _Edit(login("after"), has("client_id=after"))
    yield "Rate limit", limit(987_654), _Edit(limit(876_543), has("876543"))


def gateway_policy(routes):
    ca = trustme.CA()
    with contextlib.ExitStack() as stack:
        provider = Provider("id", ca)
        stack.callback(provider.stop)
        server = Backend("auth")
        stack.callback(server.stop)
        base = _footprint(routes)
        for name, policy, edit in _gateway_policies(provider, ca, server.port):
            yield _compared(name, _footprint(routes, policy, edit), base)


def _on_each_route(routes, spec_of):
    names = map(workload.name, range(routes))
    return [auth.auth_policy(name, f"HTTPRoute/{name}", **spec_of(name)) for name in names]


def _password_file(routes, size):
    policies = _on_each_route(routes, lambda _: {"basic": auth.secret_ref("shared")})
    return [_passwords("shared", size), policies]


def _api_keys(routes, size):
    keys = {f"client-{number}": f"key-{workload.slug(number)}" for number in range(size)}
    policies = _on_each_route(routes, lambda _: {"apiKey": auth.secret_ref("shared")})
    return [auth.secret("shared", keys), policies]


def _jwks(routes, size):
    issuer, keys = auth.Issuer(), auth.secret_ref("shared")
    policies = _on_each_route(routes, lambda name: {"jwt": issuer.required(keys, audiences=[name])})
    return [auth.secret("shared", {"jwks": _key_set(size)}), policies]


def _ca_bundle(routes, size):
    names = map(workload.name, range(routes))
    policies = [b.tls_policy(name, name, b.trusting("shared")) for name in names]
    return [b.ca_bundle("shared", *(trustme.CA() for _ in range(size))), policies]


_SHARED_FILES = (
    ("2,000 passwords", _password_file, 2000),
    ("2,000 API keys", _api_keys, 2000),
    ("A JWKS of 100 keys", _jwks, 100),
    ("145 CAs", _ca_bundle, 145),
)


def shared_file(routes):
    for name, policies, size in _SHARED_FILES:
        large, tiny = (_footprint(routes, policies(routes, each)) for each in (size, 1))
        yield _compared(name, large, tiny)


def _wide_route(name, hosts, matches=1):
    paths = [b.prefix(f"/{name}/{number}") for number in range(matches)]
    rules = (b.rule(workload.name(0)) | {"matches": paths[n : n + 8]} for n in range(0, matches, 8))
    return b.route(name, *rules, host=hosts)


def wide_routes(hosts):
    """Each shape is compared with the same routes, each on an exact hostname of its own."""
    wildcards = [f"*.{workload.DOMAIN}", *(f"*.wide-{number}.test" for number in range(15))]
    shapes = (
        ("As many wildcards", [[f"*.wide-{number}.test"] for number in range(hosts)], 1),
        ("A fifth as many with no hostname", [None] * -(-hosts // 5), 1),
        ("16 wildcards and 128 matches", [wildcards], 128),
    )
    for name, hostnames, matches in shapes:
        wide = [_wide_route(f"wide-{n}", each, matches) for n, each in enumerate(hostnames)]
        plain = [_wide_route(f"wide-{n}", f"wide-{n}.test", matches) for n in range(len(wide))]
        yield _compared(name, _footprint(hosts, wide), _footprint(hosts, plain))
