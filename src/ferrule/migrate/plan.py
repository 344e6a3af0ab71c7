"""What a migration will print, as it is gathered."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ferrule.core.ref import Ref
from ferrule.migrate.inventory import GRANT_PREFIX
from ferrule.migrate.settings import Settings
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.base import Resource
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.kinds import KINDS
from ferrule.resources.references import ReferenceGrant
from ferrule.resources.status import Problem

T = TypeVar("T")
Json = dict[str, Any]

_MOST_IN_GRANT = 16


class Manifest(NamedTuple):
    content: Json
    comments: Sequence[str]


def manifest(kind: type[Resource], namespace: str, name: str, **fields: Any) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if kind.namespaced else {})
    api_version = f"{kind.group}/{kind.versions[0]}".lstrip("/")
    return {"apiVersion": api_version, "kind": kind.__name__, "metadata": metadata, **fields}


def content_ref(content: Json) -> Ref:
    metadata = content["metadata"]
    return Ref(content["kind"], metadata.get("namespace", ""), metadata["name"])


def in_parts(name: str, items: Sequence[T], most: int) -> Iterator[tuple[str, list[T]]]:
    """Splits a list that one object may not hold whole, and names each part."""
    for number, start in enumerate(range(0, len(items), most), 1):
        yield name if number == 1 else f"{name}-{number}", [*items[start : start + most]]


def set_field(fields: Json, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        fields = fields.setdefault(parent, {})
    fields[last] = value


def named(refs: Iterable[Ref]) -> str:
    return ", ".join(map(str, sorted(set(refs))))


def denial_of(ref: Ref) -> Ref:
    """The policy that `Plan.deny` adds."""
    return AuthPolicy.named(ref.namespace, f"{ref.name[:240]}-not-served")


class Plan:
    """The manifests that a migration will print.

    The GatewayConfig has the ingress Gateway's name, so the implicit Gateway finds it.
    """

    def __init__(self, controller: str, gateway: Ref) -> None:
        self.controller = controller
        self.gateway = gateway
        self.config_ref = GatewayConfig.named(gateway.namespace, gateway.name)
        self.classes: list[str] = []  # of the routing objects to serve
        self.config: Json = {}
        self.chart_values: Json = {"ingress": {"gatewayConfig": gateway.name, "createClass": False}}
        self.sources: list[Settings[Any]] = []
        self.warnings: list[str] = []  # about the migration as a whole
        # By routing object: how it will differ, beyond the problems in its status.
        self.differences: dict[Ref, list[str]] = defaultdict(list)
        self.denied: dict[Ref, str] = {}  # with the reason
        # The hosts of objects that have no routes in the trial, such as canaries.
        self.hosts_of_others: dict[Ref, list[str]] = {}
        # Whether the old controller did the same about a problem that Ferrule reports.
        self.is_as_before: Callable[[Ref, Problem], bool] = lambda ref, problem: False
        self._config_comments: list[str] = []
        self._manifests: list[Manifest] = []
        # By the target, and the referrer's kind and namespace: the referrers.
        self._grants: dict[tuple[Ref, str, str], set[Ref]] = defaultdict(set)

    def read(self, source: str, values: dict[str, T]) -> Settings[T]:
        self.sources.append(settings := Settings(source, values))
        return settings

    def configure(self, path: str, value: Any, comment: str = "") -> None:
        """Sets a field of the GatewayConfig, such as `tls.frontend.minVersion`."""
        set_field(self.config, path, value)
        if comment:
            self._config_comments.append(f"{path}: {comment}")

    def mark_migrated(self, source: Ref, keys: Sequence[str]) -> None:
        """Stops `ferrule check` from reporting these guards of the old configuration."""
        if keys:
            entry = {"kind": source.kind, "namespace": source.namespace, "name": source.name}
            self.config.setdefault("migrated", []).append(entry | {"keys": [*keys]})

    def add(self, content: Json, comment: str) -> None:
        self._manifests.append(Manifest(content, [comment]))

    def add_beside_gateway(self, kind: type[Resource], name: str, spec: Json, comment: str) -> Ref:
        self.add(manifest(kind, self.gateway.namespace, name, spec=spec), comment)
        return kind.named(self.gateway.namespace, name)

    def grant(self, referrer: Ref, target: Ref) -> None:
        """Allows a reference, if it crosses namespaces. A target with no name stands for any."""
        if referrer.namespace != target.namespace:
            self._grants[target, referrer.kind, referrer.namespace].add(referrer)

    def deny(self, ref: Ref, why: str) -> None:
        """Refuses all requests to an object that would otherwise be more open than it was."""
        if ref in self.denied:
            return
        spec = {
            "targetRefs": [{"kind": ref.kind, "name": ref.name}],
            "addresses": {"deny": ["0.0.0.0/0", "::/0"]},
        }
        name = denial_of(ref).name
        self.add(manifest(AuthPolicy, ref.namespace, name, spec=spec), f"Closes {ref}. {why}")
        self.denied[ref] = f"{why} AuthPolicy {ref.namespace}/{name} answers 403 there."

    def manifests(self) -> list[Manifest]:
        config = manifest(
            GatewayConfig, self.gateway.namespace, self.gateway.name, spec=self.config
        )
        comments = [f"The settings of {self.gateway}.", *self._config_comments]
        return [Manifest(config, comments), *self._manifests, *self._reference_grants()]

    def _reference_grants(self) -> Iterator[Manifest]:
        by_target: dict[Ref, list[tuple[str, str]]] = defaultdict(list)
        for target, kind, namespace in sorted(self._grants):
            by_target[target].append((kind, namespace))
        for target, sources in by_target.items():
            to = {"group": KINDS[target.kind].group, "kind": target.kind}
            to |= {"name": target.name} if target.name else {}
            stem = f"{GRANT_PREFIX}{target.kind.lower()}.{target.name[:220]}".rstrip(".-")
            for name, part in in_parts(stem, sources, _MOST_IN_GRANT):
                froms = [
                    {"group": KINDS[kind].group, "kind": kind, "namespace": namespace}
                    for kind, namespace in part
                ]
                users = (ref for source in part for ref in self._grants[target, *source])
                spec = {"from": froms, "to": [to]}
                content = manifest(ReferenceGrant, target.namespace, name, spec=spec)
                verb = (
                    "Shares the hosts" if target.kind == "Ingress" else "Lets other namespaces in"
                )
                yield Manifest(content, [f"{verb}. Needed by {named(users)}."])
