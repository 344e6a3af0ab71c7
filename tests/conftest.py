"""Shared fixtures. `make test-cluster` runs the tests that use `sandbox`, `make test` the rest."""

import contextlib
import gc

import pytest
import trustme

from ferrule.translate.routes.gateway_api.routes import translate_route
from tests.support.calls import calls_of
from tests.support.cluster.cluster import Cluster
from tests.support.cluster.layout import IN_SANDBOX
from tests.support.running import Ferrule
from tests.support.servers import Backend

pytest_plugins = [
    "tests.support.fixtures.commands",
    "tests.support.fixtures.folder",
    "tests.support.fixtures.ingress",
    "tests.support.fixtures.kube",
]

ENVOY_FIXTURES = {"ferrule", "shared_ferrule", "second_ferrule", "cluster"}

# With thousands of collected tests on the heap, the default would collect too often and too slowly.
gc.set_threshold(50_000, 20, 100)


@contextlib.contextmanager
def _ferrule(tmp_path_factory):
    instance = Ferrule(tmp_path_factory.mktemp("manifests"))
    try:
        yield instance
    finally:
        instance.stop()


@contextlib.contextmanager
def _launcher():
    with contextlib.ExitStack() as stack:

        def launch(name, *arguments, kind=Backend, **options):
            server = kind(name, *arguments, **options)
            stack.callback(server.stop)
            return server

        yield launch


@pytest.fixture
def ferrule(tmp_path_factory):
    with _ferrule(tmp_path_factory) as instance:
        yield instance


@pytest.fixture(scope="module")
def shared_ferrule(tmp_path_factory):
    with _ferrule(tmp_path_factory) as instance:
        yield instance


@pytest.fixture(scope="module")
def second_ferrule(tmp_path_factory):
    """For a module that needs another configuration beside that of `shared_ferrule`."""
    with _ferrule(tmp_path_factory) as instance:
        yield instance


@pytest.fixture(scope="module")
def launch():
    """Starts a server that lives as long as the module's tests."""
    with _launcher() as launcher:
        yield launcher


@pytest.fixture(scope="module")
def app(launch):
    return launch("app")


@pytest.fixture(scope="session")
def ca():
    return trustme.CA()


@pytest.fixture(scope="session")
def other_ca():
    return trustme.CA()


@pytest.fixture
def translated():
    """A list that grows each time that a Gateway API route is translated in this process."""
    with calls_of(translate_route) as calls:
        yield calls


@pytest.fixture(scope="session")
def sandbox():
    """For a test that needs a network and mounts of its own."""
    assert IN_SANDBOX


@pytest.fixture(scope="module")
def cluster(sandbox):
    with Cluster() as started:
        yield started


@pytest.hookimpl(tryfirst=True)  # before pytest selects by marker
def pytest_collection_modifyitems(config, items):
    for item in items:
        if ENVOY_FIXTURES.intersection(item.fixturenames):
            item.add_marker("envoy")
        if "browser" in item.fixturenames:
            item.add_marker("browser")

    def belongs(item):
        # A file's own `cluster` fixture does not ask for `sandbox`.
        return bool({"sandbox", "cluster"}.intersection(item.fixturenames)) == IN_SANDBOX

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fails the test during which a shared Envoy NACKs. The teardown would blame the last test."""
    shared = [value for value in item.funcargs.values() if isinstance(value, Ferrule | Cluster)]
    before = [fixture.refusals() for fixture in shared]
    result = yield
    for fixture, earlier in zip(shared, before, strict=True):
        assert fixture.refusals() == earlier, "Envoy NACKed its configuration"
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown" and (started := item.funcargs.get("cluster")):
        report.sections.append(("Cluster logs", started.logs()))
    return report
