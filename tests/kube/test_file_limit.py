"""The controller knows how many connections a watched namespace takes."""

import resource
from types import SimpleNamespace

import pytest

from ferrule.kube import file_limit
from ferrule.kube.provisioner import Provisioner
from ferrule.kube.source import ClusterSource
from ferrule.kube.watch import Watch
from ferrule.runtime.store import ObjectStore
from ferrule.translate.base.inputs import Settings

NAMESPACES = ("shop",)


@pytest.mark.parametrize(
    ("files", "connections"), [(10_000, file_limit.WATCHES_PER_NAMESPACE), (100, 12)]
)
def test_a_namespace_takes_the_connections_that_are_counted_on(monkeypatch, files, connections):
    watches, make = [], Watch.__init__

    def record(watch, *arguments, **selectors):
        make(watch, *arguments, **selectors)
        watches.append(watch)

    monkeypatch.setattr(Watch, "__init__", record)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (files, files))
    options = SimpleNamespace(settings=Settings(), watched_namespaces=NAMESPACES)
    source = ClusterSource(None, ObjectStore(Settings()), NAMESPACES)
    Provisioner(None, options, None, None)
    file_limit.fit_file_limit([*source.watches, *source.old_controllers.watches], NAMESPACES)
    assert sum(bool(each.namespace) and not each.takes_turns for each in watches) == connections
