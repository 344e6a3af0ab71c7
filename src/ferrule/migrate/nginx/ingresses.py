"""What the controller allowed each Ingress, and which Ingresses it did not serve."""

import re
from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.migrate.nginx.controller import Controller, split
from ferrule.migrate.plan import Plan, denial_of
from ferrule.model.hostnames import ANY_HOST
from ferrule.resources.core import ConfigMap, Namespace, Secret, Service
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.defaults import go_bool
from ferrule.translate.base.annotations.ineffective import IGNORED_BY_NGINX, ineffective_guards
from ferrule.translate.base.ingress_classes import class_of
from ferrule.translate.status.migration.guards import nginx_guards

# The annotations that may name an object in another namespace.
_REFERENCES = {
    "auth-secret": Secret,
    "auth-tls-secret": Secret,
    "proxy-ssl-secret": Secret,
    "auth-proxy-set-headers": ConfigMap,
    "custom-headers": ConfigMap,
}
_ADDRESS_RULE = re.compile(r"\ballow\s|\bdeny\s+(?!all\b)|\$remote_addr")
_SNIPPETS = {f"{nginx.PREFIX}{place}-snippet" for place in ("configuration", "server", "auth")}


def carry_over(controller: Controller, plan: Plan) -> None:
    flags, config = controller.flags, controller.config
    watched = _watched_namespaces(controller, plan)
    allows_references = controller.is_on(
        "allow-cross-namespace-resources", controller.is_before_1_12
    )
    config.carried("ReferenceGrants", "allow-cross-namespace-resources")
    config.needless(
        "allow-snippet-annotations", "annotations-risk-level", "annotation-value-word-blocklist"
    )
    flags.carried(
        "AuthPolicies for today's Ingresses", "disable-catch-all", "disable-svc-external-name"
    )
    defaults = plan.config["ingressNginx"]["defaults"]
    loses_addresses = "clientAddress" not in plan.config and any(
        guard.trusts_balancer for guard in nginx_guards(config.values)
    )
    for ingress in controller.ingresses:
        if why := next(_why_not_served(controller, ingress, watched), None):
            plan.deny(ingress.ref, f"ingress-nginx did not serve it, as {why}.")
        if loses_addresses and _tests_addresses(defaults | ingress.annotations):
            why = (
                "Its address list would test the balancer's address. Give proxy-real-ip-cidr the "
                "balancer's addresses, and run this again."
            )
            plan.deny(ingress.ref, why)
        if (denial := denial_of(ingress.ref)) in controller.inventory.batch:
            why = f"{denial}, from an earlier run, is no longer needed. Delete it."
            plan.denied.setdefault(ingress.ref, why)
        plan.differences[ingress.ref] += _differences(controller, ingress)
        plan.warnings += (f"{ingress.ref}: {each.message}" for each in ineffective_guards(ingress))
        for ref in _references(ingress, allows_references):
            plan.grant(ingress.ref, ref)
        if go_bool(ingress.annotations.get(nginx.CANARY.key)):
            plan.hosts_of_others[ingress.ref] = [
                rule.host or ANY_HOST for rule in ingress.spec.rules
            ]
    served = {ingress.ref for ingress in controller.ingresses}
    plan.warnings += (
        f"{ingress.ref} is not served: Ferrule goes by its class annotation. Remove that."
        for ingress in controller.inventory.all(Ingress)
        if ingress.spec.ingress_class_name in controller.classes and ingress.ref not in served
    )
    plan.is_as_before = lambda ref, problem: _is_as_before(controller, ref, problem)


def _tests_addresses(annotations: dict[str, str]) -> bool:
    return any(
        key.endswith("-source-range") or (key.endswith("-snippet") and _ADDRESS_RULE.search(text))
        for key, text in annotations.items()
    )


def _watched_namespaces(controller: Controller, plan: Plan) -> set[str] | None:
    """`None` stands for all."""
    flags = controller.flags
    if name := flags.values.get("watch-namespace"):
        watched = {name}
    elif selector := flags.values.get("watch-namespace-selector"):
        terms = [
            re.fullmatch(r"(!?)([-./\w]+)(?:(!?)==?([-.\w]*))?", term) for term in split(selector)
        ]
        watched = {
            found.ref.name
            for found in controller.inventory.all(Namespace)
            if all(term and _selects(term, found.labels) for term in terms)
        }
    else:
        flags.needless("watch-namespace", "watch-namespace-selector")
        return None
    plan.chart_values["watchNamespaces"] = sorted({*watched, plan.gateway.namespace})
    flags.carried("the chart's watchNamespaces", "watch-namespace", "watch-namespace-selector")
    return watched


def _selects(term: re.Match[str], labels: dict[str, str]) -> bool:
    is_absent, key, differs, value = term.groups()
    if value is None:
        return (key in labels) != bool(is_absent)
    return (labels.get(key) == value) != bool(differs)


def _why_not_served(
    controller: Controller, ingress: Ingress, watched: set[str] | None
) -> Iterator[str]:
    if watched is not None and ingress.ref.namespace not in watched:
        yield "it did not watch that namespace"
    if (name := ingress.spec.ingress_class_name) and name not in controller.classes:
        yield f"its ingressClassName is {name}, whatever its annotation says"
    # Only the API server gives an Ingress the default class, and only as it is created.
    is_stored = ingress.metadata.creation_timestamp is not None
    if is_stored and not class_of(ingress.annotations, name) and "" not in controller.classes:
        yield "it has no class"
    if is_stored and _refuses_snippets(controller) and _SNIPPETS & ingress.annotations.keys():
        yield "it has a snippet, and annotations-risk-level is not Critical"
    is_before_1_9 = controller.version is not None and controller.version < (1, 9)
    if is_before_1_9 and ingress.annotations.get(nginx.WHITELIST_SOURCE_RANGE.key) == "":
        yield "its whitelist-source-range is empty"
    if controller.has_flag("disable-catch-all") and ingress.spec.default_backend:
        yield "it has a default backend, and --disable-catch-all is set"
    if controller.has_flag("disable-svc-external-name"):
        backends = (path.backend.service for _, path, _ in ingress.paths())
        for backend in filter(None, backends):
            service = controller.inventory.find(
                Service, Service.named(ingress.ref.namespace, backend.name)
            )
            if service and service.spec.type == "ExternalName":
                yield f"{service.ref} is an ExternalName, and --disable-svc-external-name is set"


def _refuses_snippets(controller: Controller) -> bool:
    if controller.version is None:
        return False
    default = "Critical" if controller.is_before_1_12 else "High"
    return controller.text("annotations-risk-level", default).lower() != "critical"


def _differences(controller: Controller, ingress: Ingress) -> Iterator[str]:
    was_default = controller.version is not None and controller.version < (1, 9)
    has_snippet = not _SNIPPETS.isdisjoint(ingress.annotations)
    if (
        has_snippet
        and controller.config_map
        and not controller.is_on("allow-snippet-annotations", was_default)
    ):
        yield "ingress-nginx did not allow snippets, and Ferrule applies this one."
    exempt = [
        path for path in split(controller.text("no-auth-locations")) if "acme-challenge" not in path
    ]
    for _, path, _ in ingress.paths() if exempt else ():
        if path.path.startswith(tuple(exempt)):
            yield f"{path.path} is in no-auth-locations. Move it to an Ingress that has no auth."


def _references(ingress: Ingress, allows_any: bool) -> Iterator[Ref]:
    """The objects that annotations may name as namespace/name. `custom-headers` always may."""
    for name, kind in _REFERENCES.items():
        text = ingress.annotations.get(nginx.PREFIX + name, "").strip()
        named = re.fullmatch("([-a-z0-9]{1,63})/([-.a-z0-9]{1,253})", text)
        if named and (allows_any or name == "custom-headers"):
            yield kind.named(named[1], named[2])


def _is_as_before(controller: Controller, ref: Ref, problem: Problem) -> bool:
    """Whether nginx treated this problem in the same way.

    nginx too lets the oldest Ingress win, and serves a host that has no usable certificate.
    """
    if problem.reason in ("PathConflict", "TLSConflict", IGNORED_BY_NGINX):
        return True
    ingress = controller.inventory.find(Ingress, ref)
    asks_clients = ingress and nginx.AUTH_TLS_SECRET.key in ingress.annotations
    return problem.reason == "InvalidCertificateRef" and not asks_clients
