"""Keeps the settings of a listener's policies out of the routes and hosts that inherit them.

A route whose guards are stubs gets stubs of their filters too. Only the table, host or route that
holds such a filter looks it up, so only that is encoded again when the policy's settings change.

A filter is replaced only by a stub that leads to an equal filter. One that the rest of its route
has changed stays as it is, and that route is encoded again.
"""

from msgspec.structs import replace

from ferrule.envoy.filters import guards, sharing
from ferrule.envoy.filters.filter_chain import Filter
from ferrule.envoy.filters.guards import Checks
from ferrule.incremental import World, derived
from ferrule.model.guards import GuardSource
from ferrule.translate.policies.stubs import full_guards, guards_from

_Sources = tuple[GuardSource, ...]


@derived
def _filters_from(world: World, sources: _Sources) -> tuple[Filter, ...]:
    """The filters of a route that has only these policies' guards."""
    own = tuple(guard for source in sources for guard in guards_from(world, source))
    usual, thorough = (guards.enforcing(Checks(own, asks_every_reading=it)) for it in (False, True))
    return tuple(dict.fromkeys((*usual, *thorough)))


@derived
def _filters_with_stubs(world: World, checks: Checks) -> list[Filter]:
    running, skipped = (full_guards(world, each) for each in (checks.guards, checks.skipped))
    filters = guards.enforcing(replace(checks, guards=running, skipped=skipped))
    sources = tuple(dict.fromkeys(guard.stub_of[0] for guard in checks.guards if guard.stub_of))
    # Each policy alone comes first, so that a route which overrides one has the usual stubs for the
    # others. Together, they can differ: a JWT guard passes claims on to a limit.
    stubs: dict[Filter, Filter] = {}
    for group in (*((source,) for source in sources), sources):
        for position, each in enumerate(_filters_from(world, group)):
            stubs.setdefault(each, sharing.stub(each, group, position))
    return [stubs.get(each, each) for each in filters]


class WorldStubs(guards.Stubs):
    def __init__(self, world: World) -> None:
        self._world = world

    def enforcing(self, checks: Checks) -> list[Filter]:
        return _filters_with_stubs(self._world, checks)

    def full(self, each: Filter) -> Filter:
        if each.stub_of is None:
            return each
        return _filters_from(self._world, each.stub_of.sources)[each.stub_of.position]
