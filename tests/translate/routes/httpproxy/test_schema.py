"""Every field of Contour's CRDs changes what Envoy is sent, or is named in status and the docs."""

import functools
import json

import pytest

from ferrule import xds_cache
from ferrule.translate.base import inputs
from tests.support.httpproxy.builders import Judged, extension, proxy, root, route, to
from tests.support.httpproxy.every_field import CONTOUR_OBJECTS, EDITS, HASHES, surroundings
from tests.support.httpproxy.upstream import UPSTREAM, documents, needs_upstream
from tests.support.paths import REPOSITORY
from tests.support.worlds import batch_of

pytestmark = needs_upstream

KINDS = ("HTTPProxy", "ExtensionService", "TLSCertificateDelegation")
PASSING = {"tls": {"passthrough": True}}
HASHING = {"loadBalancerPolicy": {"strategy": "RequestHash", "requestHashPolicies": HASHES}}
SKIPPING = {
    "secretName": "certificates/site",
    "clientValidation": {"skipClientCertValidation": True},
}


def tcp(**spec):
    return root("it", host=PASSING, tcpproxy={"services": [to("app")]} | spec)


def including(**condition):
    return root("it", includes=[{"name": "child", "conditions": [condition]}])


# Each with an object that uses it. Ferrule ignores the first, and refuses the second unless the
# Gateway allows it. Contour has no use for the rest either.
UNUSED = {
    "HTTPProxy.routes.internalRedirectPolicy.allowCrossSchemeRedirect": root(
        "it", route("app", internalRedirectPolicy={"allowCrossSchemeRedirect": "Always"})
    ),
    "HTTPProxy.virtualhost.tls.clientValidation.skipClientCertValidation": root(
        "it", route("app"), host={"tls": SKIPPING}
    ),
    "HTTPProxy.includes.conditions.exact": including(exact="/a"),
    "HTTPProxy.includes.conditions.regex": including(regex="/a"),
    "HTTPProxy.tcpproxy.loadBalancerPolicy.requestHashPolicies": tcp(**HASHING),
    **{
        f"HTTPProxy.tcpproxy.services.{name}": tcp(services=[to("app", **{name: value})])
        for name, value in (EDITS | {"mirror": True}).items()
    },
    "ExtensionService.loadBalancerPolicy.requestHashPolicies": extension(
        "it", "app", protocol="h2c", **HASHING
    ),
    "ExtensionService.timeoutPolicy.idle": extension(
        "it", "app", protocol="h2c", timeoutPolicy={"idle": "1s"}
    ),
}
# No value of these could mean anything else: one has a single value, and the names of headers
# have no case.
MOOT = {
    "ExtensionService.protocolVersion",
    "HTTPProxy.virtualhost.authorization.httpSettings.allowedAuthorizationHeaders.ignoreCase",
    "HTTPProxy.virtualhost.authorization.httpSettings.allowedUpstreamHeaders.ignoreCase",
}


def leaves(schema, path):
    schema = schema.get("items", schema)
    if "properties" not in schema:
        yield path, schema
    for name, each in schema.get("properties", {}).items():
        yield from leaves(each, f"{path}.{name}")


@functools.cache
def schema_fields():
    crds = {each["spec"]["names"]["kind"]: each for each in documents(UPSTREAM / "crds.yaml")}
    schemas = {kind: crds[kind]["spec"]["versions"][0]["schema"] for kind in KINDS}
    specs = {kind: each["openAPIV3Schema"]["properties"]["spec"] for kind, each in schemas.items()}
    return {path: leaf for kind, spec in specs.items() for path, leaf in leaves(spec, kind)}


def holders(value, path):
    """The mappings in which the last step of the path is set."""
    first, *rest = path
    for each in value if isinstance(value, list) else [value]:
        if first in each:
            yield from holders(each[first], rest) if rest else [each]


def another(value, schema):
    if isinstance(value, list):
        return [*value[:-1], another(value[-1], schema)]
    if choices := schema.get("enum"):
        return next(each for each in choices if each != value)
    if isinstance(value, bool | dict):
        return not value if isinstance(value, bool) else {"other": "value"}
    if isinstance(value, int):
        return value + 1
    return {"1.2": "1.3", "1.3": "1.2"}.get(value) or value + ("1s" if value[-1] == "s" else "1")


def variants(path, schema):
    """Pairs of an object, and the same with another value in one place where it has the field."""
    kind, *steps = path.split(".")
    for original in (each for each in CONTOUR_OBJECTS if each["kind"] == kind):
        for place, _ in enumerate(holders(original["spec"], steps)):
            changed = json.loads(json.dumps(original))  # with no part shared between places
            holder = list(holders(changed["spec"], steps))[place]
            holder[steps[-1]] = another(holder[steps[-1]], schema)
            yield original, changed


def effects_on(judged):
    """A test of whether an edit changes what Envoy is sent. One commit also undoes the last."""
    usual = judged.changes[xds_cache.resources]
    sent = dict(usual)

    def has_effect(original, changed):
        inputs.put_batch(judged.world, batch_of(changed))
        sent.update(judged.world.commit()[xds_cache.resources])
        inputs.put_batch(judged.world, batch_of(original))
        return any(resource != usual.get(key) for key, resource in sent.items())

    return has_effect


def test_every_field_has_an_effect_or_is_listed(ca):
    judged = Judged(surroundings(ca), CONTOUR_OBJECTS)
    for each in CONTOUR_OBJECTS[:-1]:
        valid = judged.condition(each["metadata"]["name"], each["kind"])
        assert (valid.errors, valid.warnings) == ((), ())

    has_effect = effects_on(judged)
    listed = tuple(f"{each}." for each in (*UNUSED, *MOOT))
    silent = [
        path
        for path, schema in schema_fields().items()
        if not f"{path}.".startswith(listed)
        and not any(has_effect(*pair) for pair in variants(path, schema))
    ]
    assert silent == []
    assert not has_effect(CONTOUR_OBJECTS[0], CONTOUR_OBJECTS[0])


@pytest.mark.parametrize("path", UNUSED)
def test_an_unused_field_is_named_in_status_and_in_the_docs(ca, path):
    assert any(f"{each}.".startswith(f"{path}.") for each in schema_fields())
    stated, name = UNUSED[path], path.rpartition(".")[2]
    judged = Judged(surroundings(ca), CONTOUR_OBJECTS[-1], proxy("child", route("app")), stated)
    valid = judged.condition("it", stated["kind"])
    assert any(name in each.message for each in valid.errors + valid.warnings)
    assert f"{name}`" in (REPOSITORY / "docs" / "httpproxy.md").read_text()
