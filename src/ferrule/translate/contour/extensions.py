"""An ExtensionService, as the hop to an auth server."""

from typing import NamedTuple

from msgspec.structs import astuple, replace

from ferrule.incremental import World, derived
from ferrule.model.hops import Hop, Plaintext, Protocol, Refused, Security
from ferrule.model.pools import Limits, Pool
from ferrule.ref import Ref
from ferrule.resources.contour import ExtensionService
from ferrule.resources.core import Service
from ferrule.resources.references import BackendRef
from ferrule.resources.status import Problem
from ferrule.translate.contour.balancing import balancing_of
from ferrule.translate.contour.faults import Blame, InvalidError, Notes
from ferrule.translate.contour.secrets import upstream_tls
from ferrule.translate.contour.services import refusal_problem, weights_of
from ferrule.translate.hops import resolve_hop
from ferrule.translate.hosting.front import Front, front_of
from ferrule.translate.inputs import table
from ferrule.translate.tls.resolver import NO_TLS, Consumer


class Extension(NamedTuple):
    hop: Hop | None  # `None` if it is broken
    timeout: int | None = None
    problems: tuple[Problem, ...] = ()
    used: frozenset[Ref] = frozenset()


@derived
def extension_of(world: World, ref: Ref) -> Extension | None:
    stated, front = table(ExtensionService).get(world, ref), front_of(world)
    if stated is None or not isinstance(front, Front):
        return None
    notes = Notes()
    consumer = Consumer(ref, None, front.gateway, "auth server")
    made = notes.attempt(lambda: _extension(world, consumer, stated, notes))
    found = Extension(None) if isinstance(made, Problem) else made
    return found._replace(problems=tuple(notes.problems), used=frozenset({ref, *notes.used}))


def _extension(
    world: World, consumer: Consumer, stated: ExtensionService, notes: Notes
) -> Extension:
    spec, timeouts = stated.spec, stated.spec.timeout_policy
    blame = Blame("SpecError", "TimeoutPolicyNotValid", "spec.timeoutPolicy")
    if timeouts.idle:
        notes.ignore("An auth server has no idle timeout.", "spec.timeoutPolicy.idle")
    pool = Pool(
        balancing_of(spec.load_balancer_policy, "spec", notes, sees_requests=False)[0],
        idle_timeout=blame.duration(timeouts.idle_connection),
        limits=Limits(*astuple(spec.circuit_breaker_policy)),
    )
    hops = _hops(world, consumer, stated, notes)
    weights = weights_of([each.weight for each in spec.services], "spec.services")
    weighed = [(hop, weight) for hop, weight in zip(hops, weights, strict=True) if weight]
    first = weighed[0][0]
    reached = {(hop.security, hop.server.dns_names) for hop, _ in weighed}
    Blame("ServiceError", "UnsupportedServiceType", "spec.services").unless(
        len(weighed) == 1 or reached == {(first.security, ())},
        "Several services share one pool, so they need the same TLS, and none a DNS name.",
    )
    shares = tuple((hop.server, weight) for hop, weight in weighed) if weighed[1:] else ()
    return Extension(replace(first, pool=pool, shares=shares), blame.duration(timeouts.response))


def _hops(world: World, consumer: Consumer, stated: ExtensionService, notes: Notes) -> list[Hop]:
    ref, spec = stated.ref, stated.spec
    notes.used |= {Service.named(ref.namespace, each.name) for each in spec.services}
    security: Security | None = Plaintext(ref) if spec.protocol == "h2c" else None
    if spec.validation:
        Blame("SpecError", "InconsistentProtocol", "spec.protocol").unless(
            spec.protocol != "h2c", "h2c is plaintext, so it has no `validation`."
        )
        blame = Blame("SpecError", "TLSUpstreamValidation", "spec.validation")
        security = upstream_tls(world, ref, spec.validation, blame, notes)
    protocol = Protocol.HTTP1 if spec.protocol == "http/1.1" else Protocol.HTTP2
    hops = []
    for number, each in enumerate(spec.services):
        backend = BackendRef(name=each.name, port=each.port)
        hop = resolve_hop(world, consumer, backend, protocol, stated=security)
        if isinstance(hop, Refused):
            problem = refusal_problem(hop, f"spec.services[{number}]", "extension")
            message = problem.message
            if hop.reason == NO_TLS:
                message += " Or give it `validation`, or `protocol: h2c`."
            error = InvalidError(problem.condition, problem.reason, message, problem.field)
            raise error.amended(refused_hop=problem.refused_hop)
        hops.append(hop)
    return hops
