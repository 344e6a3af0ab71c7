"""`run --state-dir` keeps over a restart what a cluster keeps in ConfigMaps and a Secret."""

import pytest

from tests.support import builders as b
from tests.support.auth import builders as auth
from tests.support.auth.browsing import Provider
from tests.support.waiting import eventually

KEPT = "Its last accepted version stays in force."
USES_OWN = {"infrastructure": {"parametersRef": b.parameters("own")}}
SLIP = {"defaultScope": "All"}


@pytest.fixture
def state(ferrule, app):
    """It lies among the manifests, where it must not be read as one."""
    site = b.route("shop/shop", b.rule("web"), host="shop.test")
    ferrule.save(site, b.service("shop/web", app.port), file="site.yaml")
    return ferrule.folder / "state"


def restart(ferrule, state, *objects):
    """Saves the objects while `run` is down."""
    ferrule.stop()
    ferrule.lines.clear()
    ferrule.start(*objects, flags=["--state-dir", state])


def test_the_newest_accepted_versions_outlast_restarts(ferrule, state, app):
    restart(ferrule, state, b.gateway(**USES_OWN), b.gateway_config("infra/own"))
    for _ in range(2):
        restart(ferrule, state, b.gateway(**USES_OWN, **SLIP))
        assert ferrule.outcome("shop.test") == app.name
        assert KEPT in ferrule.output

    ferrule.save(b.gateway(**USES_OWN), b.gateway_config("infra/own", require={"auth": True}))
    ferrule.comes_to(500, "shop.test")
    restart(ferrule, state, b.gateway(**USES_OWN))
    assert ferrule.outcome("shop.test") == 500


def test_a_gateway_that_is_deleted_between_runs_loses_its_version(ferrule, state):
    other = b.gateway(b.listener(port=81), path="infra/other")
    restart(ferrule, state, b.gateway(), other)
    eventually(lambda: len([*state.glob("accepted-*")]) == 2)
    restart(ferrule, state, other)
    eventually(lambda: len([*state.glob("accepted-*")]) == 1)
    ferrule.save(b.gateway(**SLIP), other)
    eventually(lambda: "defaultScope" in ferrule.output)
    assert KEPT not in ferrule.output


def test_a_damaged_or_unwritable_folder_stops_nothing(ferrule, state, app):
    state.mkdir()
    (state / f"accepted-{'0' * 32}").write_text("Gateway\n{")
    (state / "oidc-providers").write_bytes(b"\xff")
    restart(ferrule, state, b.gateway())
    assert ferrule.output.count("cannot be read, and is ignored") == 2
    eventually(lambda: not (state / f"accepted-{'0' * 32}").exists())

    (in_the_way := ferrule.folder / "file").touch()
    restart(ferrule, in_the_way / "state")
    eventually(lambda: "Cannot write to" in ferrule.output)
    assert ferrule.outcome("shop.test") == app.name
    in_the_way.unlink()
    eventually(lambda: [*in_the_way.glob("state/accepted-*")])


def test_a_login_outlasts_a_restart_while_its_provider_is_down(ferrule, state, ca):
    provider = Provider("id", ca)
    oidc = {
        "issuer": provider.issuer,
        "clientID": "shop",
        "clientSecretRef": {"name": "client"},
        "tls": {"validation": b.trusting("roots", hostname="localhost")},
    }
    login = [
        auth.auth_policy("infra/all", "Gateway/edge", oidc=oidc),
        auth.secret("infra/client", {"client-secret": "secret"}),
        b.ca_bundle("infra/roots", ca),
    ]
    try:
        restart(ferrule, state, b.gateway(), login)
        ferrule.comes_to(302, "shop.test")
    finally:
        provider.stop()
    restart(ferrule, state)
    assert ferrule.outcome("shop.test") == 302
