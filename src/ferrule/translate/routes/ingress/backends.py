"""From an Ingress's backend to a hop."""

import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Mirror
from ferrule.model.certificates import Identity
from ferrule.model.hops import Hop, Protocol, Refused, Tls, Verification
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.pools import Pool
from ferrule.resources.core import Secret, Service
from ferrule.resources.ingress import IngressBackend
from ferrule.resources.references import BackendRef, SecretRef
from ferrule.resources.status import Problem
from ferrule.translate.base import grants
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.parsers import fixed_url
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.diagnostics import Diagnostics, hop_problem, usable
from ferrule.translate.base.inputs import table, why_missing
from ferrule.translate.upstreams.hops import resolve_hop, resolve_url
from ferrule.translate.upstreams.servers import find_target
from ferrule.translate.upstreams.tls.key_pairs import date_problems, find_identity
from ferrule.translate.upstreams.tls.resolver import Consumer, ranked_tls_targets
from ferrule.translate.upstreams.tls.trust import stored_roots


@dataclass
class Backends:
    """Resolves the backends of one Ingress."""

    _world: World
    _consumer: Consumer
    _annotations: Annotations
    _pool: Pool
    _diagnostics: Diagnostics

    @cached_property
    def _secret(self) -> Ref | None:
        secret = self._annotations.get(nginx.PROXY_SSL_SECRET)
        return secret.seen_from(self._consumer.owner.namespace) if secret else None

    def __post_init__(self) -> None:
        self._faultless: dict[tuple[IngressBackend, bool, Ref | None], Hop | Refused] = {}

    def hop(
        self,
        backend: IngressBackend,
        field: str,
        passthrough: bool = False,
        canary: Ref | None = None,
    ) -> Hop | Refused:
        """Paths with one backend share its hop, unless it has a problem to report under each."""
        key, problems = (backend, passthrough, canary), self._diagnostics.problems
        known = len(problems)
        hop = self._faultless.get(key) or self._resolved(backend, field, passthrough, canary)
        if len(problems) == known:
            self._faultless[key] = hop
        return hop

    def _resolved(
        self, backend: IngressBackend, field: str, passthrough: bool, canary: Ref | None
    ) -> Hop | Refused:
        world, consumer, diagnostics = self._world, self._consumer, self._diagnostics
        if backend.service is None:
            refusal = Refused(None, "InvalidKind", "A backend must be a Service.", Cause.SERVER)
            return self._reported(refusal, field)
        service = Service.named(consumer.owner.namespace, backend.service.name)
        diagnostics.referenced |= {service, canary} if canary else {service}
        port = backend.service.port.number or _named_port(world, service, backend.service.port.name)
        if isinstance(port, Refused):
            return self._reported(port, field)
        ref = BackendRef(name=service.name, port=port)
        if passthrough:
            hop = resolve_hop(world, consumer, ref, Protocol.TLS)
            return self._reported(hop, field) if isinstance(hop, Refused) else hop

        if canary and _has_override(world, as_canary := consumer._replace(owner=canary), ref):
            consumer = as_canary
        if isinstance(identity := self._identity, Refused):
            return self._reported(identity, field)
        protocol, needs_tls = self._annotations.get(nginx.BACKEND_PROTOCOL) or (None, False)
        tls = self._verified_tls(service, identity)
        hop = resolve_hop(
            world,
            consumer,
            ref,
            protocol,
            configured=tls,
            needs_tls=needs_tls,
            identity=None if tls else identity,
            pool=self._pool,
            diagnostics=diagnostics,
            field=field,
        )
        if isinstance(hop, Hop) and isinstance(hop.security, Tls) and not hop.security.is_verified:
            return self._unverified(hop, hop.security, field)
        return hop

    def _unverified(self, hop: Hop, tls: Tls, field: str) -> Hop | Refused:
        """Gives an unverified hop the Ingress's SNI, or refuses it if asked to verify."""
        if self._annotations.get(nginx.PROXY_SSL_VERIFY):
            message = f"proxy-ssl-verify is on, but no proxy-ssl-secret has a CA for {hop.server}."
            refusal = Refused(self._consumer.owner, "InvalidBackendTLS", message, Cause.TLS)
            return self._reported(refusal, field)
        name = self._annotations.get(nginx.PROXY_SSL_NAME) or tls.verification.server_name
        named = replace(tls.verification, server_name=name)
        return replace(hop, security=replace(tls, verification=named))

    def _reported(self, refusal: Refused, field: str) -> Refused:
        self._diagnostics.problems.append(hop_problem(refusal, field, "backend"))
        return refusal

    @cached_property
    def _identity(self) -> Identity | Refused | None:
        """The client certificate in `proxy-ssl-secret`. That Secret may also hold only a CA."""
        world, owner, ref = self._world, self._consumer.owner, self._secret
        if ref is None:
            return None
        if message := grants.missing_grant(world, owner, ref):
            return Refused(owner, "RefNotPermitted", message, Cause.TLS)
        secret = table(Secret).get(world, ref)
        if secret and {"tls.crt", "tls.key"}.isdisjoint(secret.keys()):
            return None
        field = nginx.PROXY_SSL_SECRET.field
        self._diagnostics.problems += date_problems(world, ref, field, for_server=False)
        secret_ref = SecretRef(name=ref.name, namespace=ref.namespace)
        return find_identity(world, owner, secret_ref, for_server=False)

    def _verified_tls(self, service: Ref, identity: Identity | None) -> Tls | Refused | None:
        """The TLS from the annotations, or `None` unless they name a CA and ask to verify."""
        if not (self._secret and self._annotations.get(nginx.PROXY_SSL_VERIFY)):
            return None
        owner = self._consumer.owner
        roots, problems = stored_roots(self._world, self._secret, nginx.PROXY_SSL_SECRET.field)
        if roots is None:
            message = " ".join(problem.message for problem in problems)
            return Refused(owner, "InvalidBackendTLS", message, Cause.TLS)
        self._diagnostics.problems += problems
        in_cluster = f"{service.name}.{service.namespace}.svc"
        name = self._annotations.get(nginx.PROXY_SSL_NAME) or in_cluster
        return Tls(owner, Verification(name, roots, (name,)), identity)


def mirror_of(
    world: World, consumer: Consumer, annotations: Annotations, problems: list[Problem]
) -> Mirror | None:
    def to_origin(target: str) -> Mirror:
        origin = re.fullmatch(r"(https?://[^/$]+)/?\$request_uri", target)
        if origin is None:
            raise ValueError("expected a URL like https://host$request_uri")
        url = fixed_url(origin[1], ANY_HOST)
        host = annotations.get(nginx.MIRROR_HOST) or urlsplit(url).hostname
        return Mirror(usable(resolve_url(world, consumer, url), "mirror"), host=host)

    return annotations.resolve(nginx.MIRROR_TARGET, to_origin, problems)


def _has_override(world: World, consumer: Consumer, backend: BackendRef) -> bool:
    """Whether a BackendTLSOverride for this backend has the consumer in its `from`."""
    target = find_target(world, consumer, backend)
    return not isinstance(target, Refused) and any(
        policy.subject.consumer == consumer.owner
        for policy in ranked_tls_targets(world, consumer, target.server)
    )


def _named_port(world: World, ref: Ref, name: str) -> int | Refused:
    service = table(Service).get(world, ref)
    for port in service.spec.ports if service else ():
        if port.name == name:
            return port.port
    message = f"{ref} has no port named {name}." if service else why_missing(world, ref)
    return Refused(None, "BackendNotFound", message, Cause.SERVER)
