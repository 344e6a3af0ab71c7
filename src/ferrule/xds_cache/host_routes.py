"""A host's encoded routes, in the form that is cheapest for Envoy. All forms route alike.

| Routes | Form                                                                              |
|--------|-----------------------------------------------------------------------------------|
| Few    | A list, in which each route has a second for repeated slashes                     |
| More   | A list. Repeated slashes go to `merged_paths`, or else as above                   |
| Many   | A match tree. Unusual paths go to `merged_paths`, or else to a list of all routes |
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.envoy import match_tree, merged_paths, routes
from ferrule.envoy.filters.sharing import NO_CHAIN
from ferrule.envoy.host_groups import HostGroup
from ferrule.envoy.resource import merged
from ferrule.envoy.routes import Encoding
from ferrule.incremental import World, derived, evict_when_stale
from ferrule.model.base import Value
from ferrule.model.patches import applying_to
from ferrule.model.ports import Host
from ferrule.model.routes import Route
from ferrule.translate.base.matches import program_size
from ferrule.translate.base.regex_work import regexes_in
from ferrule.urls.repeated_slashes import RepeatedSlashes, matches_by_merged_path
from ferrule.xds_cache.stubs import WorldStubs

RUN_LENGTH = 97  # a host's routes are cached in runs of about this many
_FEW_ROUTES = 4  # with so few, `merged_paths` would save little of Envoy's memory, or none
# What a route, and one instruction of a regex, cost in Envoy's memory. The unit is a byte of
# configuration.
_BYTES_PER_ROUTE = 512
_BYTES_PER_INSTRUCTION = 4


class Run(Value, frozen=True):
    """Consecutive routes of a host."""

    routes: tuple[Route, ...]


@derived
def runs_of(_: World, host: Host) -> list[Run]:
    """Splits a host's routes into runs, which are cached separately.

    The routes' hashes decide where runs start, so adding or removing a route changes only its run.
    """
    in_order = host.routes
    cuts = [at for at, mark in enumerate(map(hash, in_order)) if not mark % RUN_LENGTH]
    return [Run(in_order[start:end]) for start, end in pairwise((0, *cuts, len(in_order)))]


@evict_when_stale
@derived
def _encoded_route(world: World, key: tuple[Route, Encoding]) -> bytes:
    return routes.encode_route(*key, WorldStubs(world))


@evict_when_stale
@derived
def _encoded_together(world: World, key: tuple[tuple[Route, ...], Encoding]) -> bytes:
    """For a few routes of one object, which would each take more memory to cache than to hold."""
    together, encoding = key
    stubs = WorldStubs(world)
    return merged(*[routes.encode_route(route, encoding, stubs) for route in together])


@evict_when_stale
@derived
def _encoded_run(world: World, key: tuple[Run, Encoding]) -> list[bytes]:
    run, encoding = key
    return [_encoded_route(world, (route, encoding)) for route in run.routes]


def _encoded_runs(world: World, runs: Iterable[Run], encoding: Encoding) -> Iterator[bytes]:
    return chain.from_iterable(_encoded_run(world, (run, encoding)) for run in runs)


@derived
def _has_patches(_: World, run: Run) -> bool:
    return any(applying_to("Route", route.patches) for route in run.routes if route.patches)


@evict_when_stale
@derived
def _suits_merged_paths(world: World, key: tuple[Run, Encoding]) -> bool:
    run, encoding = key
    if not all(map(matches_by_merged_path, run.routes)):
        return False
    encoded = merged(*_encoded_run(world, key))
    return merged_paths.can_be_second_choices(encoding.parent.FromString(encoded).routes)


class _Places(NamedTuple):
    """For each route of a run, what `match_tree.lists_by_prefix` needs to place it."""

    starts: list[str]
    sizes: list[int]


@evict_when_stale
@derived
def _places(world: World, key: tuple[Run, Encoding]) -> _Places:
    places = _Places([], [])
    for route, encoded in zip(key[0].routes, _encoded_run(world, key), strict=True):
        instructions = sum(program_size(*regex) for regex in regexes_in(route.match))
        places.starts.append(match_tree.start_of(route.match.path))
        places.sizes.append(_BYTES_PER_ROUTE + len(encoded) + instructions * _BYTES_PER_INSTRUCTION)
    return places


def encoded_routes(world: World, group: HostGroup, encoding: Encoding) -> Iterable[bytes]:
    """The host's routes, as serialised parts of a virtual host."""
    host = group.host
    if len(host.routes) <= _FEW_ROUTES:
        first = routes.encode_first_routes(host, encoding)
        if len({route.origin for route in host.routes}) == 1:
            return first, _encoded_together(world, (host.routes, encoding))
        return first, *(_encoded_route(world, (route, encoding)) for route in host.routes)
    runs = runs_of(world, host)
    # A patch can change a route's match, or give it a filter whose state a copy would not share.
    is_tree = len(host.routes) > match_tree.SHORT_LIST and not any(
        _has_patches(world, run) for run in runs
    )
    plain = replace(encoding, slashes=RepeatedSlashes.NEVER, in_match_tree=is_tree)
    merges = (
        # A patch could add a filter that has Envoy choose a third time, by the path as sent.
        not (group.has_patched_listeners or host.patches)
        and merged_paths.can_precede(encoding.inherited)
        # The merging route runs the inherited filters. If no route then matched, they would have
        # run for a request that should skip them.
        and (encoding.inherited == NO_CHAIN or host.routes[-1].match.takes_everything)
        and all(_suits_merged_paths(world, (run, plain)) for run in runs)
    )
    if is_tree:
        return (_match_tree(world, (host, plain, merges)),)
    if merges:
        first = routes.encode_first_routes(host, plain, merged_paths.FOR_REPEATED_SLASHES)
        return first, *_encoded_runs(world, runs, plain)
    return routes.encode_first_routes(host, encoding), *_encoded_runs(world, runs, encoding)


@evict_when_stale
@derived
def _match_tree(world: World, key: tuple[Host, Encoding, bool]) -> bytes:
    host, plain, merges = key
    runs, first = runs_of(world, host), routes.encode_first_routes(host, plain)
    encoded = [first, *_encoded_runs(world, runs, plain)]
    starts, sizes = [""], [len(first)]
    for run in runs:
        places = _places(world, (run, plain))
        starts += places.starts
        sizes += places.sizes
    by_prefix = {
        prefix: merged(*map(encoded.__getitem__, positions))
        for prefix, positions in match_tree.lists_by_prefix(starts, sizes).items()
    }
    if merges:
        merging = routes.encode_first_routes(host, plain, merged_paths.FOR_ANY_PATH)
        return match_tree.encode(by_prefix, merging, decodes_slashes=False)
    every_route = _encoded_runs(world, runs, replace(plain, slashes=RepeatedSlashes.ONE_REGEX))
    return match_tree.encode(by_prefix, merged(first, *every_route), decodes_slashes=True)
