"""Policies that put guards on routes, whichever API the routes came from."""

from collections.abc import Sequence
from typing import NamedTuple

from ferrule.incremental import World
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.status import Problem
from ferrule.translate.translation import ListenerId


class Guarded(NamedTuple):
    routes: Sequence[Route]
    problems: Sequence[Problem] = ()  # for the status of the routes' owner


def guard_routes(world: World, listener: ListenerId, routes: Sequence[Route]) -> Guarded:
    """The routes of one object on one listener, with the guards that policies put on them."""
    return Guarded(routes)


def stream_refusal(world: World, listener: ListenerId, route: Ref) -> Problem | None:
    """Why a route that forwards whole connections, and so can have no guard, must be closed."""
    return None
