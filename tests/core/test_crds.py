"""The chart's CRDs are those that the types give."""

import pytest
import yaml

from ferrule.crds.definitions import manifests
from tests.cluster.cluster import CHART


def test_the_charts_crds_are_current():
    committed = {file.name: file.read_text() for file in (CHART / "crds").iterdir()}
    assert committed == manifests(), "run `make crds`"


def undescribed(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if name != "metadata" and "description" not in field:
            yield f"{path}.{name}"
        yield from undescribed(field, f"{path}.{name}")


@pytest.mark.parametrize("file", manifests())
def test_every_field_has_a_description(file):
    for version in yaml.safe_load(manifests()[file])["spec"]["versions"]:
        assert list(undescribed(version["schema"]["openAPIV3Schema"], "")) == []
