"""The controller's flags: what it watches, its default certificate and its default backend."""

import re
from datetime import timedelta

from ferrule.migrate.inventory import MigrationError
from ferrule.migrate.nginx.controller import Controller, split
from ferrule.migrate.plan import Plan, manifest
from ferrule.resources.core import ConfigMap, Secret, Service
from ferrule.resources.ingress import Ingress, IngressClass
from ferrule.resources.kinds import Invalid
from ferrule.tls.authority import Authority
from ferrule.translate.base.annotations import nginx
from ferrule.translate.upstreams.tls import pem

# These run the controller itself, and change no request.
_OPERATIONAL = re.compile(
    "v|version|(also)?logtostderr|log-.*|kubeconfig|apiserver-host|certificate-authority"
    "|election-.*|disable-(leader-election|full-test|sync-events)|validating-webhook.*|profil.*"
    "|healthz-.*|health-check-.*|(status|stream|default-server|ssl-passthrough-proxy)-port|sync-.*"
    "|update-status.*|status-update-interval|publish-service|report-.*|.*metrics.*|.*buckets?(-.*)?"
    "|monitor-max-batch-size|.*shutdown-grace-period|dynamic-configuration-retries|deep-inspect"
    "|internal-logger-address|enable-annotation-validation|configmap|https?-port"
)
_CLASS_FLAGS = ("ingress-class", "controller-class", "ingress-class-by-name")
_SELF_SIGNED_LIFETIME = timedelta(days=3650)


def carry_over(controller: Controller, plan: Plan) -> None:
    flags = controller.flags
    _require_usual_prefix(controller)
    _require_config_map(controller)
    _classes(controller, plan)
    _default_certificate(controller, plan)
    _default_backend(controller, plan)
    plan.configure("ingressNginx.sslPassthrough", controller.has_flag("enable-ssl-passthrough"))
    flags.carried("ingressNginx.sslPassthrough", "enable-ssl-passthrough")
    if addresses := split(flags.values.get("publish-status-address", "")):
        plan.chart_values["ingress"]["statusAddresses"] = addresses
        flags.carried("the chart's ingress.statusAddresses", "publish-status-address")
    if controller.workload and (replicas := controller.workload.spec.replicas):
        plan.configure("proxy.replicas", replicas)
    flags.needless("annotations-prefix", *filter(_OPERATIONAL.fullmatch, flags.values))


def _require_usual_prefix(controller: Controller) -> None:
    """Under another prefix, Ferrule would not see an Ingress's guards."""
    prefix = f"{controller.flags.values.get('annotations-prefix', nginx.PREFIX).rstrip('/')}/"
    if prefix != nginx.PREFIX:
        raise MigrationError(
            f"The controller reads annotations under {prefix}, and Ferrule under {nginx.PREFIX}. "
            "First copy them to that prefix, and remove the flag --annotations-prefix."
        )


def _require_config_map(controller: Controller) -> None:
    """Raises if the input lacks the controller's ConfigMap.

    Without it, every host would be reported as the same and lose its global guards.
    """
    ref = controller.named_by_flag(ConfigMap, "configmap")
    found = ref and controller.inventory.batch.get(ref)
    if isinstance(found, Invalid):
        raise MigrationError(f"{ref} cannot be read: {found.problem.message}")
    if ref and not found:
        raise MigrationError(
            f"The input has no {ref}, which may hold guards for every host. Add it, or an empty "
            "one if the cluster has none."
        )


def _classes(controller: Controller, plan: Plan) -> None:
    plan.classes = controller.classes
    controller.flags.carried(
        "the chart's ingress.classes", *_CLASS_FLAGS, "watch-ingress-without-class"
    )
    name = controller.classes[0]
    if "" in controller.classes and not controller.inventory.all(IngressClass):
        content = manifest(IngressClass, "", name, spec={"controller": "k8s.io/ingress-nginx"})
        content["metadata"]["annotations"] = {"ingressclass.kubernetes.io/is-default-class": "true"}
        plan.add(content, "ingress-nginx also served the Ingresses that have no class.")


def _default_certificate(controller: Controller, plan: Plan) -> None:
    """Carries `--default-ssl-certificate` over.

    nginx gives it to clients with no SNI too, and makes one up while it has none.
    """
    stated = controller.named_by_flag(Secret, "default-ssl-certificate")
    secret = controller.inventory.find(Secret, stated)
    fallback = stated if secret and _is_usable(secret) else None
    if fallback is None:
        fallback = Secret.named(plan.gateway.namespace, f"{plan.gateway.name}-self-signed")
        pair = Authority.new("Ferrule", _SELF_SIGNED_LIFETIME).issue(
            "ingress.local", _SELF_SIGNED_LIFETIME
        )
        data = {"tls.crt": pair.certificate, "tls.key": pair.key}
        plan.add(
            manifest(
                Secret, fallback.namespace, fallback.name, type="kubernetes.io/tls", stringData=data
            ),
            "Takes the place of the certificate that ingress-nginx makes up for itself. No client "
            "trusts it, so its key guards nothing.",
        )
    if stated and stated != fallback:
        plan.warnings.append(
            f"The input has no usable {stated}. Until there is one, hosts with no certificate of "
            "their own get an untrusted one, as in ingress-nginx."
        )
    for field, ref in (
        ("defaultCertificateRef", stated or fallback),
        ("fallbackCertificateRef", fallback),
    ):
        plan.configure(field, {"namespace": ref.namespace, "name": ref.name})
        plan.grant(plan.config_ref, ref)
    controller.flags.carried("defaultCertificateRef", "default-ssl-certificate")


def _is_usable(secret: Secret) -> bool:
    try:
        pem.read_identity(secret.read("tls.crt") or b"", secret.read("tls.key") or b"", True)
    except pem.PemError:
        return False
    return True


def _default_backend(controller: Controller, plan: Plan) -> None:
    """An Ingress names only its own namespace's Services, so this one goes beside the Service."""
    flag = "default-backend-service"
    service = controller.inventory.find(Service, controller.named_by_flag(Service, flag))
    if not (service and service.spec.ports):
        controller.flags.dropped("Add its Service to the input, and try again.", flag)
        return
    ref = Ingress.named(service.ref.namespace, "ferrule-default-backend")
    backend = {
        "service": {"name": service.ref.name, "port": {"number": service.spec.ports[0].port}}
    }
    spec = {"ingressClassName": controller.classes[0], "defaultBackend": backend}
    plan.add(manifest(Ingress, ref.namespace, ref.name, spec=spec), f"From --{flag}.")
    controller.flags.carried(str(ref), flag)
    named_port = {"name": service.ref.name, "port": service.spec.ports[0].port}
    plan.configure("ingressNginx.errorBackendRef", {"namespace": ref.namespace} | named_port)
    plan.grant(plan.config_ref, service.ref)
    for ingress in controller.ingresses:
        covered = {
            host
            for host, path, _ in ingress.paths()
            if path.path in ("", "/") and path.path_type != "Exact"
        }
        if not ingress.spec.default_backend and any(
            rule.host not in ("", *covered) for rule in ingress.spec.rules
        ):
            plan.grant(ref, ingress.ref)
