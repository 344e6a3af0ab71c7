"""The resources that guards need beside their routes."""

from collections.abc import Iterator

from ferrule.compiler.output import serve
from ferrule.envoy import guards
from ferrule.incremental import Entry, World, for_each
from ferrule.model.guards import Guard
from ferrule.ref import Ref
from ferrule.translate.routing import guard_users


@for_each(guard_users)
def _compile_guards(_: World, key: tuple[Ref, tuple[Guard, ...]]) -> Iterator[Entry]:
    gateway, of_one_route = key
    return (serve(gateway, resource) for resource in guards.resources(of_one_route))
