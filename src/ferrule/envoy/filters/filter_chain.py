"""Envoy's filter_chain filter, which lets a route have HTTP filters that its listener lacks."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from envoy.config.route.v3.route_components_pb2 import FilterConfig
from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from google.protobuf.message import Message

from ferrule.core.copies import one_copy
from ferrule.envoy.filters.newer_api import FilterChainConfig, FilterChainPerRoute
from ferrule.envoy.resource import extension, packed
from ferrule.model.guards import GuardSource


class Slot(StrEnum):
    """The listener's filter_chain filters, in the order in which they run."""

    ROUTE_FIRST = "route_filters_first"  # a route's filters that come before those it inherits
    CALLBACK = "callback_filters"  # the table's, for OIDC's callback routes alone
    LOGOUT = "logout_filters"  # the table's, for OIDC's logout routes alone
    HOST_FIRST = "host_filters_first"  # a host's filters that come before the table's
    TABLE = "table_filters"
    HOST = "host_filters"
    READINGS = "readings_filters"  # an auth server's extra calls, for paths such as /a//b
    ROUTE = "envoy.filters.http.filter_chain"


# Every listener has them, whatever its routes, because adding one later would drain the listener.
# Each is enabled only where a route, a host or a table gives it filters.
HTTP_FILTERS = [extension(slot.value, FilterChainConfig()) | {"disabled": True} for slot in Slot]
_DISABLED = packed(FilterConfig(disabled=True))
_ENABLED = packed(FilterConfig(config={}))

_Packed = tuple[tuple[str, Any], ...]  # the fields of an `Any`, in a form that can be hashed


class FilterStub(NamedTuple):
    """Which of some policies' filters a stub stands for, and about how large that is."""

    sources: tuple[GuardSource, ...]
    position: int
    rough_size: int


class Filter(NamedTuple):
    name: str  # the access log shows it if the filter refuses a request
    config: _Packed
    route_config: _Packed = ()  # settings that the filter reads only from the route
    is_for_readings: bool = False  # only paths with several readings run it
    stub_of: FilterStub | None = None  # if set, it has no settings. See `xds_cache/stubs.py`

    @property
    def size(self) -> int:
        if self.stub_of:
            return self.stub_of.rough_size
        return sum(len(value) for _, value in self.config)


_IDLE = Filter("idle", tuple(packed(HeaderMutation()).items()))


def named(
    name: str, configs: Iterable[Message], route_config: Message | None = None
) -> list[Filter]:
    on_route = () if route_config is None else tuple(packed(route_config).items())
    # Thousands of cached hosts may refer to the same large filter.
    return [Filter(name, one_copy(tuple(packed(each).items())), on_route) for each in configs]


def numbered(filters: Iterable[Filter], level: str = "") -> tuple[tuple[str, Filter], ...]:
    """Gives each filter a name of its own. Of two filters with one name, Envoy would run one."""
    return tuple((f"{each.name} #{level}{at}", each) for at, each in enumerate(filters))


@lru_cache(maxsize=128)  # the routes of one object often have the same filters
def encode(slot: Slot, filters: tuple[tuple[str, Filter], ...]) -> dict[str, Any]:
    """Entries for the `typed_per_filter_config` of a route, a virtual host or a route table.

    The result is shared between callers, which must not change it.
    """
    if any(each.stub_of for _, each in filters):
        raise ValueError("A filter's stub cannot be sent to a proxy.")
    entries = {name: dict(each.route_config) for name, each in filters if each.route_config}
    if chain := [{"name": name, "typed_config": dict(each.config)} for name, each in filters]:
        entries[slot.value] = packed(FilterChainPerRoute(filter_chain={"filters": chain}))
    return entries


def skipping(slot: Slot, names: Sequence[str], out_of: int) -> dict[str, Any]:
    """Entries that keep a route or a host from running these of the filters that it inherits.

    Envoy can disable a whole slot. One filter in it can only be replaced, by one of the same name.
    """
    if names and len(names) == out_of:
        return {slot.value: _DISABLED}
    return encode(slot, tuple((name, _IDLE) for name in names))


def enabling(slot: Slot, names: Sequence[str], out_of: int) -> dict[str, Any]:
    """Like `skipping`, for a route whose host has disabled the slot."""
    if len(names) == out_of:
        return {}
    return skipping(slot, names, out_of) or {slot.value: _ENABLED}
