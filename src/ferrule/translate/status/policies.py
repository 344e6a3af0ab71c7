"""The status of policies and GatewayConfigs, by ancestor, as Gateway API shapes it."""

from collections.abc import Iterable, Iterator, Sequence

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, for_each
from ferrule.model.guards import Guard, Jwt, counted_claims
from ferrule.model.hops import Refused
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.base import Resource
from ferrule.resources.envoy_patch import EnvoyPatch
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.kinds import KINDS
from ferrule.resources.references import ParentRef
from ferrule.resources.status import AncestorStatus, PolicyStatus, Problem, Report, condition
from ferrule.resources.traffic_policy import TrafficPolicy, XBackendTrafficPolicy
from ferrule.translate.assembly.http3 import port_conflicts
from ferrule.translate.base.diagnostics import hop_problem
from ferrule.translate.base.gateway_config import combined_quotas, configs_of
from ferrule.translate.base.http_settings import http_problems
from ferrule.translate.base.inputs import decode_errors, find, settings_of, table, why_missing
from ferrule.translate.base.placement import reports
from ferrule.translate.base.policy_targets import (
    POLICY_TABLES,
    conflicting_policy,
    has_section,
)
from ferrule.translate.base.refused_edits import edit_problems, renamed_in_edit
from ferrule.translate.listeners.certificate_policies import certificate_problems
from ferrule.translate.listeners.index import gateways
from ferrule.translate.policies.resolved import resolve_policy, stale_tls_problems
from ferrule.translate.policies.traffic_settings import resolve_traffic
from ferrule.translate.routes.index import guard_users
from ferrule.translate.routes.usage import gateways_reached, uses_of
from ferrule.translate.upstreams.proxy_options import (
    CERTIFICATE_FIELDS,
    configured_certificate,
    proxy_options_of,
)
from ferrule.translate.upstreams.tls.key_pairs import date_problems

_MAX_ANCESTORS = 16


def missing_target(world: World, target: Ref, section: str | None) -> str | None:
    """The message for a target that does not exist, or that lacks the named section."""
    found = find(world, target)
    if found is None:
        return why_missing(world, target)
    if section and not has_section(found, section):
        if section in renamed_in_edit(world, target).values():
            return None
        noun = "port" if target.kind == "Service" else "section"
        return f"{target} has no {noun} named {section}."
    return None


def target_problems(missing: str | None, winner: Ref | None, field: str) -> list[Problem]:
    """Why a policy has no effect on a target: that is missing, or another policy wins there."""
    if missing:
        return [Problem("Accepted", "TargetNotFound", missing, field)]
    message = f"{winner} has the same target, and wins by age or by name."
    return [Problem("Accepted", "Conflicted", message, field)] if winner else []


def policy_report(
    world: World,
    policy: Resource,
    common: Sequence[Problem],
    targets: Iterable[tuple[Sequence[Ref], Sequence[Problem]]],
) -> Report:
    """A policy's status.

    `targets` has each target's ancestors and problems. Every ancestor also gets `common`.
    """
    all_problems = list(common)
    by_ancestor: dict[Ref, list[Problem]] = {}
    for refs, problems in targets:
        all_problems += problems
        for ref in refs:
            by_ancestor.setdefault(ref, list(common)).extend(problems)
    # If there are more ancestors than the API allows, those with problems are kept.
    listed = sorted(by_ancestor, key=lambda ref: (not by_ancestor[ref], ref))[:_MAX_ANCESTORS]
    ancestors = (
        AncestorStatus(
            _parent_ref(ref),
            settings_of(world).controller_name,
            tuple(condition(type, by_ancestor[ref]) for type in ("Accepted", "ResolvedRefs")),
        )
        for ref in sorted(listed)
    )
    status = PolicyStatus(tuple(ancestors))
    return Report(policy.metadata.generation, status, tuple(dict.fromkeys(all_problems)))


def _parent_ref(ref: Ref) -> ParentRef:
    kind, _, group = ref.kind.partition(".")  # a kind that Ferrule does not read carries its group
    group = KINDS[ref.kind].group if ref.kind in KINDS else group
    return ParentRef(group=group, kind=kind, namespace=ref.namespace, name=ref.name)


_NO_CLAIMS = Problem(
    "ResolvedRefs",
    "ClaimNotVerified",
    "No route under it verifies a token, so all requests share one count for `jwtClaim`. "
    "Add an AuthPolicy with `jwt`, or with `oidc` that reads claims.",
    "spec.limits",
)

# For a policy that counts by a claim: whether each route under it verifies a token first.
_finds_claims: Index[Ref, bool] = Index("finds_claims")


@for_each(guard_users, writes=[_finds_claims])
def _note_claims(_: World, key: tuple[Ref, tuple[Guard, ...]]) -> Iterator[Entry]:
    for position, guard in enumerate(key[1]):
        if guard.decided_by and counted_claims([guard]):
            is_verified = any(isinstance(earlier, Jwt) for earlier in key[1][:position])
            yield _finds_claims.entry(guard.decided_by, is_verified)


@for_each(*(each for each in POLICY_TABLES if each is not table(EnvoyPatch)), writes=[reports])
def _report_policy(world: World, ref: Ref) -> Iterator[Entry]:
    if policy := find(world, ref):
        common, targets = _spec_problems(world, policy), _targets(world, policy)
        yield reports.entry(ref, policy_report(world, policy, common, targets))


def _spec_problems(world: World, policy: Resource) -> list[Problem]:
    decode_error = decode_errors.get(world, policy.ref)
    if isinstance(policy, TrafficPolicy | XBackendTrafficPolicy):
        problems = resolve_traffic(world, policy.ref).problems
        return [*dict.fromkeys(filter(None, (decode_error, *problems)))]
    if decode_error:
        return [decode_error]
    if isinstance(policy, AuthPolicy):
        return [*certificate_problems(world, policy.ref), *stale_tls_problems(world, policy)]
    return [_NO_CLAIMS] if [*_finds_claims.get(world, policy.ref)] == [False] else []


def _targets(world: World, policy: Resource) -> Iterator[tuple[list[Ref], list[Problem]]]:
    if not (uses := uses_of(world, policy)):
        message = "It has no `targetRefs`, and no served route names it in an ExtensionRef filter."
        yield [policy.ref], target_problems(message, None, "spec")
    for index, attachment in enumerate(uses):
        problems = []
        if not attachment.by_filter:
            missing = missing_target(world, attachment.target, attachment.section)
            winner = conflicting_policy(world, type(policy), attachment)
            problems = target_problems(missing, winner, f"spec.targetRefs[{index}]")
        gateways = gateways_reached(world, attachment.target)
        for gateway in gateways:
            yield [gateway], [*problems, *resolve_policy(world, (attachment, gateway)).problems]
        if not gateways:  # the target stands in as the ancestor
            yield [attachment.target], problems


# By GatewayConfig: each Gateway that it applies to, with its problems there.
_config_problems: Index[Ref, tuple[Ref, tuple[Problem, ...]]] = Index("config_problems")


def _problems(world: World, gateway: Ref) -> Iterator[tuple[Ref | None, Problem]]:
    """Yields each problem with the GatewayConfig that has it."""
    for config, field, _, role, hop in proxy_options_of(world, gateway).backends:
        if isinstance(hop, Refused):
            yield config, hop_problem(hop, field, role)
    configs = configs_of(world, gateway)
    for name, setting in CERTIFICATE_FIELDS.items():
        found, field = configured_certificate(world, (gateway, name)), f"spec.{name}"
        if isinstance(found, Refused):
            yield found.decided_by, Problem("ResolvedRefs", found.reason, found.message, field)
        elif found and (source := configs.configuring(setting)):
            for problem in date_problems(world, found[0], field, for_server=True):
                yield source[0], problem
    yield from http_problems(configs)
    yield from port_conflicts(world, gateway)
    if configs.of_gateway:
        overruled = (*configs.overruled, *combined_quotas(world, gateway)[1])
        yield from ((configs.of_gateway.ref, problem) for problem in overruled)


@for_each(gateways, writes=[_config_problems])
def _index_problems(world: World, gateway: Ref) -> Iterator[Entry]:
    found = list(_problems(world, gateway))
    for layer in configs_of(world, gateway).layers:
        problems = tuple(problem for config, problem in found if config == layer.ref)
        yield _config_problems.entry(layer.ref, (gateway, problems))


@for_each(table(GatewayConfig), writes=[reports])
def _report_config(world: World, ref: Ref) -> Iterator[Entry]:
    by_gateway = dict(_config_problems.get(world, ref))
    if decode_error := decode_errors.get(world, ref):
        by_gateway = {ref: (decode_error,)}  # it applies to no Gateway, so it is its own ancestor
    if (refused := edit_problems(world, ref)) and not by_gateway:
        by_gateway = {ref: ()}
    targets = (([gateway], by_gateway[gateway]) for gateway in sorted(by_gateway))
    config = table(GatewayConfig).require(world, ref)
    yield reports.entry(ref, policy_report(world, config, refused, targets))
