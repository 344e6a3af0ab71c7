"""Counts the work of translating an HTTPProxy, before any of it is done."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.common import HeaderCondition, MatchCondition, QueryCondition
from ferrule.resources.contour.http_proxy import CorsPolicy
from ferrule.resources.contour.routes import ProxyRoute, ProxyService
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import quotas_of
from ferrule.translate.base.inputs import ingress_gateway, table
from ferrule.translate.base.quotas import Quotas, past_matches, past_regex_work
from ferrule.translate.base.regex_work import Regex, regex_work
from ferrule.urls.percent_encoding import PATH, QUERY

_CONDITIONS = (MatchCondition, QueryCondition, HeaderCondition)
_PLACES = {MatchCondition: PATH, QueryCondition: QUERY, HeaderCondition: None}
_WITH_REDIRECTS = 3  # to follow redirects, a host needs a copy of each route with more conditions
_DETAILS_PER_ROUTE = 8  # this many take as long to translate as a plain route


def _regexes(spec: Struct) -> Iterator[Regex]:
    """Those in any field, in the order of the fields."""
    pending: list[Struct | tuple[object, ...]] = [spec]
    seen = set()  # every route has the same objects as its defaults
    while pending:
        value = pending.pop()
        if isinstance(value, _CONDITIONS) and value.regex:
            yield value.regex, _PLACES[type(value)]
        elif isinstance(value, CorsPolicy):
            yield from ((origin, None) for origin in value.allow_origin)
        for part in filter(None, reversed(value if isinstance(value, tuple) else astuple(value))):
            if isinstance(part, (Struct, tuple)) and id(part) not in seen:
                seen.add(id(part))
                pending.append(part)


def _details(route: ProxyRoute) -> int:
    """The number of its conditions after the first, and of its header and cookie edits."""
    count = len(route.conditions[1:])
    holders: list[ProxyRoute | ProxyService] = [route, *route.services]
    for holder in holders:
        policies = filter(None, (holder.request_headers_policy, holder.response_headers_policy))
        count += sum(len(policy.set) + len(policy.remove) for policy in policies)
        count += len(holder.cookie_rewrite_policies)
    return count


class Demand(NamedTuple):
    matches: int = 0
    regex_work: int = 0
    quotas: Quotas = Quotas()

    def refusal(self, visits: int = 1) -> Problem | None:
        """The problem if it is past a quota. Each visit counts, since each is translated anew."""
        too_many = past_matches(self.matches * visits, self.quotas)
        return too_many or past_regex_work(self.regex_work * visits, self.quotas)


def count_demand(world: World, ref: Ref) -> Demand:
    proxy, gateway = table(HTTPProxy).get(world, ref), ingress_gateway(world)
    if proxy is None or gateway is None:
        return Demand()
    quotas = quotas_of(world, gateway)
    routes = proxy.spec.routes
    weight = _WITH_REDIRECTS if any(route.internal_redirect_policy for route in routes) else 1
    tcp = proxy.spec.tcpproxy
    halves = len(proxy.spec.includes) + len(tcp.services if tcp else ())
    halves += sum(len(route.services[1:]) for route in routes)
    matches = weight * len(routes) + (halves + 1) // 2
    matches += sum(map(_details, routes)) // _DETAILS_PER_ROUTE
    regexes = _regexes(proxy.spec) if matches <= quotas.object_matches else ()
    return Demand(matches, regex_work(regexes, quotas.regex_work), quotas)
