"""Exposes the proxies' Service as the old controller's was, which may be only internally."""

from typing import get_args

from ferrule.migrate.inventory import Inventory
from ferrule.migrate.plan import Plan, named, set_field
from ferrule.resources.core import REACH_ANNOTATIONS, Service
from ferrule.resources.old_controllers import Workload
from ferrule.resources.proxy_settings import PrivilegedField


def carry_over_service(inventory: Inventory, plan: Plan, workload: Workload) -> None:
    labels = workload.spec.template.metadata.labels.items()
    services = [
        service
        for service in inventory.all(Service)
        if service.ref.namespace == workload.ref.namespace
        if service.spec.type != "ExternalName"
        if service.spec.selector and service.spec.selector.items() <= labels
        if not service.ref.name.endswith(("-admission", "-metrics"))
    ]
    if not services:
        plan.warnings.append(
            f"The input has no Service for {workload.ref}. In a cluster, the proxies get a "
            "LoadBalancer that is open to all, unless you set `proxy.service`."
        )
        return
    order = ("LoadBalancer", "NodePort", "ClusterIP")
    service, *others = sorted(services, key=lambda each: order.index(each.spec.type))
    spec = service.spec
    annotations = service.metadata.annotations or {}
    fields = {
        "serviceType": spec.type,
        "service.loadBalancerClass": spec.load_balancer_class,
        "service.loadBalancerSourceRanges": [*spec.load_balancer_source_ranges],
        "service.externalTrafficPolicy": spec.external_traffic_policy,
        "service.annotations": {
            key: text for key, text in annotations.items() if REACH_ANNOTATIONS.match(key)
        },
    }
    stated = {field: value for field, value in fields.items() if value}
    settings = plan.read(str(service.ref), {field.rpartition(".")[2]: "" for field in stated})
    settings.carried("`proxy`, in the GatewayConfig or the chart's values", *settings.values)
    for field, value in stated.items():
        # Only a class may set these.
        if field != "serviceType" and field in get_args(PrivilegedField):
            set_field(plan.chart_values, f"gatewayClass.config.proxy.{field}", value)
        else:
            plan.configure(f"proxy.{field}", value)
    if more := [other.ref for other in others if other.spec.type != "ClusterIP"]:
        plan.warnings.append(f"The proxies get one Service, so nothing replaces {named(more)}.")
