"""Policies that put guards on routes, whichever API the routes came from."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.actions import Closed
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.status import Problem
from ferrule.translate.policies.targets import aims_at, namespaces_with_policies
from ferrule.translate.translation import ListenerId


class Guarded(NamedTuple):
    routes: Sequence[Route]
    problems: Sequence[Problem] = ()  # for the status of the routes' owner


def guard_routes(world: World, listener: ListenerId, routes: Sequence[Route]) -> Guarded:
    """The routes of one object on one listener, with the guards that policies put on them."""
    parents = (listener.entrance.gateway, listener.parent, *(each.origin for each in routes))
    if any(
        namespaces_with_policies.get(world, each.namespace) and aims_at.get(world, each)
        for each in parents
    ):
        problem = Problem("ResolvedRefs", "UnsupportedValue", "Policies are not enforced yet.")
        return Guarded([replace(each, action=Closed(problem.reason)) for each in routes], [problem])
    return Guarded(routes)


def stream_refusal(world: World, listener: ListenerId, route: Ref) -> Problem | None:
    """Why a route that forwards whole connections, and so can have no guard, must be closed."""
    return None
