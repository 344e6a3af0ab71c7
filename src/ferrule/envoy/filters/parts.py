"""Building blocks that several filters share."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from envoy.extensions.access_loggers.filters.cel.v3.cel_pb2 import ExpressionFilter
from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz
from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC
from envoy.type.matcher.v3.metadata_pb2 import MetadataMatcher
from google.protobuf.message import Message

from ferrule.envoy.filters.newer_api import new_message
from ferrule.envoy.matchers import header_matchers
from ferrule.envoy.resource import XdsResource, extension
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.patterns import Compare, Pattern

CLIENT_ADDRESS = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
ALL_HEADERS = Pattern(Compare.REGEX, "[^:].*")
PRIVATE_HEADERS = Pattern(Compare.STARTS, PRIVATE_PREFIX)


class Parts(NamedTuple):
    """What enforces one guard."""

    filters: Sequence[Message]
    resources: Sequence[XdsResource] = ()  # the listeners, clusters and secrets that they refer to
    route_config: Message | None = None  # settings that the filters read only from the route


@cache
def _script(name: str) -> str:
    """The text of lua/NAME.lua.

    Each route that uses a script holds a copy, so comments and indentation are left out.
    """
    source = (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8")
    lines = (line.strip() for line in source.splitlines())
    return "\n".join("" if line.startswith("--") else line for line in lines)


def lua_filter(name: str, **context: Any) -> Message:
    """Runs lua/NAME.lua. Users' text reaches a script only as data, in the context."""
    return new_message(
        "envoy.extensions.filters.http.lua.v3.Lua",
        default_source_code={"inline_string": _script(name)},
        filter_context=context,
        shared_vm_id=name,
        clear_route_cache=False,  # or an edit could lead to a route whose guards have not run
    )


def allow_only(principal: dict[str, Any]) -> Message:
    """A filter that answers 403 unless the request matches this RBAC principal."""
    policy = {"permissions": [{"any": True}], "principals": [principal]}
    return RBAC(rules={"action": "ALLOW", "policies": {"admitted": policy}})


def shadow_test(name: str, principal: dict[str, Any]) -> tuple[Message, str]:
    """A filter that tests an RBAC principal and refuses nothing, and the result's format string.

    The result is `allowed` or `denied`.
    """
    policy = {"permissions": [{"any": True}], "principals": [principal]}
    rules = {"action": "ALLOW", "policies": {name: policy}}
    result = f"%DYNAMIC_METADATA(envoy.filters.http.rbac:{name}_shadow_engine_result)%"
    return RBAC(shadow_rules=rules, shadow_rules_stat_prefix=f"{name}_"), result


def only_if(name: str, principal: dict[str, Any], call: ExtAuthz) -> list[Message]:
    """Skips an ext_authz filter unless the request matches an RBAC principal at that point.

    Envoy's own wrapper for conditional filters cannot be used on a route.
    """
    if call.HasField("filter_enabled_metadata"):
        earlier = {"sourced_metadata": {"metadata_matcher": call.filter_enabled_metadata}}
        principal = {"and_ids": {"ids": [earlier, principal]}}
    conditional = ExtAuthz()
    conditional.CopyFrom(call)
    is_not_denied = MetadataMatcher(
        filter="envoy.filters.http.rbac",
        path=[{"key": f"{name}_shadow_engine_result"}],
        value={"string_match": {"exact": "denied"}},
        invert=True,
    )
    conditional.filter_enabled_metadata.CopyFrom(is_not_denied)
    return [shadow_test(name, principal)[0], conditional]


def header_principal(name: str, pattern: Pattern) -> dict[str, Any]:
    return {"header": header_matchers([(name, pattern)])[0]}


def require_headers(tests: Sequence[tuple[str, Pattern]]) -> list[Message]:
    """A filter that answers 403 unless all tests pass, or no filter if there are no tests."""
    ids = [header_principal(*test) for test in tests]
    return [allow_only({"and_ids": {"ids": ids}})] if ids else []


def edit_request(mutations: Sequence[dict[str, Any]]) -> list[Message]:
    """A filter that edits the request's headers, or no filter if there are no edits."""
    return [HeaderMutation(mutations={"request_mutations": mutations})] if mutations else []


def outage_mapper(*details: str) -> dict[str, Any]:
    """Makes a local reply a 503 if its response code details start with one of these.

    Some filters answer 401 when their server is down, which would blame the client.
    """
    tests = (f"response.code_details.startsWith('{text}')" for text in details)
    test = ExpressionFilter(expression=" || ".join(tests))
    cel = extension("envoy.access_loggers.extension_filters.cel", test)
    return {"filter": {"extension_filter": cel}, "status_code": {"value": 503}}


def removals(names: Iterable[str]) -> list[dict[str, Any]]:
    return [{"remove": name} for name in dict.fromkeys(names)]


def any_of(names: Iterable[str], *more: Pattern) -> dict[str, Any] | None:
    """A ListStringMatcher for header names."""
    patterns: list[dict[str, Any]] = [{"exact": name} for name in names]
    patterns += (test["string_match"] for test in header_matchers([("", name) for name in more]))
    return {"patterns": patterns} if patterns else None


def request_header(name: str) -> str:
    """The format string for a request header's value."""
    return f"%REQ({':authority' if name == 'host' else name})%"
