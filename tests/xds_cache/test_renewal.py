"""A renewed certificate is all that is built and sent."""

import pytest

from ferrule import xds_cache
from ferrule.envoy import chains
from ferrule.envoy.resource import XdsType
from ferrule.translate.base import inputs
from tests.support.builders import gateway, listener, tls_secret
from tests.support.worlds import Translated, batch_of


def test_a_renewal_builds_no_chain_and_leaves_nothing_behind(ca, monkeypatch):
    def secret():
        return tls_secret("infra/cert", ca.issue_cert("a.test"))

    world = Translated(gateway(listener("https", 443, "a.test", ["cert"])), secret()).world
    cells = len(world)
    monkeypatch.setattr(chains, "tls_chain", lambda *_: pytest.fail("A chain was built."))
    inputs.put_batch(world, batch_of(secret()))
    changed = world.commit()[xds_cache.resources]
    assert [key[1:] for key in changed] == [(XdsType.SECRET, "server/infra/cert")]
    assert len(world) == cells
