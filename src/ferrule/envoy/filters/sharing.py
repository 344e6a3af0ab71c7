"""Moves the filters that many routes have in common to their virtual host or their route table.

Envoy builds a filter once for each place where it is configured. A route inherits the filters of
its host and its table, and skips those that it should not run. So it runs the same filters in the
same order as if it held them all, and one update of the table changes all three levels at once.
"""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from ferrule.core.copies import one_copy
from ferrule.envoy.filters import body_limit, filter_chain
from ferrule.envoy.filters.filter_chain import Filter, FilterStub, Slot, numbered
from ferrule.model.base import Value
from ferrule.model.guards import GuardSource

# Skipping a filter costs a request a little, so a filter is shared only if most routes use it. A
# large one, such as a long list of addresses, is shared if one in `_RAREST_IF_LARGE` does.
_LARGE_BYTES = 4096
_RAREST_IF_LARGE = 8
_ORDER = {slot: number for number, slot in enumerate(Slot)}
# Only two routes of a host run these. So the host disables them, and those routes enable them.
_LOGIN_SLOTS = (Slot.CALLBACK, Slot.LOGOUT)


class Use(NamedTuple):
    users: int
    position: int  # its latest index in any user's filters, which orders the shared filters
    slot: Slot = Slot.TABLE  # where a table would hold it


Usage = dict[Filter, Use]
Full = Callable[[Filter], Filter]  # gives the filter for a stub, and leaves any other as it is
_Numbered = tuple[tuple[str, Filter], ...]


class Member(NamedTuple):
    slot: Slot
    name: str  # the filter's name in Envoy's configuration
    filter: Filter


class Chain(Value, frozen=True):
    """Shared filters, in the order in which they run."""

    members: tuple[Member, ...] = ()
    body_limit: int = 0  # the table's. It runs apart from the members, in a filter of the listener


NO_CHAIN = Chain()


def stub(each: Filter, sources: tuple[GuardSource, ...], position: int) -> Filter:
    """Stands for a filter until it is written. Few edits of the filter change its stub."""
    size = 16 * _LARGE_BYTES if each.size > _LARGE_BYTES else _LARGE_BYTES // 16
    return each._replace(config=(), route_config=(), stub_of=FilterStub(sources, position, size))


def without_stubs(chain: Chain, full: Full) -> Chain:
    members = (each._replace(filter=full(each.filter)) for each in chain.members)
    return Chain(tuple(members), chain.body_limit)


def usage_of(users: Iterable[Sequence[Filter]]) -> Usage:
    """Counts the users of each filter.

    The result is shared between callers, which must not change it.
    """
    return _usage_of(tuple(map(tuple, users)))


@lru_cache(maxsize=32)  # under a Gateway's policy, most hosts have the same
def _usage_of(users: tuple[tuple[Filter, ...], ...]) -> Usage:
    return total({each: _use(each, at) for at, each in enumerate(filters)} for filters in users)


def _use(each: Filter, position: int) -> Use:
    """One use of a filter, with the slot that could share it.

    Most requests skip an auth server's extra calls, and a whole slot is the cheapest to skip.
    """
    return Use(1, position, Slot.READINGS if each.is_for_readings else Slot.TABLE)


def total(parts: Iterable[Usage]) -> Usage:
    usage: Usage = {}
    for part in parts:
        for each, use in part.items():
            if known := usage.get(each):
                slot = use.slot if use.slot is known.slot else Slot.TABLE
                use = Use(known.users + use.users, max(known.position, use.position), slot)
            usage[each] = use
    return usage


def common(usage: Usage, among: int) -> Usage:
    """The filters that enough of `among` routes or hosts use."""
    return {
        each: use
        for each, use in usage.items()
        if use.users * (_RAREST_IF_LARGE if each.size > _LARGE_BYTES else 2) > among
    }


def _in_order(usage: Usage) -> list[Filter]:
    return sorted(usage, key=lambda each: (_ORDER[usage[each].slot], usage[each].position, each))


def table_chain(hosts: Collection[Usage]) -> Chain:
    """What a table holds, given the common filters of each of its hosts."""
    by_host = (
        {each: Use(1, use.position, use.slot) for each, use in host.items()}
        for host in hosts
        if host
    )
    usage = common(total(by_host), len(hosts))
    shared = numbered((each for each in _in_order(usage) if usage[each].users > 1), "t")
    return Chain(tuple(Member(usage[each].slot, name, each) for name, each in shared))


def _holding(members: Sequence[Member]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for slot, in_slot in groupby(members, attrgetter("slot")):
        config |= filter_chain.encode(slot, tuple((each.name, each.filter) for each in in_slot))
    return config


def _running_only(
    wanted: Container[Filter], inherited: Chain, disabled: Container[Slot] = ()
) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for slot, members in groupby(inherited.members, attrgetter("slot")):
        in_slot = list(members)
        unwanted = [each.name for each in in_slot if each.filter not in wanted]
        skip = filter_chain.enabling if slot in disabled else filter_chain.skipping
        config |= skip(slot, unwanted, out_of=len(in_slot))
    return config


def table_config(table: Chain) -> dict[str, Any]:
    return _holding(table.members) | body_limit.per_route(table.body_limit)


def host_config(host: Usage, table: Chain, full: Full) -> tuple[dict[str, Any], Chain]:
    """The per-filter configuration of a host with these common filters, and what routes inherit."""
    if not (host or table.members):
        return {}, NO_CHAIN
    kept = [each for each in table.members if each.filter in host]
    on_table = {each.filter for each in kept}
    logins = [each for each in table.members if each.slot in _LOGIN_SLOTS]
    if not any(each.filter in host for each in logins):
        logins = []
    readings = [each for each in kept if each.slot is Slot.READINGS]
    kept = [each for each in kept if each.slot is Slot.TABLE]
    start = min((host[each.filter].position for each in kept), default=0)
    own = (each for each in _in_order(host) if host[each].users > 1 and each not in on_table)
    is_slot_free = all(each.slot is not Slot.READINGS for each in table.members)
    before: list[Member] = []
    after: list[Member] = []
    for name, each in numbered(own, "h"):
        if host[each].slot is Slot.READINGS and is_slot_free:
            readings.append(Member(Slot.READINGS, name, each))
        elif host[each].position < start:
            before.append(Member(Slot.HOST_FIRST, name, each))
        else:
            after.append(Member(Slot.HOST, name, each))
    held = without_stubs(Chain((*before, *after, *(readings if is_slot_free else ()))), full)
    config = _running_only(on_table - {each.filter for each in logins}, table)
    config |= _holding(held.members)
    return config, one_copy(Chain((*logins, *before, *kept, *after, *readings)))


def route_config(filters: Sequence[Filter], inherited: Chain, full: Full) -> dict[str, Any]:
    """The per-filter configuration of a route that must run exactly these filters."""
    if not (filters or inherited.members):
        return {}
    first, config, last = _inheriting(tuple(filters), inherited)
    for slot, own in ((Slot.ROUTE_FIRST, first), (Slot.ROUTE, last)):
        if own:
            config = config | filter_chain.encode(slot, tuple((n, full(it)) for n, it in own))
    return config


def skipping_all(inherited: Chain) -> dict[str, Any]:
    """The per-filter configuration of a route that runs no filter."""
    return _running_only((), inherited, disabled=_LOGIN_SLOTS)


@lru_cache(maxsize=128)  # a Gateway's policy gives all its routes the same filters
def _inheriting(
    filters: tuple[Filter, ...], inherited: Chain
) -> tuple[_Numbered, dict[str, Any], _Numbered]:
    """A route's own first filters, the entries that pick its inherited ones, and its own last."""
    own = numbered(filters)
    start, end = _inheritable(filters, inherited)
    return own[:start], _running_only(filters[start:end], inherited, _LOGIN_SLOTS), own[end:]


def _inheritable(filters: Sequence[Filter], inherited: Chain) -> tuple[int, int]:
    """The bounds of the largest stretch of the filters that the chain has in the same order."""
    places = {each.filter: at for at, each in enumerate(inherited.members)}
    best, best_size = (0, 0), 0
    start = size = 0
    for at, each in enumerate(filters):
        if each not in places:
            start, size = at + 1, 0
            continue
        if at > start and places[each] <= places[filters[at - 1]]:
            start, size = at, 0
        size += each.size
        if size > best_size:
            best, best_size = (start, at + 1), size
    return best
