"""No tenant keeps a starting proxy from opening its ports."""

import itertools
import socket
import subprocess

import pytest

from tests.support import builders as b
from tests.support.cluster.node.services import resolv_conf
from tests.support.traffic import traffic_policy
from tests.support.waiting import eventually


def test_a_proxy_opens_its_ports_while_a_tenant_keeps_editing_a_hanging_health_check(ferrule, app):
    def checked(name, **check):
        policy = traffic_policy(name, f"Service/{name}", healthCheck=check)
        return [b.route(name, b.rule(name), host=f"{name}.test"), policy]

    with socket.create_server(("127.0.0.1", 0), backlog=1000) as silent:
        edits = (checked("hung", path=f"/{number}", timeout="10s") for number in itertools.count())
        services = b.service("hung", silent.getsockname()[1]), b.service("well", app.port)
        ferrule.save(next(edits), file="hung.yaml")
        ferrule.start(b.gateway(), services, checked("well", path="/"), ready=False)

        def first_answer():
            ferrule.save(next(edits), file="hung.yaml")
            return ferrule.outcome("well.test")

        assert eventually(first_answer, seconds=60) == "app"


@pytest.fixture
def silent_dns(sandbox, tmp_path):
    """The sandbox's only DNS server, with a Pod's search list. It never answers."""
    address, settings = "127.0.53.1", tmp_path / "resolv.conf"
    settings.write_text(resolv_conf("shop", address))
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((address, 53))
        server.settimeout(60)
        subprocess.run(["mount", "--bind", settings, "/etc/resolv.conf"], check=True)
        yield server
        subprocess.run(["umount", "/etc/resolv.conf"], check=True)


def test_a_proxy_opens_its_ports_while_a_tenant_keeps_renaming_a_backend_that_never_resolves(
    silent_dns, ferrule, app
):
    renamed = (b.external_name("hung", f"hung-{number}.test") for number in itertools.count())
    routes = [b.route(name, b.rule(name), host=f"{name}.test") for name in ("hung", "well")]
    ferrule.save(next(renamed), file="hung.yaml")
    ferrule.start(b.gateway(), b.service("well", app.port), routes, ready=False)

    def first_answer():
        ferrule.save(next(renamed), file="hung.yaml")
        return ferrule.outcome("well.test")

    assert eventually(first_answer, seconds=60) == "app"
    assert b"hung-" in silent_dns.recv(512)
    ferrule.comes_to(503, "hung.test")
