"""Splits a host's routes into short lists, among which Envoy picks by the start of the path.

Envoy tries only the list of the longest prefix, even if nothing in it matches. So each list holds
every route that could take a path with its prefix, in the host's order. The few paths whose
start can mislead, such as //a and /a;x/b, get a list of their own.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from envoy.config.route.v3.route_components_pb2 import RouteList, VirtualHost
from envoy.type.matcher.v3.http_inputs_pb2 import HttpRequestHeaderMatchInput

from ferrule.core.prefixes import common_prefix
from ferrule.envoy.filters.skipping import header_test
from ferrule.envoy.resource import extension, packed, serialise
from ferrule.model.patterns import Compare, Pattern
from ferrule.urls.percent_encoding import ANY_BYTES, ESCAPED_SLASH
from ferrule.urls.readings import start_as_sent

SHORT_LIST = 48  # a request takes about a microsecond to try this many routes

_MOST_COUNTED_SEGMENTS = 8  # in one regex, to bound its size
_LONGEST_START = 256  # in characters, to bound the recursion in `lists_by_prefix`
# Appended to a route's start, so that a rule for /a is not copied into the list for /ab. No list's
# prefix ends in one of these.
_ENDS = {Compare.PREFIX: "/", Compare.EXACT: "?"}
_LAST_CHARACTER = "\x7f"
_PATH = extension("path", HttpRequestHeaderMatchInput(header_name=":path"))
_ROUTE_LIST = packed(RouteList())


def start_of(path: Pattern) -> str:
    """The literal start of the path, which decides the route's lists. "" puts it in all."""
    start = start_as_sent(path)
    if start == path.value and start != "/":
        start += _ENDS.get(path.compare, "")
    return start[:_LONGEST_START]


class _Rest(NamedTuple):
    """The routes under a prefix that have not moved to the list of a longer prefix."""

    positions: list[int]
    size: int


def lists_by_prefix(starts: Sequence[str], sizes: Sequence[int]) -> dict[str, list[int]]:
    """By prefix, the positions of the routes in its list. The list for "" takes all other paths.

    A prefix gets a list only if the routes that move there are as large as those that must be
    copied there. So the lists together are at most twice as large as the routes.
    """
    order = sorted(range(len(starts)), key=starts.__getitem__)
    in_order = [*map(starts.__getitem__, order)]
    size_before = [0, *accumulate(map(sizes.__getitem__, order))]
    lists: dict[str, list[int]] = {}

    def between(low: int, high: int) -> _Rest:
        return _Rest(order[low:high], size_before[high] - size_before[low])

    def branches(low: int, high: int, length: int) -> Iterator[tuple[str, int, int]]:
        while low < high:
            prefix = in_order[low][:length]
            end = bisect_left(in_order, prefix + _LAST_CHARACTER, low, high)
            yield prefix, low, end
            low = end

    def split(low: int, high: int, above: _Rest) -> _Rest:
        if high - low <= SHORT_LIST:
            return between(low, high)
        common = common_prefix(in_order[low], in_order[high - 1])
        longer = bisect_right(in_order, common, low, high)
        kept, size = between(low, longer)
        above = _Rest(above.positions + kept, above.size + size)
        below = [
            (prefix, split(start, end, above))
            for prefix, start, end in branches(longer, high, len(common) + 1)
        ]
        left = len(kept) + sum(len(rest.positions) for _, rest in below)
        for prefix, rest in sorted(below, key=lambda each: -len(each[1].positions)):
            if left > SHORT_LIST and rest.size >= above.size and prefix[-1] not in _ENDS.values():
                lists[prefix] = sorted(above.positions + rest.positions)
                left -= len(rest.positions)
            else:
                kept += rest.positions
                size += rest.size
        return _Rest(kept, size)

    lists[""] = sorted(split(0, len(order), _Rest([], 0)).positions)
    return lists


def _route_list_action(route_list: bytes) -> dict[str, Any]:
    return {"action": {"name": "routes", "typed_config": _ROUTE_LIST | {"value": route_list}}}


def _unusual_paths(prefixes: Iterable[str], decodes_slashes: bool) -> str:
    """A regex for the paths that may match a route outside the list that their prefix picks.

    A list has no variants for repeated slashes, so those count anywhere in the path. A ;parameter
    or an escaped slash counts only in the segments that pick the list.
    """
    depth = max(1, *(prefix.count("/") for prefix in prefixes))
    segments = f"(?:/[^/?]*){{1,{depth}}}" if depth <= _MOST_COUNTED_SEGMENTS else "[^?]*"
    misleading = f"(?:;|{ESCAPED_SLASH})" if decodes_slashes else ";"
    return f"(?:[^?]*//|{segments}{misleading}){ANY_BYTES}"


def encode(by_prefix: Mapping[str, bytes], for_unusual: bytes, *, decodes_slashes: bool) -> bytes:
    """A serialised virtual host with only its matcher, made from serialised RouteLists.

    `decodes_slashes` says that some route may read %2F as a slash, as the routes that refuse
    ambiguous paths do.
    """
    unusual_paths = _unusual_paths(by_prefix, decodes_slashes)
    lists = {prefix: _route_list_action(routes) for prefix, routes in by_prefix.items()}
    usual = lists.pop("")
    if lists:
        tree = {"input": _PATH, "prefix_match_map": {"map": lists}}
        usual = {"matcher": {"matcher_tree": tree, "on_no_match": usual}}
    is_unusual = header_test(":path", safe_regex={"google_re2": {}, "regex": unusual_paths})
    unusual = {"predicate": is_unusual, "on_match": _route_list_action(for_unusual)}
    matcher = {"matcher_list": {"matchers": [unusual]}, "on_no_match": usual}
    return serialise(VirtualHost(matcher=matcher))
