"""Which Gateways are ours."""

from collections.abc import Iterator

from ferrule.incremental import Entry, World, for_each
from ferrule.ref import Ref
from ferrule.resources.base import Metadata
from ferrule.resources.gateway import GatewayClass, GatewayClassSpec
from ferrule.resources.status import GatewayClassStatus, Problem, Report, condition
from ferrule.translate.inputs import settings_of, table
from ferrule.translate.reports import reports

IMPLICIT_CLASS = "ferrule"


def find_class(world: World, name: str) -> GatewayClass | None:
    stated = table(GatewayClass).get(world, GatewayClass.named("", name))
    if stated is None and name == IMPLICIT_CLASS:
        return GatewayClass(Metadata(name), GatewayClassSpec(settings_of(world).controller_name))
    return stated


def is_ours(world: World, gateway_class: GatewayClass) -> bool:
    return gateway_class.spec.controller_name == settings_of(world).controller_name


def class_problems(gateway_class: GatewayClass) -> tuple[Problem, ...]:
    if parameters := gateway_class.spec.parameters_ref:
        message = f"Ferrule takes no parameters of kind {parameters.kind}."
        return (Problem("Accepted", "InvalidParameters", message, "spec.parametersRef"),)
    return ()


@for_each(table(GatewayClass))
def _report_class(world: World, ref: Ref) -> Iterator[Entry]:
    gateway_class = table(GatewayClass).require(world, ref)
    if is_ours(world, gateway_class):
        problems = class_problems(gateway_class)
        status = GatewayClassStatus((condition("Accepted", problems),))
        yield reports.entry(ref, Report(gateway_class.metadata.generation, status, problems))
