"""Everything that translation reads: the users' objects, and facts about this installation."""

from datetime import datetime
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Table, World
from ferrule.model.proxy_options import LogFormat
from ferrule.resources.base import FERRULE_GROUP, Resource
from ferrule.resources.gateway import (
    AllowedListeners,
    Gateway,
    GatewaySpec,
    ListenerNamespaces,
    OwnerMetadata,
)
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.kinds import KINDS, Batch, Invalid, in_force
from ferrule.resources.mentions import Mentions
from ferrule.resources.references import LocalRef
from ferrule.resources.status import Problem

R = TypeVar("R", bound=Resource)

CONTROLLER_NAME = "ferrule.dev/gateway-controller"
DEFAULT_CLUSTER_DOMAIN = "cluster.local"


def configured_by_name(gateway: Gateway) -> Gateway:
    """The Gateway, set to use the GatewayConfig of its name and its namespace's ListenerSets."""
    spec, config = (
        gateway.spec,
        LocalRef(group=FERRULE_GROUP, kind="GatewayConfig", name=gateway.ref.name),
    )
    if spec.allowed_listeners.namespaces.from_ == "None":
        spec = replace(spec, allowed_listeners=AllowedListeners(ListenerNamespaces("Same")))
    infrastructure = replace(spec.infrastructure, parameters_ref=config)
    return replace(gateway, spec=replace(spec, infrastructure=infrastructure))


# Serves Ingresses and HTTPProxies where there is no cluster, and no other Gateway is named.
IMPLICIT_GATEWAY = Gateway(OwnerMetadata("ingress", "ferrule-system"), GatewaySpec("ferrule", ()))
_CONFIGURED_IMPLICIT_GATEWAY = configured_by_name(IMPLICIT_GATEWAY)


class IngressSettings(Struct, frozen=True):
    """Which Ingresses and HTTPProxies are served, and on which Gateway and ports."""

    classes: tuple[str, ...] = ("ferrule",)  # "" stands for no class
    gateway: Ref | None = None  # without a cluster, `None` stands for an implicit one
    # The ports to use if the Gateway is implicit, or has no listener for the protocol.
    http_port: int = 8080
    https_port: int = 8443
    status_addresses: tuple[str, ...] = ()  # if empty, the Gateway's addresses
    root_namespaces: tuple[str, ...] = ()  # where root HTTPProxies may be; empty means anywhere


class Settings(Struct, frozen=True):
    controller_name: str = CONTROLLER_NAME
    in_cluster: bool = False
    bind: str = "127.0.0.1"
    # Also binds "::", in separate listeners. Replacing a running proxy's listeners would close its
    # ports.
    dual_stack: bool = False
    port_offset: int = 0
    log_format: LogFormat = "text"
    runs_proxies: bool = False  # if False, status predicts what a proxy would do
    ingress: IngressSettings = IngressSettings()
    cluster_domains: tuple[str, ...] = (DEFAULT_CLUSTER_DOMAIN,)  # what may follow `.svc.`
    watched_namespaces: tuple[str, ...] = ()  # empty means all


class ProxyState(Struct, frozen=True):
    """Which of a Gateway's configuration its proxy accepted, and the proxy's addresses."""

    open_ports: frozenset[int] = frozenset()
    refused_ports: tuple[tuple[int, str], ...] = ()
    other_rejections: tuple[str, ...] = ()  # Envoy's errors, except those of binding a port
    addresses: tuple[str, ...] = ()  # in a cluster, the IPs or names of its Service
    address_error: tuple[str, str] | None = None  # a reason and a message
    pod_failure: tuple[str, str] | None = None  # likewise, if a Pod does not run or is not updated


_objects: dict[str, Table[Ref, Any]] = {kind: Table(kind) for kind in KINDS}

# Why an object is invalid. Its own table then holds a placeholder that fails closed.
decode_errors: Table[Ref, Problem] = Table("decode_errors")
# The identity headers and backends that an invalid object names, which its placeholder lacks.
invalid_mentions: Table[Ref, Mentions] = Table("invalid_mentions")
# The error from the API server, for a Secret or ConfigMap that could not be read.
unreadable: Table[Ref, str] = Table("unreadable")
proxy_states: Table[Ref, ProxyState] = Table("proxy_states")
# Envoy's error message, for each routing object whose xDS resource it rejected.
nacks: Table[Ref, str] = Table("nacks")

settings: Table[None, Settings] = Table("settings")
# The version and the channel of the cluster's Gateway CRD, such as ("v1.7.1", "standard").
gateway_api_release: Table[None, tuple[str, str]] = Table("gateway_api_release")
lacks_trust_bundles: Table[None, bool] = Table("lacks_trust_bundles")  # the cluster has no such API
system_roots: Table[None, bytes] = Table("system_roots")
clock: Table[None, datetime] = Table("clock")


def table(kind: type[R]) -> Table[Ref, R]:
    return _objects[kind.__name__]


def nack_problems(world: World, ref: Ref) -> list[Problem]:
    text = nacks.get(world, ref)
    return [] if text is None else [Problem("Accepted", "RefusedByProxy", text)]


def find(world: World, ref: Ref) -> Resource | None:
    """The object of whichever kind the reference names."""
    if ref.kind == "Gateway":
        return find_gateway(world, ref)
    objects = _objects.get(ref.kind)
    return cast("Resource | None", objects.get(world, ref)) if objects else None


def unwatched(world: World, ref: Ref) -> str | None:
    """An error message if the object is in a namespace that Ferrule does not watch."""
    watched = settings_of(world).watched_namespaces
    if watched and ref.namespace and ref.namespace not in watched:
        return f"{ref} is in a namespace that Ferrule does not watch. See `--watch-namespace`."
    return None


def why_missing(world: World, ref: Ref) -> str:
    """An error message that says why `find` returns nothing for this reference."""
    if failure := unreadable.get(world, ref):
        return f"{ref} cannot be read: {failure}"
    if decode_errors.get(world, ref):
        return f"{ref} is invalid."
    return unwatched(world, ref) or f"{ref} does not exist."


def settings_of(world: World) -> Settings:
    return settings.require(world, None)


def ingress_gateway(world: World) -> Ref | None:
    given = settings_of(world)
    return given.ingress.gateway or (None if given.in_cluster else IMPLICIT_GATEWAY.ref)


def find_gateway(world: World, ref: Ref) -> Gateway | None:
    """Outside a cluster it also finds the implicit Gateway, unless a file defines that name."""
    found = table(Gateway).get(world, ref)
    if found is None and ref == IMPLICIT_GATEWAY.ref and not settings_of(world).in_cluster:
        config = GatewayConfig.named(ref.namespace, ref.name)
        is_configured = table(GatewayConfig).get(world, config) or decode_errors.get(world, config)
        return _CONFIGURED_IMPLICIT_GATEWAY if is_configured else IMPLICIT_GATEWAY
    return found


def is_implicit(world: World, gateway: Ref) -> bool:
    found = find_gateway(world, gateway)
    return found is IMPLICIT_GATEWAY or found is _CONFIGURED_IMPLICIT_GATEWAY


def port_offset_of(world: World, gateway: Ref) -> int:
    """What is added to the Gateway's ports.

    It is 0 for the implicit Gateway, since flags give its ports directly.
    """
    return 0 if is_implicit(world, gateway) else settings_of(world).port_offset


def proxy_state_of(world: World, gateway: Ref) -> ProxyState:
    return proxy_states.get(world, gateway) or ProxyState()


def bound_addresses(world: World, gateway: Ref) -> tuple[str, ...]:
    """The addresses on which the proxy listens.

    In a cluster, a Gateway's addresses are its Service's, and the proxy binds none of them.
    """
    given = settings_of(world)
    found = None if given.in_cluster else table(Gateway).get(world, gateway)
    configured = (
        address.value or given.bind for address in (found.spec.addresses if found else ())
    )
    default = (given.bind, "::") if given.dual_stack else (given.bind,)
    return tuple(dict.fromkeys(configured)) or default


def published_addresses(world: World, gateway: Ref) -> tuple[str, ...]:
    """The addresses that the Gateway's status lists."""
    if settings_of(world).in_cluster:
        return proxy_state_of(world, gateway).addresses
    return bound_addresses(world, gateway)


def put_batch(world: World, batch: Batch) -> None:
    for ref, decoded in batch.items():
        if objects := _objects.get(ref.kind):
            world.put(objects, ref, in_force(decoded))
            invalid = decoded if isinstance(decoded, Invalid) else None
            world.put(decode_errors, ref, invalid.problem if invalid else None)
            world.put(invalid_mentions, ref, invalid.mentions if invalid else None)
