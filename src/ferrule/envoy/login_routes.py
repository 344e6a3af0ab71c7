"""Keeps OIDC's callback and logout routes cheap, since every guarded host has them."""

from collections import defaultdict
from itertools import takewhile

from ferrule.core.copies import one_copy
from ferrule.envoy.filters import oidc
from ferrule.envoy.filters.filter_chain import Slot
from ferrule.envoy.filters.sharing import Usage, Use
from ferrule.model.guards import Oidc
from ferrule.model.precedence import Tier
from ferrule.model.routes import Match, Route


def _leading(routes: tuple[Route, ...]) -> list[Route]:
    return list(takewhile(lambda route: route.precedence.is_login, routes))


def filter_usage(routes: tuple[Route, ...]) -> Usage:
    """The filters that a host's login routes run besides their guards'.

    They count as having no users, so the host does not hold them, but its table may.
    """
    usage: Usage = {}
    for route in _leading(routes):
        logouts = [guard.logout_path for guard in route.guards if isinstance(guard, Oidc)]
        slot = Slot.LOGOUT if route.match.path.value in logouts else Slot.CALLBACK
        for position, each in enumerate(oidc.session_filters(route, [])):
            usage[each] = one_copy(Use(0, position, slot))
    return usage


def without_redundant(routes: tuple[Route, ...]) -> tuple[Route, ...]:
    """The routes without the login routes that change no answer.

    Each object under a policy brings four login routes, and most hosts need two in all.
    """
    logins = _leading(routes)
    reachable: dict[Match, Route] = {}
    for route in logins:
        reachable.setdefault(route.match, route)
    outcomes = defaultdict(set)
    for route in reachable.values():
        outcomes[route.match.path].add((route.guards, route.action))

    def is_needed(route: Route) -> bool:
        """Whether to keep the route. A cookie test matters only where policies share the path."""
        path = route.match.path
        has_cookie = route.precedence.tier is Tier.LOGIN_WITH_COOKIE
        return not (has_cookie and Match(path) in reachable and len(outcomes[path]) == 1)

    return (*filter(is_needed, reachable.values()), *routes[len(logins) :])
