"""Which objects Contour served, and the settings that its HTTPProxies depend on."""

from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.migrate.contour import names
from ferrule.migrate.contour.controller import Controller
from ferrule.migrate.plan import Plan, named
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.core import Secret, Service
from ferrule.resources.ingress import Ingress
from ferrule.translate.base.annotations import nginx


def carry_over(controller: Controller, plan: Plan) -> None:
    _scope(controller, plan)
    _certificates(controller, plan)
    _external_names(controller, plan)
    _nginx_annotations(controller, plan)
    if controller.get(names.NO_PERMIT_INSECURE, bool, False):
        plan.configure("contour.disablePermitInsecure", True)
        controller.carried("contour.disablePermitInsecure", names.NO_PERMIT_INSECURE)


def _scope(controller: Controller, plan: Plan) -> None:
    plan.classes = controller.classes
    controller.carried("the chart's ingress.classes", names.CLASSES)
    if roots := controller.get(names.ROOT_NAMESPACES, list, []):
        plan.chart_values["ingress"]["rootNamespaces"] = [str(name).strip() for name in roots]
        controller.carried("the chart's ingress.rootNamespaces", names.ROOT_NAMESPACES)
    if watched := {*controller.get(names.WATCH_NAMESPACES, list, [])}:
        plan.chart_values["watchNamespaces"] = sorted(watched | {plan.gateway.namespace})
        controller.carried("the chart's watchNamespaces", names.WATCH_NAMESPACES)
        for each in controller.routing_objects:
            if each.ref.namespace not in watched:
                plan.deny(each.ref, "Contour did not watch its namespace.")
    if address := controller.get(names.STATUS_ADDRESS, str, ""):
        plan.chart_values["ingress"]["statusAddresses"] = address.split(",")
        controller.carried("the chart's ingress.statusAddresses", names.STATUS_ADDRESS)


def _certificates(controller: Controller, plan: Plan) -> None:
    if fallback := controller.reference(names.FALLBACK):
        secret = Secret.named(*fallback)
        plan.configure(
            "fallbackCertificateRef", {"namespace": secret.namespace, "name": secret.name}
        )
        plan.configure("contour.fallbackForUnknownNames", True)
        plan.grant(plan.config_ref, secret)
        controller.carried("fallbackCertificateRef", names.FALLBACK)
    if controller.reference(names.CLIENT_CERTIFICATE):
        advice = "Name it in the Gateway's `tls.backend.clientCertificateRef`."
        controller.dropped(advice, names.CLIENT_CERTIFICATE)
        difference = f"Its backends get no client certificate. {advice} Only verified ones get it."
        for each in controller.routing_objects:
            if _has_tls_backend(controller, each):
                plan.differences[each.ref].append(difference)
    skipping = [
        proxy.ref
        for proxy in controller.proxies
        if (host := proxy.spec.virtualhost) and host.tls and host.tls.client_validation
        if host.tls.client_validation.skip_client_cert_validation
    ]
    if skipping:
        comment = f"`skipClientCertValidation` is set by {named(skipping)}."
        plan.configure("contour.allowUnverifiedClients", True, comment)


def _has_tls_backend(controller: Controller, routing: HTTPProxy | Ingress) -> bool:
    routes = routing.spec.routes if isinstance(routing, HTTPProxy) else ()
    stated = (service for route in routes for service in route.services)
    return any(it.validation or it.protocol in ("tls", "h2") for it in stated) or any(
        key.endswith(("/upstream-protocol.tls", "/upstream-protocol.h2"))
        for service in _backends(controller, routing)
        for key in service.metadata.annotations or ()
    )


def _nginx_annotations(controller: Controller, plan: Plan) -> None:
    """Warns of ingress-nginx's annotations, which charts often write for any controller."""
    for each in controller.routing_objects:
        keys = sorted(
            key for key in each.metadata.annotations or () if key.startswith(nginx.PREFIX)
        )
        if keys and isinstance(each, Ingress):
            plan.differences[each.ref].append(
                f"Contour ignored {', '.join(keys)}. With any of nginx's annotations, Ferrule "
                "reads an Ingress as ingress-nginx would. Remove them to keep today's behaviour."
            )


def _services_of(routing: HTTPProxy | Ingress) -> Iterator[str]:
    if isinstance(routing, Ingress):
        backends = [routing.spec.default_backend, *(path.backend for _, path, _ in routing.paths())]
        return (backend.service.name for backend in backends if backend and backend.service)
    scopes = (*routing.spec.routes, routing.spec.tcpproxy)
    return (service.name for scope in scopes if scope for service in scope.services)


def _backends(controller: Controller, routing: HTTPProxy | Ingress) -> Iterator[Service]:
    refs = sorted({Service.named(routing.ref.namespace, name) for name in _services_of(routing)})
    return filter(None, (controller.inventory.find(Service, ref) for ref in refs))


def _short_external_names(controller: Controller, plan: Plan) -> None:
    """Contour's Envoy found SERVICE.NAMESPACE by its search domains. A tenant may not do that."""
    for each in controller.routing_objects:
        if each.ref.namespace == plan.gateway.namespace:
            continue
        for alias in _backends(controller, each):
            name, _, namespace = (alias.spec.external_name or "").partition(".")
            if controller.inventory.find(Service, Service.named(namespace, name)):
                plan.differences[each.ref].append(
                    f"In a cluster, {alias.ref} names an outside host. Append `.svc` to its "
                    "`externalName`, and migrate again."
                )


def _external_names(controller: Controller, plan: Plan) -> None:
    """Keeps ExternalName Services refused, if Contour refused them.

    The trial would list their hosts in `externalBackends`, even those that Contour refused.
    """
    controller.carried("externalBackends", names.EXTERNAL_NAMES)
    if controller.get(names.EXTERNAL_NAMES, bool, False):
        _short_external_names(controller, plan)
        return
    inventory = controller.inventory
    refused: set[Ref] = {each.ref for each in inventory.all(Service) if each.spec.external_name}
    for each in controller.routing_objects if refused else ():
        if used := refused & {Service.named(each.ref.namespace, it) for it in _services_of(each)}:
            why = f"Without `enableExternalNameService`, Contour did not serve {named(used)}."
            plan.deny(each.ref, why)
