import pytest

from tests.kube.site import Site, namespace
from tests.support.builders import gateway

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


@pytest.fixture(scope="module")
def bare_site(cluster):
    site = Site(cluster)
    site.apply(namespace("infra", RESTRICTED), namespace("shop"))
    yield site
    site.stop()


@pytest.fixture(scope="module")
def site(bare_site):
    """With the chart installed."""
    bare_site.cluster.install_ferrule()
    return bare_site


@pytest.fixture(scope="module")
def door(site):
    """The Gateway infra/edge."""
    site.apply(gateway())
    return site.door()
