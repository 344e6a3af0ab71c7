"""The record of an accepted version reads back whole, and holds only what was set."""

import msgspec
import yaml

from ferrule.resources.decode import decode
from ferrule.resources.kept import KEPT_KINDS
from ferrule.runtime.last_accepted.records import as_text
from tests.support import builders as b
from tests.support.paths import REPOSITORY


def test_the_examples_read_back_unchanged():
    files = (REPOSITORY / "examples").rglob("*.yaml")
    documents = (each for file in files for each in yaml.safe_load_all(file.read_text()))
    versions = [decode(each) for each in documents if each and each.get("kind") in KEPT_KINDS]
    assert versions
    for version in versions:
        assert msgspec.json.decode(as_text(version), type=type(version)) == version


def test_fields_that_nobody_set_are_left_out():
    spec = {"require": {"auth": True}, "accessLogs": [], "proxy": {"replicas": 0}}
    text = as_text(decode(b.gateway_config("infra/own", **spec)))
    assert msgspec.json.decode(text)["spec"] == spec
