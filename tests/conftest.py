"""`make test-cluster` runs the tests that use the `cluster` fixture, and `make test` the rest."""

import pytest

from tests.cluster.cluster import Cluster
from tests.cluster.layout import IN_SANDBOX


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as started:
        yield started


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        return ("cluster" in item.fixturenames) == IN_SANDBOX

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown" and (started := item.funcargs.get("cluster")):
        report.sections.append(("Cluster logs", started.logs()))
    return report
