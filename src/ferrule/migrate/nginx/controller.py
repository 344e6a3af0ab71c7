"""Finds the ingress-nginx controller in the input, with its flags, ConfigMap and classes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.migrate.inventory import Inventory, MigrationError
from ferrule.migrate.plan import Plan, named
from ferrule.migrate.settings import Settings, parse_flags
from ferrule.resources.base import Resource
from ferrule.resources.core import ConfigMap
from ferrule.resources.ingress import Ingress, IngressClass
from ferrule.resources.old_controllers import DaemonSet, Deployment, Workload, is_nginx_config
from ferrule.translate.base.annotations.defaults import go_bool
from ferrule.translate.base.ingress_classes import class_of
from ferrule.translate.status.migration.guards import nginx_guards

_VERSION = re.compile(r":(?:nginx-|v)?(\d+)\.(\d+)\.\d+")


def split(text: str) -> list[str]:
    """The items of a comma-separated value of the ConfigMap."""
    return [item.strip() for item in text.split(",") if item.strip()]


@dataclass
class Controller:
    inventory: Inventory
    workload: Workload | None
    version: tuple[int, int] | None
    flags: Settings[str]
    config_map: Ref | None
    config: Settings[str]
    classes: list[str]

    def text(self, key: str, default: str = "") -> str:
        return self.config.values.get(key, "").strip() or default

    def is_on(self, key: str, default: bool = False) -> bool:
        stated = go_bool(self.text(key))
        return default if stated is None else stated

    def has_flag(self, name: str) -> bool:
        return bool(go_bool(self.flags.values.get(name)))

    def named_by_flag(self, kind: type[Resource], name: str) -> Ref | None:
        return named_in(kind, self.flags.values.get(name, ""))

    @property
    def is_before_1_12(self) -> bool:
        """That release tightened several defaults. An unknown version is taken for a later one."""
        return self.version is not None and self.version < (1, 12)

    @cached_property
    def ingresses(self) -> list[Ingress]:
        """The Ingresses that Ferrule will serve."""
        classes = {*self.classes}
        if any(
            found.is_default
            for found in self.inventory.all(IngressClass)
            if found.ref.name in classes
        ):
            classes.add("")
        return [
            ingress
            for ingress in self.inventory.all(Ingress)
            if class_of(ingress.annotations, ingress.spec.ingress_class_name) in classes
        ]


def named_in(kind: type[Resource], text: str) -> Ref | None:
    """The object that `namespace/name` stands for."""
    namespace, _, name = text.strip().partition("/")
    return kind.named(namespace, name) if namespace and name else None


class _Candidate(NamedTuple):
    workload: Workload | None
    image: str
    flags: dict[str, str]
    classes: list[str]


def _candidates(inventory: Inventory) -> Iterator[_Candidate]:
    for workload in (*inventory.all(Deployment), *inventory.all(DaemonSet)):
        for container in workload.nginx_containers():
            flags = parse_flags(container.command_line, workload.ref.namespace)
            yield _Candidate(workload, container.image, flags, _classes(inventory, flags))


def _classes(inventory: Inventory, flags: dict[str, str]) -> list[str]:
    controllers = {found.ref.name: found.spec.controller for found in inventory.all(IngressClass)}
    own = flags.get("controller-class", "k8s.io/ingress-nginx")
    names = {name for name, controller in controllers.items() if controller == own}
    # The chart leaves this flag at `nginx` even where that class is another controller's.
    by_flag = flags.get("ingress-class", "nginx")
    if by_flag not in controllers or go_bool(flags.get("ingress-class-by-name")) or not names:
        names.add(by_flag)
    return sorted(names)


def _choose(inventory: Inventory, plan: Plan, wanted: Sequence[str]) -> _Candidate:
    """Picks one controller. A Gateway must not take the Ingresses of two: one is often internal."""
    candidates = [*_candidates(inventory)]
    if not candidates:
        return _Candidate(None, "", {}, [*wanted] or _classes(inventory, {}))
    matching = [c for c in candidates if not {*c.classes}.isdisjoint(wanted or ["nginx"])]
    if len(candidates) == 1 and not wanted:
        matching = candidates
    choices = (f"{c.workload and c.workload.ref} serves {', '.join(c.classes)}" for c in candidates)
    if len(matching) != 1:
        raise MigrationError(
            f"Choose one controller with --ingress-class, or leave the others out of the input: "
            f"{'; '.join(choices)}."
        )
    plan.warnings += (
        f"{other.workload.ref} is another controller, and its Ingresses are left out. Migrate them "
        f"to an installation of their own, with --ingress-class {other.classes[0]}."
        for other in candidates
        if other.workload and other is not matching[0]
    )
    return matching[0]


def _guessed_config_map(inventory: Inventory) -> Ref | None:
    likely = [
        found
        for found in inventory.all(ConfigMap)
        if is_nginx_config(found.ref, found.metadata.labels)
        if found.ref.name.endswith(("controller", "conf", "configuration"))
        or any(nginx_guards(found.data))
    ]
    if len(likely) > 1:
        raise MigrationError(
            f"Add the controller's Deployment or DaemonSet to the input. Its flags say which of "
            f"these configures it: {named(found.ref for found in likely)}."
        )
    return likely[0].ref if likely else None


def find_controller(inventory: Inventory, plan: Plan, classes: Sequence[str]) -> Controller:
    workload, image, flags, served = _choose(inventory, plan, classes)
    ref = (
        named_in(ConfigMap, flags.get("configmap", ""))
        if workload
        else _guessed_config_map(inventory)
    )
    found = inventory.find(ConfigMap, ref)
    if workload is None:
        plan.warnings.append(
            "The input has no Deployment or DaemonSet of ingress-nginx, so its flags "
            f"{'' if found else 'and its ConfigMap '}are taken to be the defaults."
        )
    elif ref and not found:
        plan.warnings.append(f"{ref} is missing from the input. Any guard in it is not kept.")
    version = _VERSION.search(image)
    return Controller(
        inventory,
        workload,
        (int(version[1]), int(version[2])) if version else None,
        plan.read(f"The flags of {workload.ref}" if workload else "", flags),
        ref if found else None,
        plan.read(str(ref), found.data if found else {}),
        [*served, ""] if go_bool(flags.get("watch-ingress-without-class")) else served,
    )
