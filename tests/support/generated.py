"""Random objects from a small pool of names, so that they collide, refer and break."""

import trustme
from hypothesis import strategies as st

from tests.support import builders as b

_CAS = [trustme.CA(), trustme.CA()]
_CERTIFICATES = [_CAS[0].issue_cert("a.test"), _CAS[1].issue_cert("b.test")]


def one_of(*values):
    return st.sampled_from(values)


def few(strategy, least=0, most=2, **options):
    return st.lists(strategy, min_size=least, max_size=most, **options)


names = one_of("a", "b")
paths = one_of("infra/a", "infra/b", "shop/a", "shop/b")
references = st.one_of(names, paths)
gateways = one_of("infra/a", "shop/a")
hostnames = one_of(None, "a.test", "x.a.test", "*.a.test", "*.test")
years = one_of(None, 2020, 2021)
validations = few(names, 1).map(lambda bundles: b.trusting(*bundles))

_listeners = st.builds(
    b.listener,
    name=names,
    port=one_of(80, 443),
    hostname=hostnames,
    certificates=few(references),
    admits=one_of(
        "All", "All", "Same", {"from": "Selector", "selector": {"matchLabels": {"a": "1"}}}
    ),
)
_filters = st.one_of(
    st.builds(b.external_auth, references, one_of("GRPC", "HTTP")),
    one_of(
        b.request_headers({"x": "1"}), b.rewrite(prefix="/new"), b.request_headers(remove=[":x"])
    ),
)
_rules = st.builds(
    lambda backends, **more: b.rule(*backends, **more),
    few(references),
    match=one_of("/", "/a", "/a/b", b.regex("/a(")),
    filters=few(_filters, most=1),
    name=one_of(None, None, "first"),
)
_by_kind = [
    st.builds(
        lambda listeners, **more: b.gateway(*listeners, **more),
        few(_listeners, 1, unique_by=lambda each: each["name"]),
        path=gateways,
        client_certificate=one_of(None, None, "a"),
    ),
    st.builds(
        lambda path, rules, **more: b.route(path, *rules, **more),
        paths,
        few(_rules, 1),
        host=hostnames,
        parent=gateways,
        section=one_of(None, None, "a"),
        created=years,
    ),
    st.builds(lambda path, ports: b.service(path, *ports), paths, few(one_of(8001, 8002))),
    st.builds(b.external_name, paths, st.just("localhost")),
    st.builds(lambda path, cas: b.ca_bundle(path, *cas), paths, few(one_of(*_CAS))),
    st.builds(b.tls_secret, paths, one_of(*_CERTIFICATES), one_of(None, None, _CERTIFICATES[0])),
    st.builds(
        b.grant,
        paths,
        one_of("infra", "shop"),
        one_of("HTTPRoute", "Gateway"),
        one_of("Service", "Secret"),
    ),
    st.builds(
        b.manifest,
        st.just("v1"),
        st.just("Namespace"),
        one_of("infra", "shop"),
        labels=one_of(None, {"a": "1"}),
    ),
    st.builds(
        b.tls_policy,
        paths,
        names,
        validations,
        kind=one_of("Service", "Service", "HTTPRoute", "Gateway"),
        section=one_of(None, "main"),
        created=years,
    ),
    st.builds(
        b.override,
        paths,
        references,
        st.none() | validations,
        consumer=one_of(None, "HTTPRoute/a", "HTTPRoute/b/first", "Gateway/a"),
        section=one_of(None, "main"),
        identity=one_of(None, "a"),
        created=years,
    ),
]
_by_kind += [
    st.builds(
        lambda path, listener, **more: b.listener_set(path, listener, **more),
        paths,
        _listeners
        | one_of(
            b.listener("a", 80, protocol="TCP"),
            b.listener("b", 443, protocol="TLS", tls={"mode": "Passthrough"}),
        ),
        parent=gateways,
        created=years,
    ),
    st.builds(
        lambda path, to, kind, **more: b.route(
            path, b.rule(to), kind=kind, host=["a.test"] * (kind != "TCPRoute") or None, **more
        ),
        paths,
        references,
        one_of("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute"),
        parent=one_of("infra/a", "ListenerSet infra/a", "ListenerSet shop/a"),
    ),
]
objects = st.one_of(_by_kind[1], *_by_kind)

# Enough for most random objects to have an effect.
WORKING_START = [
    b.gateway(
        b.listener("a"),
        b.listener("b", 443, certificates=["a"]),
        path="infra/a",
        allowedListeners={"namespaces": {"from": "All"}},
    ),
    b.tls_secret("infra/a", _CERTIFICATES[0]),
    *(
        each
        for path in ("infra/a", "shop/a", "shop/b")
        for each in (
            b.service(path, 8001),
            b.ca_bundle(path, _CAS[0]),
            b.route(path, b.rule("a", name="first"), parent="infra/a"),
        )
    ),
]
