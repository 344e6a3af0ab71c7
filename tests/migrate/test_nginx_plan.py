"""What `migrate nginx` prints for a controller's flags and ConfigMap."""

import random
import re

import pytest
import yaml

from ferrule.cli import app
from ferrule.core.ref import Ref
from ferrule.migrate import trial
from ferrule.migrate.lookalikes import lookalikes
from ferrule.translate.base.inputs import IngressSettings
from tests.support import builders as b
from tests.support.httpproxy.builders import root
from tests.support.ingress.builders import ingress, nginx, secret
from tests.support.ingress.nginx_install import chart_values, config_map, nginx_install
from tests.support.migration import Migrated
from tests.support.worlds import Translated

SHOP = [b.service("shop/app", 1), ingress("shop/app", "app", ingressClassName="nginx")]


@pytest.fixture
def migrate(command, capsys, tmp_path):
    def run(*objects, flags=()):
        file = tmp_path / "input.yaml"
        file.write_text(yaml.dump_all(b.flattened(objects), Dumper=yaml.CSafeDumper))
        assert app(["migrate", "nginx", str(file), *flags]) == 0
        return Migrated(*capsys.readouterr())

    return run


def annotated(name, **annotations):
    return ingress(f"shop/{name}", "app", ingressClassName="nginx", notes=nginx(**annotations))


def test_each_host_is_the_same_different_or_closed(migrate):
    others = annotated("odd", limit_rate="1"), annotated("locked", auth_type="basic")
    migrated = migrate(nginx_install(), SHOP, others, ingress("shop/foreign", "app"))
    verdicts = [migrated.verdict(f"{name}.test") for name in ("app", "odd", "locked")]
    assert verdicts == ["same", "different", "closed"]
    assert "needs auth-secret" in migrated.report
    assert "foreign" not in migrated.report


def test_every_setting_has_a_fate_and_no_value_is_shown(migrate):
    config = {"hsts": "false", "worker-processes": "4", "limit-rate": "9", "made-up": "1"}
    migrated = migrate(nginx_install(config, ["--maxmind-license-key", "hush"]), SHOP)
    fates = [migrated.fate(key) for key in (*config, "maxmind-license-key", "publish-service")]
    assert fates == ["carried over", "needs nothing", *["not carried over"] * 3, "needs nothing"]
    assert "hush" not in migrated.report + migrated.output
    assert "hsts" not in migrated.config["ingressNginx"]


def test_check_passes_afterwards_unless_a_guard_was_not_carried_over(migrate, command):
    for config, status in (({"whitelist-source-range": "10.0.0.0/8"}, 0), ({"limit-rate": "9"}, 1)):
        objects = [nginx_install(config), SHOP]
        after = [objects, migrate(objects).manifests]
        assert command("check", after, "--ingress-class", "nginx")[0] == status


def test_the_output_meets_a_clusters_rules(migrate):
    config = {"global-auth-url": "http://sso.auth.svc.cluster.local/check"}
    users = secret("auth/users", auth="ada:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=")
    objects = [
        nginx_install(config, version="1.11.0"),
        [SHOP, users, b.service("auth/sso", 1), b.external_name("shop/far", "far.example")],
        annotated("outside", auth_url="https://id.example/check"),
        annotated("basic", auth_type="basic", auth_secret="auth/users"),
        ingress("shop/far", "far", ingressClassName="nginx"),
    ]
    migrated = migrate(objects)
    assert migrated.config["externalBackends"] == ["far.example", "id.example"]
    assert "far.example is named by Ingress shop/far." in migrated.output

    spec = {"controllerName": "ferrule.dev/gateway-controller"}
    parameters = {"parametersRef": b.parameters("ingress")}
    translated = Translated(
        [objects, migrated.manifests],
        b.manifest(b.GATEWAY_API, "GatewayClass", "ferrule", spec=spec),
        b.gateway(path="ferrule-system/ingress", infrastructure=parameters),
        in_cluster=True,
        ingress=IngressSettings(("nginx",), Ref("Gateway", "ferrule-system", "ingress")),
    )
    for name in ("app", "basic", "far"):
        assert not translated.report(f"Ingress shop/{name}").problems


def test_no_weaker_mode_appears_unless_it_was_in_use(migrate):
    borrower = annotated("basic", auth_type="basic", auth_secret="auth/users")
    migrated = migrate(nginx_install(), SHOP, borrower)
    assert not {"allow", "externalBackends", "clientAddress"} & migrated.config.keys()
    assert not migrated.of_kind("ReferenceGrant")  # since 1.12, nginx refuses that Secret too

    migrated = migrate(nginx_install(), SHOP, annotated("argo", backend_protocol="HTTPS"))
    assert migrated.config["allow"] == {"unverifiedBackendTLS": True}
    assert "the backends of Ingress shop/argo." in migrated.output


@pytest.mark.parametrize(
    "config",
    [
        {"server-snippet": "access_by_lua_block { deny() }"},
        {"location-snippet": "access_by_lua_block { deny() }"},
        {"http-snippet": "limit_req zone=one;"},
        {"enable-modsecurity": "true", "modsecurity-snippet": "SecRuleEngine On"},
        {"whitelist-source-range": "10.0.0.0/33"},
        {"global-auth-url": "not a URL"},
    ],
)
def test_a_global_guard_that_cannot_be_kept_closes_the_hosts(migrate, config):
    assert migrate(nginx_install(config), SHOP).verdict("app.test") == "closed"


def test_a_forgeable_header_does_not_replace_one_that_was_not(migrate):
    config = {"use-forwarded-headers": "true", "forwarded-for-header": "CF-Connecting-IP"}
    office = annotated("office", whitelist_source_range="10.0.0.0/8")
    migrated = migrate(nginx_install(config), SHOP, office)
    assert "clientAddress" not in migrated.config
    assert [migrated.verdict(f"{name}.test") for name in ("app", "office")] == ["same", "closed"]
    assert migrated.fate("use-forwarded-headers") == "not carried over"


def test_an_ingress_that_nginx_did_not_serve_stays_unserved(migrate):
    (policy,) = migrate(nginx_install(flags=["--watch-namespace=web"]), SHOP).of_kind("AuthPolicy")
    assert policy["spec"]["targetRefs"] == [{"kind": "Ingress", "name": "app"}]


def test_what_nginx_ignored_is_the_same_and_a_guard_among_it_is_named(migrate):
    notes = {"set_real_ip_from": "10.0.0.0/8", "auth_secret": "users", "proxy_read_timeout": "9s"}
    config = {"server-snippet": "resolver local=on ipv6=off;"}
    migrated = migrate(nginx_install(config), SHOP, annotated("odd", **notes))
    assert migrated.verdict("odd.test") == "same"
    assert re.findall(r"/(\S+) does nothing here", migrated.report) == ["auth-secret"]


def test_a_default_class_does_not_reach_back_to_a_stored_ingress(migrate):
    *install, own_class = nginx_install()
    own_class["metadata"]["annotations"] = {"ingressclass.kubernetes.io/is-default-class": "true"}
    classless = [
        ingress(f"shop/{name}", "app", ingressClassName=None, created=created)
        for name, created in (("stored", 2020), ("file", None))
    ]
    migrated = migrate(install, own_class, SHOP, classless)
    assert [migrated.verdict(f"{name}.test") for name in ("stored", "file")] == ["closed", "same"]


def test_a_stored_ingress_whose_snippet_was_too_risky_stays_unserved(migrate):
    notes = nginx(configuration_snippet="expires 1h;")
    stored = ingress("shop/risky", "app", ingressClassName="nginx", notes=notes, created=2020)
    for level, verdict in (("", "closed"), ("Critical", "same")):
        config = {"allow-snippet-annotations": "true", "annotations-risk-level": level}
        assert migrate(nginx_install(config), SHOP, stored).verdict("risky.test") == verdict


def test_an_empty_whitelist_refused_all_before_release_1_9(migrate):
    objects = SHOP, annotated("empty", whitelist_source_range="")
    for version, verdict in (("1.8.4", "closed"), ("1.9.0", "same")):
        assert migrate(nginx_install(version=version), objects).verdict("empty.test") == verdict


def test_an_internal_load_balancer_stays_internal(migrate):
    internal = {"service.beta.kubernetes.io/azure-load-balancer-internal": "true"}
    spec = {"type": "LoadBalancer", "selector": {"app": "ingress-nginx"}}
    reach = {"loadBalancerSourceRanges": ["10.0.0.0/8"], "externalTrafficPolicy": "Local"}
    service = b.manifest("v1", "Service", "ingress-nginx/controller", spec=spec | reach)
    service["metadata"]["annotations"] = internal | {"metallb.io/loadBalancerIPs": "10.0.0.1"}
    migrated = migrate(nginx_install(), service, SHOP)
    of_class = chart_values(migrated.output)["gatewayClass"]["config"]["proxy"]["service"]
    assert of_class | migrated.config["proxy"]["service"] == reach | {"annotations": internal}
    assert migrated.verdict("app.test") == "same"


def test_two_controllers_are_never_merged(migrate):
    internal = nginx_install({"hsts": "false"}, name="internal", class_name="internal")
    objects = [
        nginx_install(),
        internal,
        SHOP,
        ingress("shop/wiki", "app", ingressClassName="internal"),
    ]
    first, second = migrate(objects), migrate(objects, flags=["--ingress-class", "internal"])
    assert ("wiki.test" in first.report, "app.test" in second.report) == (False, False)
    assert "is another controller" in first.report
    assert "hsts" not in second.config["ingressNginx"]


def test_annotations_under_another_prefix_are_an_error(command):
    guarded = ingress("shop/app", "app", ingressClassName="nginx", notes={"x.io/auth-url": "/"})
    status, text = command(
        "migrate", "nginx", [nginx_install(flags=["--annotations-prefix=x.io"]), guarded]
    )
    assert (status, "copy them to that prefix" in text) == (1, True)


ORIGINS = ("https://a.example", "https://b.example", "https://a.example, odd", "odd")
SNIPPETS = (
    *(f'more_set_headers "X-App: {value}";' for value in ("a", "b", "$odd", "$host")),
    *(f'proxy_set_header Host "{host}";' for host in ("a.internal", "a b")),
    'more_set_headers "X-App: a"; gzip on;',
)


@pytest.mark.parametrize("seed", range(5))
def test_trying_one_of_each_shape_gives_the_same_answer(migrate, monkeypatch, ca, seed):
    chance = random.Random(seed)
    notes = [
        *({}, {}, {"backend_protocol": "HTTPS"}, {"auth_type": "basic"}, {"limit_rate": 1}),
        *({"upstream_vhost": host} for host in ("a.internal", "b.internal", "a b", "$odd")),
        *({"enable_cors": "true", "cors_allow_origin": each} for each in ORIGINS),
        *({"affinity": "cookie", "session_cookie_name": name} for name in ("a", "b", "a;")),
        *({"configuration_snippet": snippet} for snippet in SNIPPETS),
        *({"server_snippet": snippet} for snippet in SNIPPETS[:2]),
        *(
            {"auth_url": f"https://{url}"}
            for url in ("id.example/a?b", "c.example/", "c.example/ ")
        ),
        *({"proxy_read_timeout": seconds} for seconds in (5, 6, 0)),
        *({"allowlist_source_range": text} for text in ("10.0.0.0/8", "::1", "10.0.0.0/33")),
        *(
            {"auth_url": url}
            for url in ("https://id.example/", "http://sso.n0.svc/", "https://$host/")
        ),
    ]
    route = {
        "parentRefs": [{"namespace": "ferrule-system", "name": "ingress"}],
        "hostnames": [f"app{number}.test" for number in range(16)],
    }
    objects = [
        nginx_install(flags=["--default-ssl-certificate=n0/cert"]),
        b.tls_secret("n0/cert", ca.issue_cert("any.test")),
        [b.service(f"n{number}/app", 1) for number in range(3)],
        b.service("n0/sso", 1),
        b.grant("n0/sso", "n3", "Ingress"),
        [root(f"ferrule-system/app{number}", ingressClassName="nginx") for number in range(16, 32)],
        b.manifest(b.GATEWAY_API, "HTTPRoute", "n2/route", spec=route) if seed % 2 else [],
        [b.external_name(f"n{number}/far", f"far{number % 2}.example") for number in range(3)],
    ]
    objects += (
        ingress(
            f"n{chance.randrange(4)}/app{number}",
            chance.choice(["app", "app", "far"]),
            host=chance.choice([None] * 12 + ["shared.test", "*.w.test", f"a{number}.w.test"]),
            secret=chance.choice([None, "cert"]),
            notes=nginx(**chance.choice(notes)),
            ingressClassName=chance.choice(["nginx"] * 9 + ["other"]),
        )
        for number in range(300)
    )
    found = []
    monkeypatch.setattr(
        trial, "lookalikes", lambda *given: found.extend(lookalikes(*given)) or lookalikes(*given)
    )
    grouped = migrate(objects)
    monkeypatch.setattr(trial, "lookalikes", lambda *_: {})
    assert found
    assert vars(grouped) == vars(migrate(objects))


def test_one_snippet_is_judged_for_each_path(migrate):
    notes = nginx(server_snippet="rewrite ^/old$ /a/new last;")
    pair = [ingress(f"shop/{name}", "app", ingressClassName="nginx", notes=notes) for name in "ab"]
    for each in pair:
        each["spec"]["rules"][0]["http"]["paths"][0]["path"] = f"/{each['metadata']['name']}"
    migrated = migrate(nginx_install({"allow-snippet-annotations": "true"}), SHOP, pair)
    assert [migrated.verdict(f"{name}.test") for name in "ab"] == ["same", "closed"]


@pytest.mark.parametrize("seed", range(10))
def test_odd_values_give_an_answer_or_a_clear_error(command, seed):
    chance = random.Random(seed)
    keys = [
        *("hsts-max-age", "ssl-ciphers", "ssl-protocols", "keep-alive", "proxy-real-ip-cidr"),
        *("hide-headers", "use-gzip", "add-headers", "gzip-types", "gzip-min-length"),
        *("block-user-agents", "use-proxy-protocol", "global-auth-url", "proxy-body-size"),
        *("large-client-header-buffers", "use-forwarded-headers", "server-snippet"),
    ]
    values = ["", "true", "0", "-1", "9" * 30, "a/b", "é\n# x", "\x00", '"', "$x", "*", "::/0", "٣"]
    config = {key: chance.choice(values) for key in chance.sample(keys, 6)}
    entries = config_map("a/b", {"9000": chance.choice(values), "x y": "a/b:0", "1": "a/b:0"})
    install = nginx_install(config, ["--tcp-services-configmap=a/b"])
    status, text = command("migrate", "nginx", [install, entries, SHOP])
    assert "1 host:" in text if status == 0 else "Correct the setting" in text
