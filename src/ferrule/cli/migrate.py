"""`ferrule migrate`: reads an old controller's objects, and prints what keeps its behaviour."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from ferrule.cli.sources import SourceFlags, progress
from ferrule.cli.usage import BAD_CONFIGURATION, FINE, IngressFlags, Paths, fail
from ferrule.runtime.process import long_lived

if TYPE_CHECKING:
    from ferrule.cli.printing import Terminal
    from ferrule.core.ref import Ref
    from ferrule.migrate.inventory import Inventory
    from ferrule.migrate.plan import Plan
    from ferrule.migrate.report import HostReport
    from ferrule.resources.kinds import Batch

migrate = App(name="migrate", sort_key=8, help="Move from another ingress controller to Ferrule.")

# Makes a plan from the input, the ingress Gateway and the classes that the user chose.
Planner = Callable[["Inventory", "Ref", Sequence[str]], "Plan"]

_STYLES = {"closed": "red", "different": "yellow", "same": "green"}
_FATE_STYLES = {"not carried over": "yellow", "carried over": "green", "needs nothing": "dim"}


@migrate.command
@long_lived()
def nginx(paths: Paths = (), /, *, source: SourceFlags = SourceFlags()) -> int:
    """Print the manifests that keep ingress-nginx's behaviour, and a report by host.

    Reads the controller's Deployment or DaemonSet, its ConfigMaps, and the Ingresses with their
    Services and Secrets. The report goes to standard error. Nothing is written. If there are
    several controllers, --ingress-class chooses one.

    ```
    ferrule migrate nginx --cluster > ferrule.yaml
    ferrule migrate nginx manifests/ > ferrule.yaml
    ```
    """
    from ferrule.migrate.nginx import plan_for_nginx

    return _migrate(plan_for_nginx, paths, source)


@migrate.command
@long_lived()
def contour(paths: Paths = (), /, *, source: SourceFlags = SourceFlags()) -> int:
    """Print the manifests that keep Contour's behaviour, and a report by host.

    Reads Contour's Deployment, its contour.yaml or ContourConfiguration, and the HTTPProxies and
    Ingresses with their Services and Secrets. The report goes to standard error. Nothing is
    written. If there are several controllers, --ingress-class chooses one.

    ```
    ferrule migrate contour --cluster > ferrule.yaml
    ferrule migrate contour manifests/ > ferrule.yaml
    ```
    """
    from ferrule.migrate.contour import plan_for_contour

    return _migrate(plan_for_contour, paths, source)


def _migrate(planner: Planner, paths: Sequence[Path], source: SourceFlags) -> int:
    from ferrule.cli.printing import Terminal
    from ferrule.migrate.inventory import Inventory, MigrationError
    from ferrule.migrate.output import as_yaml
    from ferrule.migrate.report import host_reports, own_problems
    from ferrule.migrate.trial import try_out
    from ferrule.translate.base.inputs import IMPLICIT_GATEWAY

    source.require_paths_or_cluster(paths)
    settings, classes = source.settings(), source.ingress.ingress_class
    gateway = settings.ingress.gateway or IMPLICIT_GATEWAY.ref
    inventory = Inventory(_read(paths, source))
    try:
        with progress("Planning"):
            plan = planner(
                inventory, gateway, () if classes == IngressFlags().ingress_class else classes
            )
            world = try_out(inventory, plan, settings)
            hosts = host_reports(world, plan)
    except MigrationError as error:
        fail(str(error), BAD_CONFIGURATION)
    plan.warnings += own_problems(world, plan)
    sys.stdout.writelines(as_yaml(plan))
    sys.stdout.flush()
    _print_report(Terminal(sys.stderr), plan, hosts)
    return FINE


def _read(paths: Sequence[Path], source: SourceFlags) -> "Batch":
    if source.cluster:
        from ferrule.kube.migration import list_objects

        return source.ask_cluster(
            "Reading the cluster", lambda api: list_objects(api, source.watch_namespace)
        )
    from ferrule.cli.snapshot import refuse_unreadable
    from ferrule.local.workspace import Workspace

    with progress("Reading the manifests"):
        workspace = Workspace(paths, source.store())
    refuse_unreadable(workspace)
    return workspace.folder.catalogue.take_batch()


def _print_report(terminal: "Terminal", plan: "Plan", hosts: Sequence["HostReport"]) -> None:
    """What needs attention comes last, where a terminal leaves it in view."""
    from ferrule.cli.printing import counted

    for host in reversed(hosts):
        objects = ", ".join(map(str, host.objects))
        terminal.line(
            (f"{host.verdict:11}", _STYLES[host.verdict]),
            (host.hostname, "bold"),
            (f"  {objects}", "dim"),
        )
        for _, ref, text in host.reasons:
            terminal.line(" " * 13, (f"{ref}: " * (len(host.objects) > 1), "dim"), text)
    _print_settings(terminal, plan)
    terminal.line()
    for warning in plan.warnings:
        terminal.line((warning, "yellow"))
    counts = Counter[str](host.verdict for host in hosts)
    totals = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in reversed(_STYLES))
    terminal.line((f"{counted(len(hosts), 'host')}: {totals}.", "bold"))
    flags = " ".join(f"--ingress-class {name or repr('')}" for name in plan.classes)
    if roots := plan.chart_values["ingress"].get("rootNamespaces"):
        flags += f" --root-namespaces {','.join(roots)}"
    terminal.line(f"Save the manifests beside the input, and try them: ferrule run PATH {flags}")


def _print_settings(terminal: "Terminal", plan: "Plan") -> None:
    order = [*_FATE_STYLES]
    for settings in (source for source in plan.sources if source.values):
        terminal.line()
        terminal.line((settings.source, "bold"))
        outcomes = sorted(settings.outcomes(), key=lambda each: (order.index(each.fate), each.text))
        for (fate, text), group in groupby(outcomes, key=lambda each: (each.fate, each.text)):
            keys = ", ".join(outcome.key for outcome in group)
            terminal.line((f"  {fate:18}", _FATE_STYLES[fate]), keys, (f"  {text}".rstrip(), "dim"))
