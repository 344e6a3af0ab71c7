"""The identity headers that objects declare, even if their guards are broken."""

import re
from collections.abc import Iterable, Iterator

from msgspec import to_builtins
from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.patterns import Compare, Pattern
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.ingress import Ingress
from ferrule.resources.mentions import Mentions, NamePart, mentions_in
from ferrule.resources.strings import HEADER_NAME
from ferrule.translate.base.guard_validation import removable
from ferrule.translate.base.inputs import find, invalid_mentions, table

HeaderName = str | Pattern  # an exact name, or a pattern that matches names

_COMPARES = {"prefix": Compare.STARTS, "suffix": Compare.ENDS, "contains": Compare.CONTAINS}


def _names(configured: Iterable[tuple[NamePart, str]]) -> Iterator[HeaderName]:
    for part, text in configured:
        if part == "exact":
            yield from removable([text])
        elif re.fullmatch(HEADER_NAME, text):
            yield Pattern(_COMPARES[part], text)


@derived
def policy_headers(world: World, ref: Ref) -> tuple[str, ...]:
    """The identity headers that an AuthPolicy sets for the backend."""
    if mentions := invalid_mentions.get(world, ref):
        return tuple(sorted(removable(text for _, text in mentions.headers)))
    policy = find(world, ref)
    return tuple(removable(policy.spec.identity_headers)) if isinstance(policy, AuthPolicy) else ()


def object_headers(world: World, ref: Ref, is_closed: bool) -> set[HeaderName]:
    """The identity headers that an object declares for all its routes, even those without auth.

    A valid HTTPRoute has none here: its filters belong to single rules, whose guards list them.
    """
    if is_closed and (mentions := invalid_mentions.get(world, ref)):
        return set(_names(mentions.headers))
    found = find(world, ref)
    configured: object = None
    if isinstance(found, Ingress):
        configured = found.annotations
    elif isinstance(found, HTTPProxy) and found.spec.virtualhost:
        configured = to_builtins(found.spec.virtualhost.authorization)
    return set(_names(mentions_in(configured, ref.namespace).headers)) if configured else set()


@derived
def _mentions_of(world: World, ref: Ref) -> Mentions:
    if known := invalid_mentions.get(world, ref):
        return known
    searched: object = find(world, ref)
    if isinstance(searched, HTTPProxy):  # searching every field of many routes would be slow
        services = {each.name for route in searched.spec.routes for each in route.services}
        searched = replace(searched.spec, routes=()), {"services": services}
    return mentions_in(to_builtins(searched), ref.namespace)


def _can_be_included(world: World, ref: Ref) -> bool:
    """Following an include of a root would let a tenant strip another tenant's headers."""
    proxy = table(HTTPProxy).get(world, ref)
    return proxy is not None and proxy.spec.virtualhost is None


def mentions_from(world: World, start: Ref) -> dict[Ref, Mentions]:
    """The headers and backends that an object names, and those of all HTTPProxies below it."""
    reached: dict[Ref, Mentions] = {}
    pending = [start]
    while pending:
        if (ref := pending.pop()) not in reached:
            reached[ref] = _mentions_of(world, ref)
            includes = reached[ref].includes if ref.kind == "HTTPProxy" else ()
            pending += (child for child in includes if _can_be_included(world, child))
    return reached
