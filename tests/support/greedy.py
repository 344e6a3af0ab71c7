"""The costliest single objects that we have found for a tenant to write. Each is valid."""

import trustme

from tests.support import builders as b
from tests.support.apis import FRONT
from tests.support.auth import builders as auth
from tests.support.httpproxy import builders as contour
from tests.support.ingress import builders as ingress
from tests.support.patches import envoy_patch, stamp
from tests.support.traffic import edits, traffic_policy

NAME, HOST, SERVICE = "greedy/big", "big.test", "app"
EXACT_HOSTS = [HOST, *(f"big-{number}.test" for number in range(15))]
WILDCARDS = [f"*.big-{number}.test" for number in range(16)]


def prefixes(count, **more):
    return [b.prefix(f"/big/{number}", **more) for number in range(count)]


def route(matches, hosts=HOST, name=NAME, backends=(SERVICE,), created=None, **rule):
    """An HTTPRoute with as few rules as can hold the matches."""
    starts = range(0, len(matches), 64)
    rules = (b.rule(*backends, **rule) | {"matches": matches[at : at + 64]} for at in starts)
    return b.route(name, *rules, host=hosts, parent=FRONT, created=created)


def long_headers(count=16, length=4096):
    return {f"x-{number}": f"{number:x}".ljust(length, "v") for number in range(count)}


def cjk_regexes(count):
    """No two have a character in common."""
    texts = ("".join(chr(0x4E00 + 150 * n + at) for at in range(150)) for n in range(count))
    return [f"/big/(?i){text}" for text in texts]


def _class_regexes(count):
    def classes(n):
        return "".join(f"[a{chr(0x400 + n)}-{chr(0x500 + at)}]" for at in range(60))

    return [f"/big/(?i){classes(n)}" for n in range(count)]


def _repeating_regexes(count):
    return [f"/big/{n}/[@!$&',=]{{150}}" for n in range(count)]


def ingress_paths(paths, type="Prefix", **more):
    return ingress.ingress(NAME, *(ingress.path(path, SERVICE, type) for path in paths), **more)


def ingress_hosts(count, **more):
    paths = {"paths": [ingress.path("/big", SERVICE)]}
    hosts = [HOST, *(f"big-{number}.test" for number in range(count - 1))]
    return ingress.ingress(NAME, rules=[{"host": host, "http": paths} for host in hosts], **more)


def _tls_hosts(count):
    made = ingress_hosts(count, tls=[{"secretName": "certificate"}])
    made["spec"]["tls"][0]["hosts"] = [rule["host"] for rule in made["spec"]["rules"]]
    return [made, b.tls_secret("greedy/certificate", trustme.CA().issue_cert("*.test"))]


def _own_clusters(count):
    """Each route has another pool setting, and so another cluster."""
    timeouts = ({"idleConnection": f"{number + 1}s"} for number in range(count))
    routes = zip(_numbered(count), timeouts, strict=True)
    return contour.root(NAME, *(contour.route(SERVICE, at, timeoutPolicy=t) for at, t in routes))


def proxy_routes(conditions, **more):
    return contour.root(NAME, *(contour.route(SERVICE, each, **more) for each in conditions))


def _includes():
    """Each of three levels includes the next 16 times."""

    def including(name):
        return [contour.include(f"greedy/{name}", f"/big/{number}") for number in range(16)]

    changed = contour.headers(long_headers(4, 400))
    return [
        contour.root(NAME, includes=including("middle")),
        contour.proxy("greedy/middle", includes=including("leaf")),
        contour.proxy(
            "greedy/leaf",
            *(contour.route(SERVICE, f"/{n}", requestHeadersPolicy=changed) for n in range(16)),
        ),
    ]


def _networks(count):
    return [f"10.{number >> 8}.{number & 255}.0/24" for number in range(count)]


def _with_policy(policy, hosts=EXACT_HOSTS, matches=128, **spec):
    return [route(prefixes(matches), hosts), policy(NAME, "HTTPRoute/big", **spec)]


def _split_backends():
    backends = [b.backend(SERVICE, filters=[b.rewrite(full=f"/{n}")]) for n in range(16)]
    return route(prefixes(128), EXACT_HOSTS, backends=backends)


def _queries():
    """Beside a rule that has other guards, each parameter adds two refusals."""
    tests = [{"name": f"q{number}", "value": "v" * 30} for number in range(16)]
    made = route(prefixes(127, queryParams=tests), EXACT_HOSTS)
    made["spec"]["rules"].append(b.rule(match="/", filters=[b.redirect(scheme="https")]))
    return made


def _access_rules():
    def rule(n):
        paths = [{"value": f"/big/{n}/{at}/".ljust(900, "p")} for at in range(16)]
        return {"paths": paths, "addresses": {"allow": _networks(100)}}

    spec = {"addresses": {"allow": ["127.0.0.0/8"]}, "rules": [rule(n) for n in range(16)]}
    return _with_policy(auth.auth_policy, **spec)


def _except_paths():
    paths = [{"value": f"/big/{number}/".ljust(1000, "p")} for number in range(32)]
    return _with_policy(auth.auth_policy, addresses={"allow": ["127.0.0.0/8"]}, exceptPaths=paths)


def _patched(length):
    """Each of four patches adds a header of this length to every route."""
    stamps = (stamp(value) for value in long_headers(4, length).values())
    return [route(prefixes(128), EXACT_HOSTS), envoy_patch(NAME, "HTTPRoute/big", *stamps)]


def _numbered(count):
    return [f"/big/{number}" for number in range(count)]


SHAPES = {
    "16 wildcards, 128 matches": lambda: route(prefixes(128), WILDCARDS),
    "16 hosts, 128 matches": lambda: route(prefixes(128), EXACT_HOSTS),
    "4 wildcards, 128 matches, 16 long headers": lambda: route(
        prefixes(128), WILDCARDS[:4], filters=[b.request_headers(set=long_headers())]
    ),
    "16 hosts, 128 matches, 16 short headers": lambda: route(
        prefixes(128), EXACT_HOSTS, filters=[b.request_headers(set=long_headers(16, 20))]
    ),
    "16 hosts, 128 matches, 16 filtered backends": _split_backends,
    "16 hosts, 127 matches of 16 parameters": _queries,
    "128 CJK regexes": lambda: route([*map(b.regex, cjk_regexes(128))]),
    "128 regexes of 60 classes": lambda: route([*map(b.regex, _class_regexes(128))]),
    "16 hosts, 128 repeating regexes": lambda: route(
        [*map(b.regex, _repeating_regexes(128))], EXACT_HOSTS
    ),
    "No hostname, 16 matches, 1,000 addresses": lambda: _with_policy(
        auth.auth_policy, None, 16, addresses={"allow": _networks(1000)}
    ),
    "AuthPolicy with 16 long rules": _access_rules,
    "AuthPolicy with 32 long exceptions": _except_paths,
    "TrafficPolicy with 16 long headers": lambda: _with_policy(
        traffic_policy, requestHeaders=edits(set=long_headers())
    ),
    "EnvoyPatch with 4 short headers": lambda: _patched(20),
    "EnvoyPatch with 4 headers of 1 KB": lambda: _patched(1000),
    "EnvoyPatch with 4 headers of 16 KB": lambda: _patched(16_000),
    "Ingress with 1,000 paths": lambda: ingress_paths(_numbered(1000)),
    "Ingress with 10,000 paths": lambda: ingress_paths(_numbered(10_000)),
    "Ingress with 500 hosts": lambda: ingress_hosts(500),
    "Ingress with 500 HTTPS hosts": lambda: _tls_hosts(500),
    "Ingress with 10,000 hosts": lambda: ingress_hosts(10_000),
    "Ingress with 400 plain regexes": lambda: ingress_paths(
        [f"{each}/v[0-9]+/(.*)" for each in _numbered(400)],
        "ImplementationSpecific",
        notes=ingress.nginx(use_regex="true"),
    ),
    "Ingress with 1,000 CJK regexes": lambda: ingress_paths(
        cjk_regexes(128) * 8, "ImplementationSpecific", notes=ingress.nginx(use_regex="true")
    ),
    "Ingress with 500 hosts and 1,000 addresses": lambda: ingress_hosts(
        500, notes=ingress.nginx(whitelist_source_range=",".join(_networks(1000)))
    ),
    "HTTPProxy with 1,000 routes": lambda: proxy_routes(_numbered(1000)),
    "HTTPProxy with 1,000 clusters": lambda: _own_clusters(1000),
    "HTTPProxy with 1,000 routes of 16 services": lambda: contour.root(
        NAME, *(contour.route([contour.to(SERVICE)] * 16, each) for each in _numbered(1000))
    ),
    "HTTPProxy with 1,000 routes of 30 headers": lambda: proxy_routes(
        _numbered(1000), requestHeadersPolicy=contour.headers(long_headers(30, 8))
    ),
    "HTTPProxy with 2,000 includes": lambda: contour.root(
        NAME, includes=[contour.include("greedy/missing", each) for each in _numbered(2000)]
    ),
    "HTTPProxy with 340 routes that follow redirects": lambda: proxy_routes(
        _numbered(340), internalRedirectPolicy={}
    ),
    "HTTPProxy with 4,900 routes": lambda: proxy_routes(_numbered(4900)),
    "HTTPProxy with 128 regexes of 60 classes": lambda: proxy_routes(
        {"regex": regex} for regex in _class_regexes(128)
    ),
    "HTTPProxy with includes of 4,096 routes": _includes,
}
