"""Builds every hop, with its TLS, protocol and pool settings. Policies later add to the pool."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from ferrule.core.causes import Cause, Role
from ferrule.incremental import World
from ferrule.model.certificates import Identity
from ferrule.model.hops import (
    PLAINTEXT_BY_DEFAULT,
    UNVERIFIED,
    Address,
    Hop,
    Plaintext,
    Protocol,
    Refused,
    Security,
    Tls,
)
from ferrule.model.pools import UNSET_POOL, Pool, merge_pools
from ferrule.resources.references import BackendRef
from ferrule.resources.status import Problem
from ferrule.resources.tls_policies import OverrideValidation, UrlTls
from ferrule.translate.base.diagnostics import ANNOTATIONS_HONOURED, Diagnostics, hop_problem
from ferrule.translate.base.gateway_config import (
    hop_tls_parameters,
    restrictions_of,
    unverified_tls_allowed_by,
)
from ferrule.translate.upstreams.servers import Target, find_host, find_target
from ferrule.translate.upstreams.tls.key_pairs import gateway_identity
from ferrule.translate.upstreams.tls.policies import resolve_tls
from ferrule.translate.upstreams.tls.resolver import (
    NO_TLS,
    Consumer,
    ranked_tls_targets,
    security_of,
)


def resolve_hop(
    world: World,
    consumer: Consumer,
    backend: BackendRef,
    protocol: Protocol | None = None,
    *,
    configured: Security | None = None,
    needs_tls: bool = False,
    identity: Identity | None = None,
    pool: Pool = UNSET_POOL,
    diagnostics: Diagnostics | None = None,
    field: str = "",
    role: Role = "backend",
) -> Hop | Refused:
    """The hop to a Service or an XBackend. What the caller sets overrides the Service's settings.

    `configured` is the TLS that the referring object itself gives. `needs_tls` refuses plaintext,
    and leaves it to a policy to name the CAs. `identity` overrides any other client certificate.
    `diagnostics` records the backend, and under `field` a refusal or the Service's bad annotations.
    """
    target = find_target(world, consumer, backend, udp=protocol is Protocol.UDP)
    hop: Hop | Refused
    if isinstance(target, Refused):
        hop = target
    else:
        target = target._replace(configured=configured) if configured else target
        hop = _build_hop(world, consumer, target, protocol, pool, needs_tls, identity)
    if diagnostics:
        diagnostics.referenced.add(backend.seen_from(consumer.owner.namespace))
        if not isinstance(target, Refused) and target.options.refusal is not hop:
            for message in target.options.errors:
                ignored = Problem(ANNOTATIONS_HONOURED, "InvalidAnnotation", message, field)
                diagnostics.problems.append(ignored)
        if isinstance(hop, Refused):
            diagnostics.problems.append(hop_problem(hop, field, role))
    return hop


def resolve_url(
    world: World,
    consumer: Consumer,
    url: str,
    tls: UrlTls | None = None,
    protocol: Protocol | None = None,
    pool: Pool = UNSET_POOL,
) -> Hop | Refused:
    """The hop to a URL. http:// allows plaintext; https:// trusts `tls`, or the system's CAs."""
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    target = find_host(world, consumer, Address(host, parts.port or (443 if secure else 80)))
    if isinstance(target, Refused):
        return target
    configured: Security = Plaintext(consumer.owner)
    if secure:
        tls = tls or UrlTls()
        validation = tls.validation or OverrideValidation(host, well_known_ca="System")
        resolved = resolve_tls(world, consumer.owner, validation, tls.client_certificate_ref)
        configured = resolved.security
    return _build_hop(world, consumer, target._replace(configured=configured), protocol, pool)


def shared_hop(weighted: Sequence[tuple[Hop, int]]) -> Hop:
    """One hop that balances over the servers of several, with the settings of the first."""
    first = weighted[0][0]
    shares = tuple((hop.server, weight) for hop, weight in weighted) if weighted[1:] else ()
    return Hop(first.server, first.protocol, first.security, first.pool, shares)


def _build_hop(
    world: World,
    consumer: Consumer,
    target: Target,
    protocol: Protocol | None,
    pool: Pool,
    needs_tls: bool = False,
    identity: Identity | None = None,
) -> Hop | Refused:
    options = target.options
    protocol = protocol or options.protocol or target.protocol
    security: Security = PLAINTEXT_BY_DEFAULT
    if protocol not in (Protocol.TLS, Protocol.UDP):  # Envoy adds no TLS to these two
        if options.refusal:
            return options.refusal
        needs_tls |= options.needs_tls and not isinstance(target.configured, Plaintext)
        aliased = target.alias and any(ranked_tls_targets(world, consumer, target.alias))
        subject = target.alias if target.alias and aliased else target.server
        security = security_of(world, consumer, subject, target.configured)
        if needs_tls and security == PLAINTEXT_BY_DEFAULT and not consumer.extension_service:
            allowed_by = unverified_tls_allowed_by(world, consumer.gateway)
            security = Tls(allowed_by, UNVERIFIED, None) if allowed_by else security
    if isinstance(security, Tls) and identity:
        security = replace(security, identity=identity)
    elif isinstance(security, Tls) and security.identity is None and security.is_verified:
        security = _with_gateway_identity(world, consumer, target, security)
    elif isinstance(security, Plaintext) and protocol is not Protocol.TLS:
        security = _plaintext_refusal(world, consumer, target, security, needs_tls) or security
    if isinstance(security, Tls) and not security.is_verified:
        security = _unverified_refusal(world, consumer, target, security) or security
    if isinstance(security, Refused):
        return security
    if isinstance(security, Tls):
        if not security.verification.server_name and (names := target.server.dns_names):
            # A server outside the cluster often picks its certificate, or its site, by SNI.
            named = replace(security.verification, server_name=names[0].host.removesuffix("."))
            security = replace(security, verification=named)
        security = replace(security, parameters=hop_tls_parameters(world, consumer.gateway))
    return Hop(target.server, protocol, security, merge_pools(pool, options.pool))


def _unverified_refusal(
    world: World, consumer: Consumer, target: Target, tls: Tls
) -> Refused | None:
    if not restrictions_of(world, consumer.gateway).require.backend_tls:
        return None
    message = (
        f"{target.server} is unverified by {tls.decided_by}, but {consumer.gateway} requires "
        "verified backend TLS. Trust its CA, or its key with `validation.pinnedKeys`."
    )
    return Refused(tls.decided_by, NO_TLS, message, Cause.TLS)


def _plaintext_refusal(
    world: World, consumer: Consumer, target: Target, plaintext: Plaintext, needs_tls: bool
) -> Refused | None:
    if needs_tls:
        why = "is to be reached over TLS"
    elif target.expects_tls and plaintext.decided_by is None:
        why = f"has appProtocol {target.app_protocol}"
    elif (
        not (consumer.extension_service or consumer.is_acme_solver)
        and restrictions_of(world, consumer.gateway).require.backend_tls
    ):
        why = f"is behind {consumer.gateway}, which requires backend TLS"
    else:
        return None
    message = (
        f"{target.server} {why}, but nothing says whom to trust. Add a BackendTLSPolicy for it, "
        "or a BackendTLSOverride with `validation.pinnedKeys`."
    )
    return Refused(plaintext.decided_by, NO_TLS, message, Cause.TLS)


def _with_gateway_identity(
    world: World, consumer: Consumer, target: Target, tls: Tls
) -> Tls | Refused:
    gateway, service = consumer.gateway, target.server.service
    identity = gateway_identity(world, gateway)
    if identity is None or (service.kind == "XBackend" and tls is target.configured):
        return tls
    # An unusable Gateway certificate must not stop the telemetry that the GatewayClass set up.
    is_optional = consumer.is_class_config
    home = service.namespace or consumer.owner.namespace
    if (
        restrictions_of(world, gateway).in_cluster
        and not target.has_selector
        and home != gateway.namespace
    ):
        if service.kind == "Host" or is_optional:  # a server named by URL rarely needs one
            return tls
        return Refused(
            gateway,
            "RefNotPermitted",
            f"The client certificate of {gateway} goes only to Services in its namespace or with "
            f"a selector. Give {target.server} its own, with a BackendTLSOverride.",
            Cause.TLS,
        )
    if isinstance(identity, Refused):
        if is_optional:
            return tls
        message = f"The client certificate of {gateway} is broken: {identity.message}"
        return Refused(gateway, "InvalidBackendTLS", message, Cause.TLS)
    return replace(tls, identity=identity)
