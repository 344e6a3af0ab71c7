"""Finds Contour in the input, with its flags and its contour.yaml or ContourConfiguration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from msgspec import ValidationError, convert

from ferrule.core.ref import Ref
from ferrule.migrate.contour import names
from ferrule.migrate.contour.names import Name
from ferrule.migrate.inventory import Inventory, MigrationError
from ferrule.migrate.plan import Json, Plan, named
from ferrule.migrate.settings import Settings, parse_flags
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.core import ConfigMap, Service
from ferrule.resources.documents import ParseError, parse_yaml
from ferrule.resources.ingress import Ingress
from ferrule.resources.old_controllers import (
    CONTOUR_FILE,
    ContourConfiguration,
    DaemonSet,
    Deployment,
    PodMetadata,
    PodSpec,
    PodTemplate,
    Workload,
    WorkloadSpec,
)
from ferrule.translate.base.ingress_classes import class_of

T = TypeVar("T")

_DEFAULT_CLASSES = ["contour", ""]


def _leaves(fields: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


@dataclass
class Controller:
    inventory: Inventory
    workload: Workload | None
    flags: Settings[str]
    source: Ref | None
    document: Json

    @cached_property
    def config(self) -> Settings[Any]:
        return Settings(str(self.source), dict(_leaves(self.document)))

    @property
    def is_resource(self) -> bool:
        return bool(self.source and self.source.kind == "ContourConfiguration")

    def _key(self, name: Name) -> str:
        return name.in_resource if self.is_resource else name.in_file

    def get(self, name: Name, kind: type[T], default: T) -> T:
        """A setting's value.

        A flag wins over the file. Contour reads no such flag beside a ContourConfiguration.
        """
        value: Any = self.document
        for step in self._key(name).split("."):
            value = value.get(step) if isinstance(value, dict) else None
        if name.flag in self.flags.values and not (self.is_resource and name.in_resource):
            text = self.flags.values[name.flag]
            value = text.split(",") if kind is list else text
        if kind is str and isinstance(value, int | float):  # such as an unquoted 1.2
            value = str(value)
        try:
            return default if value in (None, "") else convert(value, kind, strict=False)
        except ValidationError as error:
            raise MigrationError(
                f"{self.source}: `{self._key(name) or name.flag}`: {error}"
            ) from None

    def reference(self, name: Name) -> tuple[str, str] | None:
        """A namespace and a name, from a mapping or from `namespace/name`."""
        value = self.get(name, object, None)
        if isinstance(value, dict):
            return (str(value.get("namespace")), str(value["name"])) if value.get("name") else None
        namespace, _, rest = str(value or "").partition("/")
        return (namespace, rest) if rest else None

    def _keys_of(self, name: Name) -> list[str]:
        start = f"{self._key(name)}."
        return [key for key in self.config.values if f"{key}.".startswith(start)]

    def carried(self, where: str, *settings: Name) -> None:
        for name in settings:
            self.config.carried(where, *self._keys_of(name))
            self.flags.carried(where, name.flag)

    def dropped(self, advice: str, *settings: Name) -> None:
        for name in settings:
            self.config.dropped(advice, *self._keys_of(name))
            self.flags.dropped(advice, name.flag)

    def skip_operational(self) -> None:
        """Marks as needless the settings that only run Contour itself, or are off or empty."""
        for settings in (self.flags, self.config):
            for key, value in settings.values.items():
                if names.OPERATIONAL.fullmatch(key) or not value:
                    settings.needless(key)

    @cached_property
    def classes(self) -> list[str]:
        return [str(name).strip() for name in self.get(names.CLASSES, list, [])] or _DEFAULT_CLASSES

    @cached_property
    def proxies(self) -> list[HTTPProxy]:
        return [
            proxy
            for proxy in self.inventory.all(HTTPProxy)
            if class_of(proxy.metadata.annotations, proxy.spec.ingress_class_name) in self.classes
        ]

    @cached_property
    def routing_objects(self) -> list[HTTPProxy | Ingress]:
        ingresses = (
            ingress
            for ingress in self.inventory.all(Ingress)
            if class_of(ingress.annotations, ingress.spec.ingress_class_name) in self.classes
        )
        return [*self.proxies, *ingresses]

    def envoys(self) -> Workload | None:
        """A stand-in for the Envoys' workload, made from the Service that selects them."""
        owner = self.workload.ref if self.workload else self.source
        namespace = self.get(names.SERVICE_NAMESPACE, str, owner.namespace if owner else "")
        name = self.get(names.SERVICE_NAME, str, "envoy")
        self.carried("the Service that it names", names.SERVICE_NAME, names.SERVICE_NAMESPACE)
        service = self.inventory.find(Service, Service.named(namespace or "projectcontour", name))
        if not (service and service.spec.selector):
            return None
        pods = PodTemplate(PodSpec(), PodMetadata(service.spec.selector))
        return DaemonSet(service.metadata, WorkloadSpec(pods))


def _document(inventory: Inventory, ref: Ref | None) -> Json:
    if ref is None:
        return {}
    if ref.kind == "ContourConfiguration" and (found := inventory.find(ContourConfiguration, ref)):
        return found.spec
    config_map = inventory.find(ConfigMap, ref)
    if config_map is None:
        raise MigrationError(f"Add {ref} to the input. It configures Contour, and may hold guards.")
    try:
        text = config_map.read(_file_key(config_map) or "") or b""
        return convert(next(parse_yaml(text), None) or {}, dict[str, Any])
    except (ParseError, ValidationError) as error:
        raise MigrationError(f"{ref}: its configuration cannot be read. {error}") from None


def _file_key(config_map: ConfigMap) -> str | None:
    """The key that holds Contour's file.

    A volume may give the file its name, so a ConfigMap's only key counts too.
    """
    if len(config_map.data) == 1 and (key := next(iter(config_map.data))).endswith(("yaml", "yml")):
        return key
    return CONTOUR_FILE if CONTOUR_FILE in config_map.data else None


def _source(inventory: Inventory, workload: Workload, flags: dict[str, str]) -> Ref | None:
    if name := flags.get("contour-config-name"):
        return ContourConfiguration.named(workload.ref.namespace, name)
    if not flags.keys() & {"config-path", "c"}:
        return None
    mounted = {ref: inventory.find(ConfigMap, ref) for ref in workload.contour_configs()}
    likely = [ref for ref, found in mounted.items() if found and _file_key(found)]
    likely = likely or [ref for ref, found in mounted.items() if found is None]
    if len(likely) != 1:
        raise MigrationError(
            f"Cannot tell which ConfigMap holds the {CONTOUR_FILE} of {workload.ref}."
        )
    return likely[0]


def _candidates(inventory: Inventory) -> Iterator[Controller]:
    for workload in (*inventory.all(Deployment), *inventory.all(DaemonSet)):
        for container in workload.contour_containers():
            flags = parse_flags(container.command_line, workload.ref.namespace)
            source = _source(inventory, workload, flags)
            settings = Settings(f"The flags of {workload.ref}", flags)
            settings.needless("c")
            yield Controller(inventory, workload, settings, source, _document(inventory, source))


def _without_workload(inventory: Inventory, plan: Plan, wanted: Sequence[str]) -> Controller:
    sources = [found.ref for found in inventory.all(ConfigMap) if CONTOUR_FILE in found.data]
    sources += (found.ref for found in inventory.all(ContourConfiguration))
    if len(sources) > 1:
        raise MigrationError(
            f"Add Contour's Deployment to the input. Its flags say which of these configures it: "
            f"{named(sources)}."
        )
    plan.warnings.append(
        "The input has no Deployment of Contour, so its flags "
        f"{'' if sources else 'and its configuration '}are taken to be the defaults."
    )
    source = next(iter(sources), None)
    controller = Controller(inventory, None, Settings("", {}), source, _document(inventory, source))
    controller.classes = [*wanted] or controller.classes
    return controller


def find_controller(inventory: Inventory, plan: Plan, wanted: Sequence[str]) -> Controller:
    """Finds one Contour. A Gateway must not take the hosts of two: one is often internal."""
    candidates = [*_candidates(inventory)] or [_without_workload(inventory, plan, wanted)]
    matching = [each for each in candidates if not wanted or {*each.classes} & {*wanted}]
    if len(matching) != 1:
        choices = (f"{it.workload and it.workload.ref} serves {it.classes}" for it in candidates)
        raise MigrationError(
            f"Choose one controller with --ingress-class, or leave the others out of the input: "
            f"{'; '.join(choices)}."
        )
    (controller,) = matching
    plan.sources += (controller.flags, controller.config)
    return controller
