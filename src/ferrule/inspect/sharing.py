"""Finds the namespace that owns a host, and the others that get some of its requests."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect import Steps, run_to_end
from ferrule.inspect.paging import those
from ferrule.inspect.words import listed
from ferrule.model.hostnames import covering, is_wildcard
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.base.host_claims import claimant_of, claims_its_host, one_label
from ferrule.translate.listeners.host_owners import claimants, host_owner, may_serve


class Ownership(NamedTuple):
    owner: str
    guests: frozenset[str]  # the other namespaces that serve some of its requests
    claimants: frozenset[str]  # all namespaces that claim the host, even if they are refused


def _reachable(hostname: str, routes: Iterable[Route | StreamRoute]) -> Steps[set[Ref]]:
    """The Ingresses and root HTTPProxies with a route that some request can reach."""
    distant = covering(hostname)[1 if is_wildcard(hostname) else 2 :]
    unsatisfiable = {test for wildcard in distant for test in one_label(wildcard)}
    found: set[Ref] = set()
    for route in routes:
        if isinstance(route, StreamRoute):
            return found | {route.origin} if claims_its_host(route) else found
        if claims_its_host(route) and unsatisfiable.isdisjoint(route.match.headers):
            found.add(claimant_of(route))
        if route.match.takes_everything:
            break
        yield
    return found


def ownership_of(
    world: World, hostname: str, routes: Iterable[Route | StreamRoute]
) -> Ownership | None:
    """`routes` are in order. The Gateway's default backend and ACME solver are not guests."""
    return run_to_end(_ownership(world, hostname, routes))


def _ownership(
    world: World, hostname: str, routes: Iterable[Route | StreamRoute]
) -> Steps[Ownership | None]:
    serving = yield from _reachable(hostname, routes)
    owner = host_owner(world, hostname) if serving else None
    if owner is None:
        return None
    guests = yield from those(
        serving, lambda ref: ref.namespace != owner and may_serve(world, hostname, ref)
    )
    namespaces = frozenset(ref.namespace for ref in guests)
    return Ownership(owner, namespaces, frozenset(claimants.get(world, hostname)))


def sharing_words(
    world: World, hostname: str, routes: Iterable[Route | StreamRoute]
) -> Steps[tuple[str, ...]]:
    """A sentence that says who shares the host, or nothing if it is not shared."""
    found = yield from _ownership(world, hostname, routes)
    if found is None or not found.guests:
        return ()
    guests = listed(sorted(found.guests))
    return (f"{hostname} belongs to namespace {found.owner}, and is shared with {guests}",)


def sharing_losses(old: Ownership | None, new: Ownership | None) -> Iterator[str]:
    """How a change gives a host's requests to namespaces that had none of them."""
    if new is None:
        return
    if old and old.owner != new.owner and old.owner in new.claimants:
        yield f"passes from namespace {old.owner}, which still claims it, to {new.owner}"
    if guests := new.guests - ({old.owner, *old.guests} if old else set()):
        yield f"belongs to namespace {new.owner}, and is shared with {listed(sorted(guests))}"
