"""Filters for the edits that Envoy's routes have no settings for, and for a server of errors."""

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from msgspec.structs import asdict

from ferrule.envoy import retries
from ferrule.envoy.clusters import cluster_name
from ferrule.envoy.filters.filter_chain import Filter, named
from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.headers import format_of, overwrite
from ferrule.model.edits import Edits
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.routes import ErrorService

_ERROR_SERVICE_TIMEOUT = 10_000  # in ms


def editing(edits: Edits) -> list[Filter]:
    """The filters for these edits. They follow the guards, which must see the original query."""
    if not (edits.on_success or edits.replacements or edits.query or edits.saves_uri):
        return []
    script = lua_filter(
        "route_edits",
        set=[[name, str(value)] for name, value in edits.on_success.set],
        add=[[name, str(value)] for name, value in edits.on_success.add],
        replacements=[asdict(each) for each in edits.replacements],
        query=asdict(edits.query) if edits.query else False,
        saves_uri=edits.saves_uri,
    )
    return named("route edits", [script])


def replacing_errors(service: ErrorService | None) -> list[Filter]:
    """Filters that replace an error's body with the error service's.

    Lua cannot expand Envoy's format strings, so a filter leaves their values in the response.
    """
    if service is None:
        return []
    values = {name: format_of(text) for name, text in service.headers}
    values |= {":authority": "%REQ(:AUTHORITY)%", "method": "%REQ(:METHOD)%"}
    values["details"] = "%RESPONSE_CODE_DETAILS%"
    carriers = {f"{PRIVATE_PREFIX}error-{number}": name for number, name in enumerate(values)}
    script = lua_filter(
        "error_service",
        cluster=cluster_name(service.hop),
        timeout=_ERROR_SERVICE_TIMEOUT,
        statuses={str(status): True for status in service.statuses},
        replaces_backends=service.replaces_backends,
        carriers=carriers,
        request={":method": "GET", ":path": "/"} | retries.SCRIPT_HEADERS,
    )
    copies = [{"append": overwrite(carrier, values[name])} for carrier, name in carriers.items()]
    return named(
        "error service", [script, HeaderMutation(mutations={"response_mutations": copies})]
    )
