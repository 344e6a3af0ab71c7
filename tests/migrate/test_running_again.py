"""A second migration reads what the first one printed, once that has been applied."""

import pytest
import yaml

from ferrule.cli import app
from tests.support import builders as b
from tests.support.ingress.builders import ingress
from tests.support.ingress.nginx_install import nginx_install


@pytest.fixture
def migrate(capsys, tmp_path):
    def run(*objects):
        (tmp_path / "input.yaml").write_text(
            yaml.dump_all(b.flattened(objects), Dumper=yaml.CSafeDumper)
        )
        assert app(["migrate", "nginx", str(tmp_path)]) == 0
        output, report = capsys.readouterr()
        return list(yaml.safe_load_all(output)), report

    return run


def tenant(name, created):
    shared = ingress(f"{name}/app", "app", host="a.test", ingressClassName="nginx", created=created)
    return shared, b.service(f"{name}/app", 1)


def test_each_grant_keeps_its_earlier_namespaces(migrate):
    install = nginx_install({"global-auth-url": "http://sso.auth.svc/"})
    objects = [install, b.service("auth/sso", 1), tenant("owner", 2020), tenant("old", 2021)]
    applied, _ = migrate(objects)
    printed, _ = migrate(objects, applied, tenant("new", 2022))
    grants = (each for each in printed if each["kind"] == "ReferenceGrant")
    assert {
        grant["metadata"]["namespace"]: [source["namespace"] for source in grant["spec"]["from"]]
        for grant in grants
    } == {"auth": ["new", "old", "owner"], "owner": ["new", "old"]}


def test_a_policy_that_closed_a_mended_ingress_is_named(migrate):
    applied, _ = migrate(nginx_install(flags=["--watch-namespace=web"]), tenant("shop", 2020))
    _, report = migrate(nginx_install(), tenant("shop", 2020), applied)
    assert "AuthPolicy shop/app-not-served, from an earlier run" in report
    assert "1 closed" in report
