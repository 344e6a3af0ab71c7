"""Which TLS a hop gets. Exactly one source decides, and nothing is merged."""

from collections.abc import Iterator
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.hops import PLAINTEXT_BY_DEFAULT, Plaintext, Refused, Security, Server, Tls
from ferrule.resources.authorino import Authorino, ListenerTls
from ferrule.resources.core import Namespace, Secret, Service
from ferrule.resources.tls_policies import CaRef, OverrideValidation, SubjectAltName
from ferrule.translate.base.inputs import decode_errors, settings_of, table, why_missing
from ferrule.translate.upstreams.tls import pem
from ferrule.translate.upstreams.tls.policies import (
    Subject,
    TlsTarget,
    all_backend_targets,
    consumer_kinds,
    resolve_tls,
    tls_of_policy,
    tls_targets,
)
from ferrule.translate.upstreams.tls.trust import OPENSHIFT_SERVICE_CA

NO_TLS = "BackendTLSRequired"  # the reason for a refusal where nothing is broken


class Consumer(NamedTuple):
    """The object that refers to a server, and the Gateway whose proxy connects to it."""

    owner: Ref
    rule: str | None
    gateway: Ref
    extension_service: str | None = None  # what the server is for, if it is not a backend
    listener_set: Ref | None = None
    is_acme_solver: bool = False  # exempt from `require.backendTLS`; see `translate.base.acme`

    @property
    def is_class_config(self) -> bool:
        """Whether the owner is a class's GatewayConfig, whose hops a Gateway must not alter."""
        return self.owner.kind == "GatewayConfig" and self.owner.namespace != self.gateway.namespace


def _scopes(consumer: Consumer, service: Ref) -> Iterator[Ref]:
    """The scopes of TLS policies by precedence, from the route to the Service's namespace."""
    owner, gateway = consumer.owner, consumer.gateway
    yield owner
    if owner.namespace != service.namespace:
        yield Namespace.named("", owner.namespace)
    if consumer.listener_set:
        yield consumer.listener_set
    if not consumer.is_class_config:
        yield gateway
        if gateway.namespace != service.namespace:
            yield Namespace.named("", gateway.namespace)
    yield Namespace.named("", service.namespace)


def ranked_tls_targets(world: World, consumer: Consumer, server: Server) -> Iterator[TlsTarget]:
    """The policy targets that cover a hop, the winner first."""
    kinds = consumer_kinds.get(world, server.service)
    for scope in _scopes(consumer, server.service):
        found: list[TlsTarget] = []
        if scope.kind in kinds:
            found += tls_targets.get(world, Subject(scope, server.service))
        if scope.kind != "Namespace" and not consumer.extension_service:
            found += all_backend_targets.get(world, scope)
        if not found:
            continue
        yield from sorted(
            (
                target
                for target in found
                if target.port_name in (None, server.port_name)
                and (scope != consumer.owner or target.rule in (None, consumer.rule))
            ),
            key=lambda target: target.rank,
        )


def security_of(
    world: World, consumer: Consumer, server: Server, configured: Security | None = None
) -> Security:
    """The first policy decides, even a broken one: falling through could weaken TLS.

    `configured` is the TLS on the reference. Only the owner's override for a rule or port beats it.
    """
    target = next(ranked_tls_targets(world, consumer, server), None)
    is_narrow = (
        target and target.subject.consumer == consumer.owner and (target.rule or target.port_name)
    )
    if configured and not is_narrow:
        return configured
    if target:
        security = tls_of_policy(world, target.policy).security
    else:
        declared = declared_security(world, server.service) if consumer.extension_service else None
        security = declared or PLAINTEXT_BY_DEFAULT
    if isinstance(security, Tls) and not security.is_verified and consumer.extension_service:
        message = (
            f"{security.decided_by} has `mode: Unverified`, but the {consumer.extension_service} "
            f"{server} must be verified. Trust its CA, or its key with `validation.pinnedKeys`."
        )
        return Refused(security.decided_by, "InvalidBackendTLS", message, Cause.TLS)
    if (
        isinstance(security, Plaintext)
        and consumer.extension_service
        and not _caller_allows_plaintext(target, server)
    ):
        return _needs_tls(consumer, server, security.decided_by)
    return security


def _caller_allows_plaintext(target: TlsTarget | None, server: Server) -> bool:
    """Plaintext to an extension service must be allowed by its caller, not by its own namespace."""
    producer = Namespace.named("", server.service.namespace)
    return target is not None and target.subject.consumer != producer


def _needs_tls(consumer: Consumer, server: Server, plaintext_by: Ref | None) -> Refused:
    finding, remedy = "has no TLS settings", "Add a BackendTLSPolicy for it"
    if plaintext_by and plaintext_by.kind == "Authorino":
        finding, remedy = f"has TLS turned off in {plaintext_by}", "Turn on spec.listener.tls there"
    elif plaintext_by:
        finding = f"is plaintext by {plaintext_by}, but that has no `from` to name the caller"
    return Refused(
        plaintext_by,
        NO_TLS,
        f"The {consumer.extension_service} {server} {finding}. {remedy}, or allow "
        f"plaintext with a `mode: None` override from this {consumer.owner.kind}.",
        Cause.TLS,
    )


def declared_security(world: World, service: Ref) -> Security | None:
    """The TLS that an extension service declares, by an Authorino or OpenShift's annotation."""
    # For most Services this reads only the Service, which the hop already depends on.
    if service.kind == "Service" and (Authorino.behind(service) or _serving_secret(world, service)):
        return _declared_by_service(world, service)
    return None


def _serving_secret(world: World, ref: Ref) -> str:
    service = table(Service).get(world, ref)
    return service.serving_secret if service else ""


@derived
def _declared_by_service(world: World, service: Ref) -> Security | None:
    """The TLS that an Authorino or OpenShift's annotation implies for a Service.

    An Authorino wins: the annotation only requests a certificate, which may go unused.
    """
    if ref := Authorino.behind(service):
        if decode_error := decode_errors.get(world, ref):
            return _broken(ref, decode_error.message)
        if authorino := table(Authorino).get(world, ref):
            return _listener_security(world, ref, authorino.spec.listener.tls, service)
    if _serving_secret(world, service):
        return _verified(world, service, service, well_known_ca=OPENSHIFT_SERVICE_CA)
    return None


def _listener_security(world: World, authorino: Ref, tls: ListenerTls, service: Ref) -> Security:
    if tls.enabled is False:
        return Plaintext(authorino)
    if not (name := tls.cert_secret_ref and tls.cert_secret_ref.name):
        return _broken(authorino, "Its TLS is on, but spec.listener.tls has no `certSecretRef`.")
    ref = Secret.named(authorino.namespace, name)
    secret = table(Secret).get(world, ref)
    if secret and secret.read("ca.crt"):
        return _verified(world, authorino, service, stored=(CaRef(name),))
    if _serving_secret(world, service) == name:
        return _verified(world, authorino, service, well_known_ca=OPENSHIFT_SERVICE_CA)
    if secret is None:
        return _broken(authorino, why_missing(world, ref))
    if certificate := _self_signed(secret.read("tls.crt") or b""):
        return _verified(world, authorino, service, inline=certificate)
    return _broken(
        authorino,
        f"{ref} has no ca.crt, and its tls.crt is not self-signed. "
        f"Add the CA to it, or a BackendTLSPolicy for {service}.",
    )


def _self_signed(chain: bytes) -> str | None:
    try:
        leaf = pem.read_certificates(chain, "tls.crt")[0]
        leaf.verify_directly_issued_by(leaf)
    except (pem.PemError, ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return None
    return leaf.public_bytes(Encoding.PEM).decode()


def _verified(
    world: World,
    source: Ref,
    service: Ref,
    stored: tuple[CaRef, ...] = (),
    inline: str | None = None,
    well_known_ca: str | None = None,
) -> Security:
    # Not the short name: a shared CA also issues that to same-named Services of other namespaces.
    host = f"{service.name}.{service.namespace}.svc"
    full_names = (f"{host}.{domain}" for domain in settings_of(world).cluster_domains)
    names = tuple(SubjectAltName("Hostname", name) for name in (host, *full_names))
    validation = OverrideValidation(host, stored, inline, well_known_ca, names)
    return resolve_tls(world, source, validation, None).security


def _broken(authorino: Ref, cause: str) -> Refused:
    return Refused(authorino, "InvalidBackendTLS", f"{authorino} is broken: {cause}", Cause.TLS)
