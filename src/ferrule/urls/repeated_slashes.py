"""Lets a rule for /api take //api, which a client sends when it joins http://host/ and /api.

Envoy can merge slashes only in the path that it forwards too, and that changes an S3 key. So a
route is followed by a second one, whose regex is tried only on requests that have a //. That
defines the behaviour, and hosts with many routes get it in a cheaper form.
"""

import re
from enum import auto

from msgspec.structs import replace

from ferrule.model.actions import Forward, Redirect, RewritePath
from ferrule.model.base import Choice
from ferrule.model.patches import applying_to
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Route
from ferrule.urls.percent_encoding import ESCAPED_SLASH
from ferrule.urls.regex_rewrite import with_repeated_slashes

HAS_REPEATED_SLASH = (":path", Pattern(Compare.CONTAINS, "//"))
_SPELLS_ITS_SLASHES = re.compile(f"//|{ESCAPED_SLASH}")
# A patch of the match or of a rewrite relies on the match that it was shown.
_NAMES_PATH_FIELD = re.compile(r'["/](match|(prefix|regex|path)_?rewrite\w*)["/]', re.IGNORECASE)


class RepeatedSlashes(Choice):
    """How a list of routes takes paths with repeated slashes."""

    SECOND_ROUTE = auto()
    ONE_REGEX = auto()  # half as many routes, for a list that ordinary requests do not reach
    NEVER = auto()  # such paths do not reach the list


def route_variants(
    route: Route, form: RepeatedSlashes = RepeatedSlashes.SECOND_ROUTE
) -> tuple[Route, ...]:
    """The routes that stand for this one in a list of that form."""
    match, action = route.match, route.action
    if form is RepeatedSlashes.NEVER or takes_any_path(route) or _matches_as_sent(route):
        return (route,)
    match = replace(match, path=replace(match.path, repeats_slashes=True))
    # A regex route runs a regex anyway.
    is_wanted = form is RepeatedSlashes.ONE_REGEX or match.path.compare is Compare.REGEX
    if is_wanted and not _variants_act_differently(route):
        return (replace(route, match=match),)
    if isinstance(action, Forward | Redirect) and isinstance(action.path, RewritePath):
        regex = with_repeated_slashes(action.path.regex)
        action = replace(action, path=replace(action.path, regex=regex))
    match = replace(match, headers=(HAS_REPEATED_SLASH, *match.headers))
    return route, replace(route, match=match, action=action)


def takes_any_path(route: Route) -> bool:
    path = route.match.path
    return path.value == "/" and path.compare in (Compare.PREFIX, Compare.STARTS)


def spells_its_slashes(path: Pattern) -> bool:
    return bool(_SPELLS_ITS_SLASHES.search(path.value))


def matches_by_merged_path(route: Route) -> bool:
    """Whether routing by the path with its slashes merged gives the same result as the variants."""
    return not (
        route.match.path.compare is Compare.REGEX  # /a/[^/]*/b takes /a//b, and not /a/b
        or _matches_as_sent(route)
        or _variants_act_differently(route)
    )


def _matches_as_sent(route: Route) -> bool:
    return (
        route.matches_only_as_sent
        or route.precedence.is_login
        or spells_its_slashes(route.match.path)
        or any(_NAMES_PATH_FIELD.search(p.text) for p in applying_to("Route", route.patches))
    )


def _variants_act_differently(route: Route) -> bool:
    """Whether a variant would treat a path differently from the route itself.

    For example, a rewrite of /a/(.*) keeps a slash of /a//b, which the variant's would drop.
    """
    if route.patches and applying_to("Route", route.patches):
        return True
    action = route.action
    if not (isinstance(action, Forward | Redirect) and action.path):
        return False
    if isinstance(action.path, RewritePath):
        return True
    return action.path.prefix_only and route.match.path.compare is Compare.STARTS
