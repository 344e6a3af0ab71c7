"""Every row of the annotation table does what it says, and an Ingress is read only once."""

from functools import cache

import pytest
import trustme

from ferrule.translate.base import inputs
from ferrule.translate.base.annotations.parsers import secret as parse_secret
from ferrule.translate.base.annotations.reader import TABLE, failure_by_name
from ferrule.translate.base.guard_validation import htpasswd
from ferrule.translate.listeners.host_owners import hosts_exist, tls_claims
from ferrule.translate.listeners.ingress_paths import uses_regexes
from ferrule.translate.routes.index import routes_at, streams_at
from ferrule.translate.upstreams.hops import resolve_url
from ferrule.translate.upstreams.tls.key_pairs import stored_identity
from tests.support import builders as b
from tests.support.calls import calls_of
from tests.support.ingress.builders import NGINX, ca_secret, ingress, nginx, path, secret
from tests.support.worlds import Translated, batch_of

HASH = "{SHA}" + "A" * 27 + "="
CA = trustme.CA()
BASIC = nginx(auth_type="basic", auth_secret="users")
AUTH_URL = nginx(auth_url="http://127.0.0.1:1/")
AFFINITY = nginx(affinity="cookie")
HTTPS = nginx(backend_protocol="HTTPS", proxy_ssl_secret="ca")
CANARY = nginx(canary=True)

# Each entry has the annotations that its samples need to take effect, and then the samples.
# In a sample, a comma stands for a space.
SAMPLES = [
    (
        {},
        "ssl-redirect=false permanent-redirect=https://a.test temporal-redirect=https://a.test "
        "app-root=/a from-to-www-redirect=true use-regex=true rewrite-target=/a upstream-vhost=a "
        "x-forwarded-prefix=/a backend-protocol=GRPC load-balance=ewma ssl-passthrough=true "
        "proxy-connect-timeout=1 proxy-read-timeout=1 proxy-send-timeout=1 proxy-body-size=1m "
        "limit-rps=1 limit-rpm=1 allowlist-source-range=::1 whitelist-source-range=::1 "
        "denylist-source-range=::1 auth-url=http://127.0.0.1:1/ auth-tls-secret=ca "
        "enable-cors=true affinity=cookie canary=true enable-global-auth=false "
        "enable-modsecurity=false enable-owasp-core-rules=false response-timeout=1s "
        "request-timeout=1s retry-on=5xx tls-minimum-protocol-version=1.3 websocket-routes=/ "
        "tls-maximum-protocol-version=1.2 ingress.class=other kubernetes.io/ingress.class=other "
        "ingress.kubernetes.io/force-ssl-redirect=true",
    ),
    (
        {},
        "proxy-cookie-domain=a,b proxy-cookie-path=/a,/b custom-headers=headers "
        "configuration-snippet=deny,all; server-snippet=deny,all; upstream-hash-by=$request_uri "
        "proxy-next-upstream=http_503 proxy-next-upstream-tries=1 proxy-buffering=off "
        "proxy-request-buffering=off proxy-buffer-size=8k proxy-buffers-number=4 "
        "proxy-busy-buffers-size=8k client-body-buffer-size=1M proxy-max-temp-file-size=0 "
        "proxy-http-version=1.1 connection-proxy-header=keep-alive auth-keepalive=1 "
        "auth-keepalive-requests=1 auth-keepalive-timeout=1 auth-keepalive-share-vars=true "
        "auth-always-set-cookie=true preserve-trailing-slash=true http2-push-preload=true "
        "ssl-prefer-server-ciphers=true",
    ),
    ({}, "server-alias=a.test ssl-ciphers=ECDHE+AES256 mirror-request-body=on"),
    ({}, "mirror-target=http://127.0.0.1:1$request_uri"),
    (nginx(mirror_target="http://127.0.0.1:1$request_uri"), "mirror-host=a"),
    (nginx(auth_tls_secret="ca"), "auth-tls-error-page=https://a.test"),
    (nginx(proxy_redirect_to="/b"), "proxy-redirect-from=/a"),
    (nginx(proxy_redirect_from="/a"), "proxy-redirect-to=/b"),
    (nginx(configuration_snippet="return 301 /a;"), "relative-redirects=true"),
    (nginx(custom_http_errors=404), "default-backend=main"),
    (nginx(default_backend="main"), "custom-http-errors=404"),
    (nginx(default_backend="main", custom_http_errors=404), "disable-proxy-intercept-errors=true"),
    (AUTH_URL, "auth-snippet=proxy_set_header,a,b; auth-request-redirect=/a"),
    (AUTH_URL, "auth-proxy-set-headers=headers"),
    ({"projectcontour.io/tls-cert-namespace": "other"}, "tls-cert-namespace=default"),
    ({"projectcontour.io/retry-on": "5xx"}, "num-retries=2 per-try-timeout=1s"),
    (nginx(ssl_redirect=False), "force-ssl-redirect=true kubernetes.io/ingress.allow-http=false"),
    (nginx(permanent_redirect="https://a.test"), "permanent-redirect-code=308"),
    (nginx(temporal_redirect="https://a.test"), "temporal-redirect-code=307"),
    (HTTPS, "proxy-ssl-verify=on"),
    (nginx(backend_protocol="HTTPS", proxy_ssl_verify="on"), "proxy-ssl-secret=ca"),
    (
        HTTPS | nginx(proxy_ssl_verify="on"),
        "proxy-ssl-name=a.test proxy-ssl-server-name=off proxy-ssl-protocols=TLSv1.2",
    ),
    (nginx(limit_rps=1), "limit-burst-multiplier=2 limit-allowlist=::1 limit-whitelist=::1"),
    (nginx(auth_secret="users"), "auth-type=basic"),
    (nginx(auth_type="basic"), "auth-secret=users"),
    (BASIC | nginx(auth_secret="map"), "auth-secret-type=auth-map"),
    (BASIC, "auth-realm=a"),
    (BASIC | AUTH_URL, "satisfy=any"),
    (AUTH_URL, "auth-method=POST auth-response-headers=x-user auth-signin=https://a.test/"),
    (AUTH_URL | nginx(auth_signin="https://a.test/"), "auth-signin-redirect-param=next"),
    (
        nginx(auth_tls_secret="ca"),
        "auth-tls-verify-client=optional auth-tls-verify-depth=3 "
        "auth-tls-pass-certificate-to-upstream=true auth-tls-match-cn=a",
    ),
    (
        nginx(enable_cors=True, cors_allow_origin="https://a.test"),
        "cors-allow-origin=https://b.test cors-allow-methods=GET cors-allow-headers=a "
        "cors-allow-credentials=false cors-expose-headers=a cors-max-age=1",
    ),
    (
        AFFINITY,
        "affinity-mode=persistent session-cookie-name=a session-cookie-path=/a "
        "session-cookie-domain=a.test session-cookie-samesite=Lax "
        "session-cookie-max-age=1 session-cookie-expires=1",
    ),
    (AFFINITY | nginx(ssl_redirect=False), "session-cookie-secure=true"),
    (AFFINITY, "session-cookie-change-on-failure=true"),
    (CANARY, "canary-by-header=a canary-by-cookie=a canary-weight=1"),
    (CANARY | nginx(canary_by_header="a"), "canary-by-header-value=a canary-by-header-pattern=a"),
    (CANARY | nginx(canary_weight=50), "canary-weight-total=200 affinity-canary-behavior=legacy"),
]
CASES = {
    next(key for key in (name, NGINX + name, f"projectcontour.io/{name}") if key in TABLE): (
        needs,
        value.replace(",", " "),
    )
    for needs, samples in SAMPLES
    for name, value in (sample.split("=") for sample in samples.split())
}
NEVER_VALID = {f"{NGINX}stream-snippet"}


def certificate():
    issued = CA.issue_cert("shop.test")
    pems = issued.cert_chain_pems[0], issued.private_key_pem
    return secret(
        "tls", **{"tls.crt": pems[0].bytes().decode(), "tls.key": pems[1].bytes().decode()}
    )


OTHERS = [
    *(b.service(name, 1) for name in ("app", "main")),
    certificate(),
    ca_secret("ca", CA),
    secret("users", auth=f"ada:{HASH}"),
    secret("map", ada=HASH),
    b.manifest("v1", "ConfigMap", "headers", data={"x-a": "b"}),
]


def translated(annotations):
    idle = nginx(cors_max_age=5)  # makes it nginx's Ingress with or without the sample
    shop = ingress("shop", "app", secret="tls", notes=idle | annotations)
    main = ingress("main", "main", host="shop.test", notes=AFFINITY | idle)
    return Translated(shop, *OTHERS, *([main] if f"{NGINX}canary" in annotations else []))


def served(translation):
    indexes = routes_at, streams_at, tls_claims, hosts_exist
    return [{key: set(found) for key, found in index.items(translation.world)} for index in indexes]


@cache
def served_with(*annotations):
    return served(translated(dict(annotations)))


@pytest.mark.parametrize("key", sorted(TABLE.keys() - NEVER_VALID))
def test_a_row_has_an_effect_unless_it_says_that_it_has_none(key):
    needs, value = CASES[key]
    annotated = translated(needs | {key: value})
    report = annotated.report("Ingress default/shop")
    assert report is None or report.problems == ()
    assert (served(annotated) != served_with(*needs.items())) == TABLE[key].has_effect


@pytest.mark.parametrize("key", sorted(key for key in TABLE if TABLE[key].parse is not str))
def test_an_invalid_value_does_what_its_row_says(key):
    needs, _ = CASES.get(key, ({}, None))
    problems = translated(needs | {key: "\N{SNOWMAN}($é"}).report("Ingress default/shop").problems
    conditions = {problem.condition for problem in problems if problem.field == TABLE[key].field}
    assert conditions == {"Accepted" if TABLE[key].on_failure else "AnnotationsHonoured"}


def test_a_row_never_closes_less_than_an_unknown_name_like_it():
    for key, row in TABLE.items():
        if (by_name := failure_by_name(key)) and key not in NEVER_VALID:
            assert row.on_failure.cause == by_name.cause, key


@pytest.mark.parametrize("step", [parse_secret, stored_identity, htpasswd, resolve_url])
def test_annotations_tls_and_guards_are_resolved_once_for_all_hosts(step):
    rules = [{"host": f"{name}.test", "http": {"paths": [path("/", "app")]}} for name in "abc"]
    htpasswd.cache_clear()
    with calls_of(step) as calls:
        Translated(ingress("shop", secret="tls", rules=rules, notes=BASIC | AUTH_URL), *OTHERS)
    assert len(calls) == 1


def test_a_renewed_certificate_only_builds_the_routes_again():
    translation = translated({})
    before = served(translation)
    with calls_of(uses_regexes) as calls:  # the index of paths calls this too
        inputs.put_batch(translation.world, batch_of(certificate()))
        translation.world.commit()
    assert served(translation) != before
    assert len(calls) == 2  # to check the quotas, and to build the routes
