"""The status of HTTPProxies and ExtensionServices, as Contour writes it."""

from collections.abc import Iterator

from msgspec.structs import astuple

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, for_each
from ferrule.resources.contour import ExtensionService, HTTPProxy
from ferrule.resources.status import (
    Condition,
    DetailedCondition,
    ExtensionStatus,
    Problem,
    ProxyStatus,
    Report,
)
from ferrule.translate.base.diagnostics import IGNORED, WARNINGS
from ferrule.translate.base.ingress_classes import is_served
from ferrule.translate.base.inputs import decode_errors, nack_problems, settings_of, table
from ferrule.translate.base.placement import reports
from ferrule.translate.listeners.httpproxy_hosts import claimed_by, our_proxy
from ferrule.translate.listeners.ingress_ports import ingress_ports_of
from ferrule.translate.listeners.load_balancer import load_balancer
from ferrule.translate.routes.httpproxy.extensions import extension_of
from ferrule.translate.routes.httpproxy.trees import tree_of
from ferrule.translate.routes.index import gateways_of, proxy_refusals

_MAX_DETAILS = 64
_MAX_MESSAGE = 2048
_ORPHANED = Problem(
    "Orphaned", "Orphaned", "this HTTPProxy is not part of a delegation chain from a root HTTPProxy"
)

# By HTTPProxy: its problems under each root that includes it.
_problems_by_root: Index[Ref, tuple[Problem, ...]] = Index("problems_by_root")


@for_each(table(HTTPProxy), writes=[_problems_by_root])
def _index_problems(world: World, root: Ref) -> Iterator[Entry]:
    if tree := tree_of(world, root):
        yield from (
            _problems_by_root.entry(ref, problems) for ref, problems in tree.problems.items()
        )


def _detail(problem: Problem) -> Condition:
    """A problem whose condition type Contour does not have, such as Accepted, is a SpecError."""
    has_contour_type = problem.condition.endswith("Error") or problem is _ORPHANED
    needs_field = problem.field and not problem.message.startswith(problem.field)
    message = f"{problem.field}: {problem.message}" if needs_field else problem.message
    kind = problem.condition if has_contour_type else "SpecError"
    return Condition(kind, "True", problem.reason, message[:_MAX_MESSAGE])


def _validity(ref: Ref, problems: list[Problem]) -> tuple[DetailedCondition, tuple[Problem, ...]]:
    """The Valid condition, and the problems that the user must fix."""
    to_fix = tuple(problem for problem in problems if problem.reason != IGNORED)
    details = [*map(_detail, problems)]
    errors = tuple(detail for detail in details if detail.reason not in WARNINGS)[:_MAX_DETAILS]
    warnings = tuple(detail for detail in details if detail.reason in WARNINGS)[:_MAX_DETAILS]
    if errors:
        message = "At least one error present, see Errors for details"
        invalid = DetailedCondition("Valid", "False", "ErrorPresent", message, errors, warnings)
        return invalid, to_fix
    return DetailedCondition("Valid", "True", "Valid", f"Valid {ref.kind}", (), warnings), to_fix


def _problems_of(world: World, proxy: HTTPProxy) -> list[Problem]:
    ref, ingress_ports = proxy.ref, ingress_ports_of(world)
    if decode_error := decode_errors.get(world, ref):
        return [decode_error]
    if isinstance(ingress_ports, Problem):
        return [ingress_ports]
    if found := _problems_by_root.get(world, ref):
        merged = {problem for problems in found for problem in problems}
        merged.update(proxy_refusals.get(world, ref))
        return sorted(merged, key=astuple) + nack_problems(world, ref)
    return list(claimed_by(world, ref).problems) if proxy.spec.virtualhost else [_ORPHANED]


@for_each(table(HTTPProxy), writes=[reports])
def _report_proxy(world: World, ref: Ref) -> Iterator[Entry]:
    proxy = our_proxy(world, ref)
    if proxy is None:
        return
    valid, errors = _validity(ref, _problems_of(world, proxy))
    current, description = "valid" if valid.status == "True" else "invalid", valid.message
    if errors == (_ORPHANED,):
        current, description = "orphaned", _ORPHANED.message
    status = ProxyStatus(current, description, load_balancer(world), (valid,))
    yield reports.entry(ref, Report(proxy.metadata.generation, status, errors))


@for_each(table(ExtensionService), writes=[reports])
def _report_extension(world: World, ref: Ref) -> Iterator[Entry]:
    """Reports an ExtensionService's status.

    An ExtensionService has no class. It is left to Contour until our HTTPProxies use it.
    """
    is_shared = settings_of(world).in_cluster and not is_served(world, "")
    if is_shared and not gateways_of.get(world, ref):
        return
    if extension := extension_of(world, ref):
        valid, errors = _validity(ref, list(extension.problems))
        generation = table(ExtensionService).require(world, ref).metadata.generation
        yield reports.entry(ref, Report(generation, ExtensionStatus((valid,)), errors))
