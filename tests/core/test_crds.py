"""The chart's CRDs are those that the types give."""

from ferrule.crds.definitions import manifests
from tests.cluster.cluster import CHART


def test_the_charts_crds_are_current():
    committed = {file.name: file.read_text() for file in (CHART / "crds").iterdir()}
    assert committed == manifests(), "run `make crds`"
