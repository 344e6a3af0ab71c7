"""Plans a migration from ingress-nginx. Its flags and defaults are those of release 1.15."""

from collections.abc import Sequence

from ferrule.core.ref import Ref
from ferrule.migrate.exposure import carry_over_service
from ferrule.migrate.inventory import Inventory
from ferrule.migrate.nginx import annotations, flags, headers, ingresses, listeners, streams
from ferrule.migrate.nginx.controller import find_controller
from ferrule.migrate.plan import Plan
from ferrule.translate.status.migration.guards import nginx_guards


def plan_for_nginx(inventory: Inventory, gateway: Ref, classes: Sequence[str]) -> Plan:
    """Plans a migration from ingress-nginx. `classes` chooses among several controllers."""
    plan = Plan("ingress-nginx", gateway)
    controller = find_controller(inventory, plan, classes)
    for part in (flags, annotations, listeners, headers, streams, ingresses):
        part.carry_over(controller, plan)
    if controller.workload:
        carry_over_service(inventory, plan, controller.workload)

    config = controller.config
    if controller.config_map:
        kept = {outcome.key for outcome in config.outcomes() if outcome.fate != "not carried over"}
        guards = [guard.key for guard in nginx_guards(config.values) if guard.key in kept]
        plan.mark_migrated(controller.config_map, guards)
    return plan
