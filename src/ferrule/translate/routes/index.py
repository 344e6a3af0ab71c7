"""Runs each routing object through its API's translation, and indexes what comes out."""

from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import Budget, Entry, Index, World, derived, for_each
from ferrule.model.actions import Closed, hops_of
from ferrule.model.guards import Guard
from ferrule.model.hops import Hop
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import configs_of, quotas_of
from ferrule.translate.base.merge_rules import PolicyAttachment
from ferrule.translate.base.patches import OUTCOME_INDEXES, outcome_entries
from ferrule.translate.base.placement import ListenerId, reports
from ferrule.translate.base.policy_targets import filter_attachments
from ferrule.translate.listeners.index import gateways
from ferrule.translate.policies.trusted_headers import TRUSTED_HEADER_INDEXES, index_trusted_headers
from ferrule.translate.routes.quota_checks import (
    ROUTING_TABLES,
    Checked,
    Measured,
    apply_quotas,
    measure,
    namespace_claims,
)
from ferrule.translate.routes.rule_states import count_rules, rule_counts, rules_by_policy
from ferrule.translate.upstreams.proxy_options import proxy_options_of

# By listener and the route's own hostname, which may be wider than the listener's. Here and in
# `guard_users`, inherited guards are stubs.
routes_at: Index[tuple[ListenerId, str], Route] = Index("routes_at")
streams_at: Index[tuple[ListenerId, str], StreamRoute] = Index("streams_at")
attached_routes: Index[ListenerId, Ref] = Index("attached_routes")
# By gateway and hop: the objects that use the hop.
hop_users: Index[tuple[Ref, Hop], Ref] = Index("hop_users")
# By gateway and the guards of one route.
guard_users: Index[tuple[Ref, tuple[Guard, ...]], Ref] = Index("guard_users")
# By route, GatewayConfig or backend: the gateways that use it.
gateways_of: Index[Ref, Ref] = Index("gateways_of")
# By policy: the rules that name it in an ExtensionRef filter.
filter_users: Index[Ref, PolicyAttachment] = Index("filter_users")
# By HTTPProxy: the quotas that it is past, under any root.
proxy_refusals: Index[Ref, Problem] = Index("proxy_refusals")


@for_each(gateways, writes=[gateways_of, hop_users])
def _index_config_backends(world: World, gateway: Ref) -> Iterator[Entry]:
    options, backends = proxy_options_of(world, gateway)
    for config, _, server, _, hop in backends:
        yield gateways_of.entry(server, gateway)
        if isinstance(hop, Hop) and hop in options.hops:
            yield hop_users.entry((gateway, hop), config)
    for layer in configs_of(world, gateway).layers:
        yield gateways_of.entry(layer.ref, gateway)


@derived
def _measured(world: World, ref: Ref) -> Measured:
    return measure(world, ref)


# By Gateway and namespace. A claim is named by its routing object.
_namespaces: Budget[tuple[Ref, str], Ref] = Budget("namespaces")


@for_each(*ROUTING_TABLES, writes=[_namespaces])
def _claim_room(world: World, ref: Ref) -> Iterator[Entry]:
    for gateway, claim in namespace_claims(world, ref, _measured(world, ref)):
        limit = quotas_of(world, gateway).namespace_size
        yield _namespaces.entry(((gateway, ref.namespace), limit), claim)


def within_quotas(world: World, ref: Ref) -> Checked:
    """The object's translation, with closed routes in place of any that are past a quota."""
    return apply_quotas(world, ref, _measured(world, ref), _namespaces.denied(world, ref))


@for_each(
    *ROUTING_TABLES,
    writes=[
        *OUTCOME_INDEXES,
        *TRUSTED_HEADER_INDEXES,
        attached_routes,
        filter_users,
        gateways_of,
        guard_users,
        hop_users,
        proxy_refusals,
        reports,
        routes_at,
        rule_counts,
        rules_by_policy,
        streams_at,
    ],
)
def _index_routes(world: World, ref: Ref) -> Iterator[Entry]:
    asked, (placements, services, report), refusals = within_quotas(world, ref)
    for listener, hostnames, routes, attached in placements:
        gateway = listener.gateway_port.gateway
        yield gateways_of.entry(ref, gateway)
        if attached:
            yield attached_routes.entry(listener, ref)
        if isinstance(routes, StreamRoute):
            hops = hops_of(routes.backends)
            yield from outcome_entries(gateway, str(ref), routes.patches)
            yield from (streams_at.entry((listener, name), routes) for name in hostnames)
        else:
            hops = []
            for route in routes:
                hops += route.hops()
                if route.patches:
                    yield from outcome_entries(
                        gateway, f"{route.origin} rule {route.rule}", route.patches
                    )
                for named in filter_attachments(world, route) if route.named_policies else ():
                    yield filter_users.entry(named.policy, named)
                if route.guards and not isinstance(route.action, Closed):
                    yield guard_users.entry((gateway, route.guards), ref)
                for name in hostnames:
                    yield routes_at.entry((listener, name), route)
        for hop in set(hops):
            yield hop_users.entry((gateway, hop), ref)
            if hop.patches:
                yield from outcome_entries(gateway, str(hop.server), hop.patches)
    for gateway, service in services:
        yield gateways_of.entry(service, gateway)
    yield from index_trusted_headers(world, ref, asked)
    if ref.kind == "HTTPProxy":
        yield from (proxy_refusals.entry(origin, why) for (_, origin), why in refusals.items())
    yield from count_rules(world, placements)
    if report:
        yield reports.entry(ref, report)
