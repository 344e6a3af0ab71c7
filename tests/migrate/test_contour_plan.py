"""What `migrate contour` prints for Contour's flags and configuration."""

import pytest
import yaml

from ferrule.cli import app
from tests.support import builders as b
from tests.support.httpproxy.builders import ca_secret, extension, root, route, to, validation
from tests.support.httpproxy.contour_install import contour_install
from tests.support.ingress.builders import ingress, nginx
from tests.support.migration import Migrated


def of_contour(path, *routes, **more):
    return root(path, *routes or [route("app")], **{"ingressClassName": "contour"} | more)


SHOP = [b.service("shop/app", 1), of_contour("shop/app")]


@pytest.fixture
def run(command, tmp_path):
    def run(*objects, flags=()):
        (tmp_path / "input.yaml").write_text(
            yaml.dump_all(b.flattened(objects), Dumper=yaml.CSafeDumper)
        )
        try:
            return app(["migrate", "contour", str(tmp_path / "input.yaml"), *flags])
        except SystemExit as error:
            return error.code

    return run


@pytest.fixture
def migrate(run, capsys):
    def migrate(*objects, flags=()):
        assert run(*objects, flags=flags) == 0
        return Migrated(*capsys.readouterr())

    return migrate


def test_the_file_and_the_resource_give_the_same_settings(migrate):
    ciphers = ["[ECDHE-ECDSA-AES128-GCM-SHA256|ECDHE-ECDSA-CHACHA20-POLY1305]", "NO-SUCH"]
    file = {
        "disablePermitInsecure": True,
        "tls": {"minimum-protocol-version": 1.3, "cipher-suites": ciphers},
        "timeouts": {"stream-idle-timeout": "1.5m", "request-timeout": "infinity"},
        "cluster": {"circuit-breakers": {"max-requests": 7}},
        "globalExtAuth": {"extensionService": "auth/sso", "failOpen": True},
        "policy": {"request-headers": {"remove": ["x-debug"]}},
        "accesslog-level": "critical",
    }
    resource = {
        "httpproxy": {"disablePermitInsecure": True},
        "envoy": {
            "listener": {"tls": {"minimumProtocolVersion": "1.3", "cipherSuites": ciphers}},
            "timeouts": {"streamIdleTimeout": "90s", "requestTimeout": "infinity"},
            "cluster": {"circuitBreakers": {"maxRequests": 7}},
            "logging": {"accessLogLevel": "critical"},
        },
        "globalExtAuth": {"extensionRef": {"namespace": "auth", "name": "sso"}, "failOpen": True},
        "policy": {"requestHeaders": {"remove": ["x-debug"]}},
    }
    rest = [SHOP, extension("auth/sso", "sso", protocol="h2c"), b.service("auth/sso", 1)]
    one, other = (
        migrate(it, rest) for it in (contour_install(file), contour_install(resource=resource))
    )
    assert [len(each.config.pop("migrated")[0]["keys"]) for each in (one, other)] == [5, 5]
    assert one.manifests == other.manifests
    assert one.config["http"]["timeouts"] == {"requestReceived": "0s", "streamIdle": "1m30s"}
    assert len(one.config["tls"]["frontend"]["ciphers"]) == 2
    assert "not carried over" not in one.report + other.report
    assert one.verdict("app.test") == "same"
    assert one.of_kind("ReferenceGrant")[0]["spec"]["to"][0]["kind"] == "ExtensionService"


def test_every_setting_has_a_fate(migrate):
    config = {"accesslog-format": "json", "metrics": {"contour": {"port": 1}}, "made-up": {"a": 1}}
    migrated = migrate(contour_install(config, ["--xds-port=1", "--new-flag"]), SHOP)
    keys = ("accesslog-format", "metrics.contour.port", "xds-port", "made-up.a", "new-flag")
    expected = ["carried over", *["needs nothing"] * 2, *["not carried over"] * 2]
    assert [migrated.fate(key) for key in keys] == expected


def test_classes_and_root_namespaces_limit_what_is_served(migrate):
    flags = ["--ingress-class-name=a,b", "--root-namespaces=shop"]
    roots = [of_contour(path, ingressClassName="b") for path in ("shop/in", "blog/out")]
    migrated = migrate(contour_install(flags=flags), SHOP, roots)
    assert migrated.verdict("in.test") == "same"
    assert "app.test" not in migrated.report
    assert "out.test" not in migrated.report
    assert "--ingress-class a --ingress-class b --root-namespaces shop" in migrated.report


def test_an_object_in_a_namespace_that_contour_did_not_watch_stays_closed(migrate):
    migrated = migrate(contour_install(flags=["--watch-namespaces=blog"]), SHOP)
    assert migrated.verdict("app.test") == "closed"
    assert "watchNamespaces" in migrated.output


def test_annotations_that_contour_ignored_are_a_difference(migrate):
    stray = ingress("shop/chart", "app", ingressClassName=None, notes=nginx(rewrite_target="/a"))
    assert migrate(contour_install(), SHOP, stray).verdict("chart.test") == "different"


def test_a_client_certificate_that_is_not_carried_over_is_a_difference(migrate):
    config = {"tls": {"envoy-client-certificate": {"namespace": "shop", "name": "identity"}}}
    secured = of_contour("shop/secured", route(to("app", protocol="tls")))
    migrated = migrate(contour_install(config), SHOP, secured)
    assert [migrated.verdict(host) for host in ("app.test", "secured.test")] == [
        "same",
        "different",
    ]


def test_an_ip_filter_behind_counted_hops_is_closed(migrate):
    host = {"ipDenyPolicy": [{"source": "Remote", "cidr": "10.0.0.0/8"}]}
    install = contour_install({"network": {"num-trusted-hops": 1}})
    migrated = migrate(install, SHOP, of_contour("shop/listed", host=host))
    assert [migrated.verdict(host) for host in ("app.test", "listed.test")] == ["same", "closed"]
    assert "migrated" not in migrated.config


@pytest.mark.parametrize(("enabled", "verdict"), [(True, "same"), (False, "closed")])
def test_an_external_name_is_served_only_if_contour_served_it(migrate, enabled, verdict):
    spec = {"type": "ExternalName", "externalName": "far.test", "ports": [{"port": 80}]}
    far = b.manifest("v1", "Service", "shop/app", spec=spec)
    migrated = migrate(contour_install({"enableExternalNameService": enabled}), far, SHOP[1])
    assert migrated.verdict("app.test") == verdict


def test_a_collectors_tls_is_kept(migrate, ca):
    tracing = {"extensionService": "otel/otel", "overallSampling": "5"}
    otel = [extension("otel/otel", "otel", validation=validation()), b.service("otel/otel", 1)]
    migrated = migrate(
        contour_install({"tracing": tracing}), SHOP, otel, ca_secret("otel/roots", ca)
    )
    assert migrated.config["tracing"]["percent"] == 5
    assert (
        migrated.of_kind("BackendTLSOverride")[0]["spec"]["validation"]["hostname"] == "server.test"
    )
    assert "has no TLS" not in migrated.report


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (contour_install()[1:], "Add ConfigMap projectcontour/contour"),
        (contour_install(resource={})[1:], "Add ContourConfiguration projectcontour/contour"),
        (contour_install({"disablePermitInsecure": "maybe"}), "`disablePermitInsecure`"),
        (contour_install({"globalExtAuth": {"failOpen": True}}), "needs a namespace and a name"),
        (contour_install({"timeouts": {"request-timeout": "soon"}}), "not a Go duration"),
        (contour_install(["a list"]), "cannot be read"),
        (contour_install() + contour_install(namespace="internal"), "Choose one controller"),
    ],
)
def test_no_output_comes_of_input_that_may_hide_a_guard(run, capsys, objects, message):
    assert run(objects, SHOP) != 0
    output, errors = capsys.readouterr()
    assert not output
    assert message in " ".join(errors.split())


@pytest.mark.parametrize(
    ("algorithm", "expected"), [("brotli", ["Brotli"]), ("zstd", ["Zstd"]), ("disabled", None)]
)
def test_compression_keeps_its_algorithm(migrate, algorithm, expected):
    migrated = migrate(contour_install({"compression": {"algorithm": algorithm}}), SHOP)
    (policy,) = migrated.of_kind("TrafficPolicy")
    assert policy["spec"].get("compression", {}).get("algorithms") == expected


def test_a_short_external_name_of_a_service_is_a_difference(migrate):
    alias = b.external_name("shop/app", "web.team")
    install = contour_install({"enableExternalNameService": True})
    migrated = migrate(install, alias, b.service("team/web", 1), SHOP[1])
    assert migrated.verdict("app.test") == "different"
    assert "Append `.svc`" in migrated.report


def test_an_ingress_that_loses_its_client_certificate_is_a_difference(migrate):
    config = {"tls": {"envoy-client-certificate": {"namespace": "shop", "name": "identity"}}}
    service = b.service("shop/app", 1)
    service[0]["metadata"]["annotations"] = {"projectcontour.io/upstream-protocol.tls": "80"}
    site = ingress("shop/site", "app", ingressClassName="contour")
    assert migrate(contour_install(config), service, site).verdict("site.test") == "different"


def test_the_files_lower_case_http_settings_are_read(migrate):
    settings = {"pathprefix": "/check", "allowedupstreamheaders": [{"exact": "x-user"}]}
    auth = {"extensionService": "auth/sso", "serviceType": "http", "httpSettings": settings}
    rest = [SHOP, extension("auth/sso", "sso", protocol="http/1.1"), b.service("auth/sso", 1)]
    migrated = migrate(contour_install({"globalExtAuth": auth}), rest)
    assert migrated.config["contour"]["globalExtAuth"]["httpSettings"] == {
        "pathPrefix": "/check",
        "allowedUpstreamHeaders": [{"exact": "x-user"}],
    }
