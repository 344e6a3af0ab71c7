"""Finds the old controllers' configuration, and reports each guard that is not yet migrated."""

from collections.abc import Iterable, Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Table, World, for_each
from ferrule.resources.base import Resource
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.core import ConfigMap
from ferrule.resources.gateway import GatewayClass
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.ingress import Ingress
from ferrule.resources.old_controllers import (
    CONTOUR_FILE,
    ContourConfiguration,
    DaemonSet,
    Deployment,
    Workload,
    is_nginx_config,
)
from ferrule.resources.status import MigrationStatus, Problem, Report, condition
from ferrule.translate.base.gateway_config import class_config, configs_of
from ferrule.translate.base.inputs import (
    IMPLICIT_GATEWAY,
    find,
    ingress_gateway,
    settings_of,
    table,
)
from ferrule.translate.base.placement import reports
from ferrule.translate.listeners.gateway_classes import is_ours
from ferrule.translate.listeners.httpproxy_hosts import our_proxy
from ferrule.translate.listeners.ingress_hosts import is_solver, our_ingress
from ferrule.translate.status.migration.guards import Guard, contour_guards, nginx_guards

_has_address_lists: Index[None, bool] = Index("has_address_lists")


@for_each(table(Ingress), writes=[_has_address_lists])
def _note_ingress(world: World, ref: Ref) -> Iterator[Entry]:
    ingress = table(Ingress).require(world, ref)
    has_list = any(key.endswith("-source-range") for key in ingress.annotations)
    # cert-manager gives its solvers a list that allows everyone.
    if has_list and not is_solver(ingress) and our_ingress(world, ref):
        yield _has_address_lists.entry(None, True)


@for_each(table(HTTPProxy), writes=[_has_address_lists])
def _note_proxy(world: World, ref: Ref) -> Iterator[Entry]:
    spec = table(HTTPProxy).require(world, ref).spec
    scopes = filter(None, (spec.virtualhost, *spec.routes))
    has_list = any(scope.ip_allow_policy or scope.ip_deny_policy for scope in scopes)
    if has_list and our_proxy(world, ref):
        yield _has_address_lists.entry(None, True)


def _tests_balancer_ip(world: World) -> bool:
    """Whether there are address lists, and the ingress Gateway trusts no load balancer."""
    gateway = ingress_gateway(world)
    layers = configs_of(world, gateway).layers if gateway else ()
    configured = any(config.spec.client_address for config in layers)
    return not configured and bool(_has_address_lists.get(world, None))


_MIGRATED = "Migrated"

# In a cluster, a ConfigMap is fetched only when it is read. These are the ones whose name or
# labels suggest that they configure ingress-nginx or Contour.
likely_config_maps: Table[Ref, bool] = Table("likely_config_maps")

# The ConfigMaps to read. A member is true if ingress-nginx's --configmap flag names the ConfigMap.
_config_maps: Index[Ref, bool] = Index("config_maps")
_migrated_keys: Index[Ref, str] = Index("migrated_keys")


@for_each(likely_config_maps, writes=[_config_maps])
def _index_likely(_: World, ref: Ref) -> Iterator[Entry]:
    yield _config_maps.entry(ref, False)


@for_each(table(ConfigMap), writes=[_config_maps])
def _index_from_files(world: World, ref: Ref) -> Iterator[Entry]:
    # In a cluster, this read would keep every ConfigMap that was ever fetched in the cache.
    if not settings_of(world).in_cluster:
        found = table(ConfigMap).require(world, ref)
        if is_nginx_config(ref, found.metadata.labels) or CONTOUR_FILE in found.data:
            yield _config_maps.entry(ref, False)


@for_each(table(Deployment), table(DaemonSet), writes=[_config_maps])
def _index_from_flags(world: World, ref: Ref) -> Iterator[Entry]:
    if isinstance(workload := find(world, ref), Workload):
        yield from (_config_maps.entry(named, True) for named in workload.nginx_configs())
        yield from (_config_maps.entry(named, False) for named in workload.contour_configs())


def _operator_namespace(world: World) -> str:
    return (ingress_gateway(world) or IMPLICIT_GATEWAY.ref).namespace


def _migrated_entries(config: GatewayConfig) -> Iterator[Entry]:
    for source in config.spec.migrated:
        ref = Ref(source.kind, source.namespace, source.name)
        yield from (_migrated_keys.entry(ref, key) for key in source.keys)


@for_each(table(GatewayConfig), writes=[_migrated_keys])
def _index_operator_config(world: World, ref: Ref) -> Iterator[Entry]:
    """Notes what a GatewayConfig in the operator's namespace has migrated.

    The GatewayConfig need not be in use, so `check` can pass before Ferrule is installed.
    """
    if ref.namespace == _operator_namespace(world):
        yield from _migrated_entries(table(GatewayConfig).require(world, ref))


@for_each(table(GatewayClass), writes=[_migrated_keys])
def _index_class_config(world: World, ref: Ref) -> Iterator[Entry]:
    gateway_class = table(GatewayClass).require(world, ref)
    config = class_config(world, gateway_class) if is_ours(world, gateway_class) else None
    if isinstance(config, GatewayConfig):
        yield from _migrated_entries(config)


@for_each(_config_maps, writes=[reports])
def _report_config_map(world: World, ref: Ref) -> Iterator[Entry]:
    found = table(ConfigMap).get(world, ref)
    if found is None:
        return
    if text := found.read(CONTOUR_FILE):
        from ferrule.resources.documents import ParseError, parse_yaml  # `serve` seldom needs YAML

        try:
            guards = list(contour_guards(next(parse_yaml(text), None)))
        except ParseError as error:
            guards = [Guard(CONTOUR_FILE, f"Its guards cannot be read. {error}. Check it by hand")]
        yield from _report(world, found, "Contour", guards, f"data.{CONTOUR_FILE}")
    elif any(_config_maps.get(world, ref)) or is_nginx_config(ref, found.metadata.labels):
        yield from _report(world, found, "ingress-nginx", nginx_guards(found.data), "data.{key}")


@for_each(table(ContourConfiguration), writes=[reports])
def _report_contour_configuration(world: World, ref: Ref) -> Iterator[Entry]:
    found = table(ContourConfiguration).require(world, ref)
    yield from _report(world, found, "Contour", contour_guards(found.spec), "spec.{key}")


def _report(
    world: World, config: Resource, controller: str, guards: Iterable[Guard], field: str
) -> Iterator[Entry]:
    """`field` is a template for where a guard is set. A configuration with none has no report."""
    guards = [guard for guard in guards if not guard.trusts_balancer or _tests_balancer_ip(world)]
    migrated = _migrated_keys.get(world, config.ref)
    problems = tuple(
        Problem(
            _MIGRATED,
            "GuardNotMigrated",
            f"{controller} applies `{guard.key}` to every host, and Ferrule does not. "
            f"{guard.remedy}, then list the key under `migrated` in a GatewayConfig in "
            f"{_operator_namespace(world)}. `ferrule migrate` does both where it can.",
            field.format(key=guard.key),
        )
        for guard in guards
        if guard.key not in migrated
    )
    if guards:
        status = MigrationStatus((condition(_MIGRATED, problems),))
        yield reports.entry(config.ref, Report(config.metadata.generation, status, problems))
