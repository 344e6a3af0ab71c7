"""The settings of a root HTTPProxy that apply to every route of its host."""

import re
from functools import partial
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.routes import Cors
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.http_proxy import CorsPolicy
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import WARNINGS, Diagnostics, FieldCheck, ProblemError
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.host_claims import HostClaim
from ferrule.translate.base.inputs import decode_errors
from ferrule.translate.base.matches import regex_error
from ferrule.translate.listeners.httpproxy_hosts import claimed_by, our_proxy
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.routes.httpproxy.demands import Demand, count_demand
from ferrule.translate.routes.httpproxy.guards import HostGuards, host_guards
from ferrule.translate.routes.httpproxy.services import Context
from ferrule.translate.upstreams.tls.resolver import Consumer

_EXACT_ORIGIN = re.compile(r"\*|[a-z][-a-z0-9+.]*://(?:[-\w.]+|\[[0-9a-f:]+\])(?::[0-9]+)?", re.I)


class HostSettings(NamedTuple):
    guards: HostGuards
    cors: Cors | None


class RootHost(NamedTuple):
    ingress_ports: IngressPorts
    claim: HostClaim
    settings: HostSettings | Problem  # a problem closes the whole host
    problems: tuple[Problem, ...]
    referenced: frozenset[Ref]


@derived
def demand_of(world: World, ref: Ref) -> Demand:
    return count_demand(world, ref)


@derived
def host_of(world: World, ref: Ref) -> RootHost | None:
    """The root's settings for its host. Editing a route or an include leaves them unchanged."""
    proxy, ingress_ports = our_proxy(world, ref), ingress_ports_of(world)
    claim, problems = claimed_by(world, ref)
    if proxy is None or claim is None or not isinstance(ingress_ports, IngressPorts):
        return None
    diagnostics = Diagnostics()
    errors = (problem for problem in problems if problem.reason not in WARNINGS)
    broken = decode_errors.get(world, ref) or next(errors, None)
    context = Context(world, Consumer(ref, None, ingress_ports.gateway), diagnostics)
    make = partial(_settings, context, proxy)
    settings: HostSettings | Problem = diagnostics.attempt(make) if broken is None else broken
    referenced = frozenset(diagnostics.referenced)
    return RootHost(ingress_ports, claim, settings, tuple(diagnostics.problems), referenced)


def _settings(context: Context, proxy: HTTPProxy) -> HostSettings:
    spec, host = proxy.spec, proxy.spec.virtualhost
    assert host
    if refusal := demand_of(context.world, proxy.ref).refusal():
        raise ProblemError(refusal)
    FieldCheck("SpecError", "NothingDefined", "spec").require(
        spec.routes or spec.includes or spec.tcpproxy, "Add `routes`, `includes` or a `tcpproxy`."
    )
    FieldCheck("TCPProxyError", "TLSMustBeConfigured", "spec.tcpproxy").require(
        host.tls or not spec.tcpproxy, "A `tcpproxy` is chosen by SNI, so its host needs `tls`."
    )
    if host.tls and host.tls.enable_fallback_certificate:
        _report_fallback(context, is_stream=spec.tcpproxy is not None)
    cors = _cors(host.cors_policy) if host.cors_policy else None
    return HostSettings(host_guards(context, host), cors)


def _report_fallback(context: Context, is_stream: bool) -> None:
    """Reports an unusable fallback certificate. Clients that send SNI are still served."""
    world, gateway, diagnostics = context.world, context.consumer.gateway, context.diagnostics
    field = "spec.virtualhost.tls.enableFallbackCertificate"
    if is_stream:
        context.warn_ignored(
            "A `tcpproxy` is chosen by SNI, so it has no fallback certificate.", field
        )
    elif not configs_of(world, gateway).has_fallback:
        message = f"No GatewayConfig of {gateway} has a `fallbackCertificateRef`."
        diagnostics.problems.append(Problem("TLSError", "FallbackNotPresent", message, field))


def _cors(policy: CorsPolicy) -> Cors:
    """An origin that is not a scheme and a host is a regex."""
    check = FieldCheck("CORSError", "PolicyDidNotParse", "spec.virtualhost.corsPolicy")
    exact = tuple(filter(_EXACT_ORIGIN.fullmatch, policy.allow_origin))
    regexes = tuple(origin for origin in policy.allow_origin if origin not in exact)
    for origin in regexes:
        if fault := regex_error(origin):
            message = f"{origin!r} is neither an origin nor a usable regular expression: {fault}."
            raise check.error(message)
    return Cors(
        exact,
        policy.allow_methods,
        policy.allow_headers,
        policy.expose_headers,
        policy.allow_credentials,
        round((check.duration(policy.max_age) or 0) / 1000) if policy.max_age else None,
        regexes,
        policy.allow_private_network,
    )
