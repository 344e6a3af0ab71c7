"""Translates the input together with a plan, and adds to the plan what the routes need.

The trial follows `ferrule run`'s rules, under which every server may be named. The hops that it
finds then say which grants and `externalBackends` a cluster will ask for.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect.closed_reasons import problems_of
from ferrule.inspect.describing import Use, security_of
from ferrule.inspect.hops import uses
from ferrule.migrate.inventory import Inventory, MigrationError
from ferrule.migrate.lookalikes import hosts_of, lookalikes
from ferrule.migrate.plan import Plan, named
from ferrule.model.hops import Hop
from ferrule.model.hostnames import covering, is_local
from ferrule.resources.decode import decode
from ferrule.resources.gateway import Gateway
from ferrule.resources.kinds import Decoded, Invalid
from ferrule.runtime.store import ObjectStore
from ferrule.translate.base.inputs import IMPLICIT_GATEWAY, Settings, configured_by_name
from ferrule.translate.listeners.host_owners import claims, host_owners, may_serve
from ferrule.translate.upstreams.servers import service_at


def try_out(inventory: Inventory, plan: Plan, settings: Settings) -> World:
    roots = plan.chart_values["ingress"].get("rootNamespaces", settings.ingress.root_namespaces)
    ingress = replace(
        settings.ingress,
        classes=tuple(plan.classes),
        gateway=plan.gateway,
        root_namespaces=(*roots,),
    )
    store = ObjectStore(replace(settings, in_cluster=False, ingress=ingress))
    plan.configure("allow.unverifiedBackendTLS", True)  # withdrawn later if no hop needs it
    planned = _decoded(plan)
    groups = lookalikes(inventory, plan)
    waiting = {ingress.ref for group in groups.values() for ingress in group}
    tried = {ref: found for ref, found in inventory.batch.items() if ref not in waiting}
    store.build({**tried, **_gateway(inventory, plan), **planned})
    _share_hosts(store.world, plan)
    added = {ref: found for ref, found in _decoded(plan).items() if planned.get(ref) != found}
    # A problem's message names its object, so a group with problems is translated in full.
    for first in [first for first in groups if _has_new_problems(store.world, plan, first)]:
        added |= {ingress.ref: ingress for ingress in groups.pop(first)}
    store.build(added)

    hops = [use for use in uses(store.world) if use.consumer.gateway == plan.gateway]
    hops += [
        use._replace(consumer=use.consumer._replace(owner=ingress.ref))
        for use in hops
        for ingress in groups.get(use.consumer.owner, ())
    ]
    plan.hosts_of_others |= {
        each.ref: hosts_of(each) for group in groups.values() for each in group
    }
    _allow_unverified_tls(plan, hops)
    _allow_named_servers(store.world, plan, hops)
    return store.world


def _has_new_problems(world: World, plan: Plan, ref: Ref) -> bool:
    return not all(plan.is_as_before(ref, problem) for problem in problems_of(world, ref))


def _decoded(plan: Plan) -> dict[Ref, Decoded]:
    batch: dict[Ref, Decoded] = {}
    for content, _ in plan.manifests():
        decoded = decode(copy.deepcopy(content))
        assert decoded
        if isinstance(decoded, Invalid):
            raise MigrationError(
                f"A setting of {plan.controller} does not fit {decoded.ref}: "
                f"{decoded.problem.message} Correct the setting, and try again."
            )
        batch[decoded.ref] = decoded
    return batch


def _gateway(inventory: Inventory, plan: Plan) -> dict[Ref, Gateway]:
    """A Gateway that exists already is tried as it will be once it names the GatewayConfig."""
    found = inventory.find(Gateway, plan.gateway)
    if found is None:
        if plan.gateway != IMPLICIT_GATEWAY.ref:
            raise MigrationError(f"The input has no {plan.gateway}. Add it, or leave out the flag.")
        return {}
    configured = configured_by_name(found)
    if found.spec.infrastructure.parameters_ref != configured.spec.infrastructure.parameters_ref:
        plan.warnings.append(
            f"Nothing here applies until {plan.gateway} has {plan.config_ref} as its "
            "`infrastructure.parametersRef`. The chart's values see to that for its own Gateway."
        )
    return {plan.gateway: configured}


def _share_hosts(world: World, plan: Plan) -> None:
    """The old controllers merged the Ingresses of all namespaces that name one host."""
    for hostname, (namespace,) in host_owners.items(world):
        guests = [
            claim.owner
            for claim in claims.get(world, hostname)
            if claim.owner.kind == "Ingress" and not may_serve(world, hostname, claim.owner)
        ]
        over = (claim for name in covering(hostname) for claim in claims.get(world, name))
        if guests:
            owning = (
                claim for claim in over if claim.can_own and claim.owner.namespace == namespace
            )
            owner = min(owning, key=lambda claim: (claim.hostname != hostname, claim.rank)).owner
            for guest in guests:
                plan.grant(guest, owner)


def _allow_unverified_tls(plan: Plan, hops: list[Use]) -> None:
    users = [
        consumer.owner
        for consumer, _, hop, _ in hops
        if isinstance(hop, Hop) and hop.security.decided_by == plan.config_ref
        if security_of(hop) == "unverified"
    ]
    if users:
        comment = (
            f"{plan.controller} did not verify the backends of {named(users)}. To verify one, pin "
            "the key that `ferrule hops --probe` prints."
        )
        plan.configure("allow.unverifiedBackendTLS", True, comment)
        return
    del plan.config["allow"]["unverifiedBackendTLS"]
    if not plan.config["allow"]:
        del plan.config["allow"]


def _named_hosts(hops: list[Use]) -> Iterator[tuple[Ref, str]]:
    for consumer, _, hop, _ in hops:
        for at in hop.server.dns_names if isinstance(hop, Hop) else ():
            yield consumer.owner, at.host.lower().removesuffix(".")


def _allow_named_servers(world: World, plan: Plan, hops: list[Use]) -> None:
    outside: dict[str, list[Ref]] = defaultdict(list)
    for owner, host in _named_hosts(hops):
        if service := service_at(world, host):
            plan.grant(owner, service)
        elif owner.namespace != plan.gateway.namespace and not is_local(host):
            outside[host].append(owner)
    if outside:
        users = (f"{host} is named by {named(owners)}." for host, owners in sorted(outside.items()))
        plan.configure("externalBackends", sorted(outside), " ".join(users))
