"""How a manifest is laid over a live object."""

import json

import pytest

from ferrule.inspect.applying import applied

STATED = {"metadata": {"name": "a"}, "spec": {"jwt": {"providers": [2]}}}
LIVE_SPEC = {"jwt": {"providers": [1]}, "basic": {"realm": "r"}, "addresses": {}}
EARLIER = {"metadata": {"labels": {"old": "1"}}, "spec": {"jwt": {}, "basic": {}}}
OWNED = {"f:metadata": {"f:labels": {"f:old": {}}}, "f:spec": {".": {}, "f:basic": {}}}


def live(**metadata):
    labels = {"old": "1", "theirs": "1"}
    return {"metadata": {"name": "a", "labels": labels, **metadata}, "spec": LIVE_SPEC}


@pytest.mark.parametrize(
    "record",
    [
        {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(EARLIER)}},
        {"managedFields": [{"operation": "Apply", "fieldsV1": OWNED}]},
        {"managedFields": [{"operation": "Update", "manager": "helm", "fieldsV1": OWNED}]},
    ],
)
def test_only_what_an_earlier_manifest_stated_is_removed(record):
    result = applied(STATED, live(**record))
    assert result["spec"] == {"jwt": {"providers": [2]}, "addresses": {}}
    assert result["metadata"]["labels"] == {"theirs": "1"}


def test_an_object_that_was_never_applied_loses_only_what_is_null():
    result = applied(STATED | {"spec": {"jwt": None}}, live())
    assert result["spec"].keys() == {"basic", "addresses"}


def test_a_manifest_has_no_say_in_age():
    dated = {"metadata": {"name": "a", "creationTimestamp": "2001-01-01T00:00:00Z"}}
    assert applied(dated, live(creationTimestamp="then"))["metadata"]["creationTimestamp"] == "then"
    assert "creationTimestamp" not in applied(dated, None)["metadata"]


def test_no_depth_of_nesting_stops_the_merge():
    deep = {}
    for _ in range(5000):
        deep = {"f:a": deep}
    stated = STATED | {"extra": deep}
    managed = live(managedFields=[{"operation": "Apply", "fieldsV1": OWNED | deep}])
    assert applied(stated, managed)["spec"].keys() == {"jwt", "addresses"}
    notes = {"kubectl.kubernetes.io/last-applied-configuration": '{"a":' * 50_000}
    assert applied(stated, live(annotations=notes))["spec"].keys() == LIVE_SPEC.keys()
