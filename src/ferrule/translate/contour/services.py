"""The services of a route or a TCP proxy, as backends."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.causes import Cause, Role
from ferrule.incremental import World
from ferrule.model.actions import WHOLE, Backend, Mirror
from ferrule.model.edits import UNEDITED, Edits
from ferrule.model.hops import Hop, Plaintext, Protocol, Refused, Security
from ferrule.model.pools import DEFAULT_POOL, Pool
from ferrule.resources.contour.routes import ProxyService
from ferrule.resources.core import Service
from ferrule.resources.references import BackendRef
from ferrule.resources.status import Problem
from ferrule.translate.contour.balancing import slow_start_of
from ferrule.translate.contour.edits import beneath, edits_of
from ferrule.translate.contour.faults import Blame, Notes, closing_for
from ferrule.translate.contour.secrets import upstream_tls
from ferrule.translate.hops import hop_problem, resolve_hop
from ferrule.translate.hosting.services import service_options
from ferrule.translate.servers import find_target
from ferrule.translate.tls.resolver import Consumer

_NOT_FOUND = "BackendNotFound"
_NOTHING_TO_EDIT = (
    "A mirror or a TCP service has no use for `requestHeadersPolicy`, `responseHeadersPolicy` "
    "or `cookieRewritePolicies`."
)
_PROTOCOLS = {"h2": Protocol.HTTP2, "h2c": Protocol.HTTP2, "tls": Protocol.HTTP1}


def refusal_problem(
    refusal: Refused, field: str, role: Role, kind: str = "ServiceError"
) -> Problem:
    reason = "ServiceUnresolvedReference" if refusal.reason == _NOT_FOUND else refusal.reason
    return replace(hop_problem(refusal, field, role), condition=kind, reason=reason)


def weights_of(stated: Sequence[int], field: str) -> Sequence[int]:
    """If none has a weight they share equally. Otherwise one without gets nothing."""
    fits = sum(stated) < 2**32
    Blame("ServiceError", "WeightNotValid", field).unless(fits, "The weights add up to too much.")
    return stated if any(stated) else [1] * len(stated)


class Upstreams(NamedTuple):
    """All that the services of one route or TCP proxy have in common."""

    world: World
    consumer: Consumer
    notes: Notes
    pool: Pool
    edits: Edits = UNEDITED
    stream: Protocol | None = None

    def resolve(
        self, services: Sequence[ProxyService], field: str
    ) -> tuple[tuple[Backend, ...], tuple[Mirror, ...]]:
        """As for Contour, a missing Service's share goes to the others. A refused one's fails."""
        found: list[Backend] = []
        mirrors: list[Mirror] = []
        for number, each in enumerate(services):
            where = f"{field}.services[{number}]"
            edits = edits_of(each, self.consumer.owner.namespace, where)
            if edits is not UNEDITED and (self.stream or each.mirror):
                self.notes.ignore(_NOTHING_TO_EDIT, where)
            hop = self._hop(each, edits.host or self.edits.host, where)
            if isinstance(hop, Refused):
                kind = "TCPProxyError" if self.stream else "ServiceError"
                role: Role = "mirror" if each.mirror else "backend"
                self.notes.problems.append(refusal_problem(hop, where, role, kind))
            if each.mirror and self.stream:
                self.notes.ignore("A TCP proxy has no `mirror`.", where)
            elif each.mirror and isinstance(hop, Hop):
                mirrors.append(Mirror(hop, WHOLE * min(each.weight or 100, 100) // 100))
            elif not each.mirror and (isinstance(hop, Hop) or hop.reason != _NOT_FOUND):
                found.append(Backend(hop, each.weight, beneath(self.edits, edits)))
        weights = weights_of([each.weight for each in found], f"{field}.services")
        weighed = zip(found, weights, strict=True)
        return tuple(replace(each, weight=n) for each, n in weighed if n), tuple(mirrors)

    def _hop(self, stated: ProxyService, host: object, field: str) -> Hop | Refused:
        world, owner = self.world, self.consumer.owner
        service = Service.named(owner.namespace, stated.name)
        self.notes.used.add(service)
        options = service_options(world, service, stated.port)
        if not options.is_usable:
            return Refused(service, "ServiceAnnotationInvalid", " ".join(options.faults), Cause.TLS)
        for fault in options.faults:
            self.notes.ignore(fault, field)
        needs_tls = stated.protocol != "h2c" if stated.protocol else options.needs_tls
        if self.stream is Protocol.TLS and (stated.validation or needs_tls):
            self.notes.ignore("The client's own TLS is passed through, with none added.", field)
        security = self._stated_security(stated, host, field)
        protocol = self.stream or _PROTOCOLS.get(stated.protocol or "", options.protocol)
        backend = BackendRef(name=stated.name, port=stated.port)
        hop = resolve_hop(
            world, self.consumer, backend, protocol, stated=security, needs_tls=needs_tls
        )
        if isinstance(hop, Refused):
            return hop
        slow_start = slow_start_of(stated.slow_start_policy, self.pool.balancing, field)
        pool = replace(self.pool, limits=options.limits, slow_start=slow_start)
        if pool.health_check and stated.health_port:
            target = find_target(world, self.consumer, replace(backend, port=stated.health_port))
            if isinstance(target, Refused):
                return target
            port = (stated.health_port, target.server.port_name)
            pool = replace(pool, health_check=replace(pool.health_check, port=port))
        elif stated.health_port:
            self.notes.ignore("`healthPort` needs a `healthCheckPolicy`.", field)
        return hop if pool == DEFAULT_POOL else replace(hop, pool=pool)

    @closing_for(Cause.TLS)
    def _stated_security(self, stated: ProxyService, host: object, field: str) -> Security | None:
        owner = self.consumer.owner
        if stated.validation is None:
            return Plaintext(owner) if stated.protocol == "h2c" else None
        blame = Blame("ServiceError", "TLSUpstreamValidation", f"{field}.validation")
        blame.unless(stated.protocol != "h2c", "h2c is plaintext, so it has no `validation`.")
        name = host.partition(":")[0] if isinstance(host, str) else None
        return upstream_tls(self.world, owner, stated.validation, blame, self.notes, name)
