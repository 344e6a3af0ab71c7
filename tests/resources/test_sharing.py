"""What decoding leaves out, and what objects share, to save memory."""

import json

from ferrule.resources.base import SOLVER_LABEL
from ferrule.resources.core import SERVICE_NAME_LABEL
from ferrule.resources.decode import decode
from tests.support import builders as b


def decoded(manifest, **labels):
    raw = json.loads(json.dumps(manifest))  # as from the API server, it shares no value
    raw["metadata"].setdefault("labels", {}).update(labels)
    return decode(raw)


def test_routes_share_equal_parents_and_matches():
    one, other = (decoded(b.route(name, b.rule(name, match="/api"))) for name in ("one", "other"))
    assert one.spec.parent_refs is other.spec.parent_refs
    assert one.spec.rules[0].matches is other.spec.rules[0].matches


def test_only_the_labels_that_translation_reads_are_kept():
    service, endpoints = (decoded(each, team="red") for each in b.service("app", 8080))
    route = decoded(b.route("app", b.rule("app")), team="red", **{SOLVER_LABEL: "true"})
    assert service.metadata.labels is None
    assert endpoints.metadata.labels == {SERVICE_NAME_LABEL: "app"}
    assert route.metadata.labels == {SOLVER_LABEL: "true"}
