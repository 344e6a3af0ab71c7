"""The flags and exit statuses that commands share."""

import os
import re
import sys
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn, TextIO
from urllib.parse import urlsplit

from cyclopts import Parameter, validators

from ferrule.core.ref import Ref

if TYPE_CHECKING:
    from ferrule.translate.base.inputs import IngressSettings

FINE, BAD_CONFIGURATION, USAGE_ERROR = 0, 1, 2
CONTROLLER_NAME = "ferrule.dev/gateway-controller"
NAMESPACE = "ferrule-system"


def may_be_terminal(file: TextIO) -> bool:
    """Whether the file may be a terminal. If not, callers skip rich, which is slow to load."""
    return file.isatty() or any(name in os.environ for name in ("FORCE_COLOR", "TTY_COMPATIBLE"))


def fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def _must_exist(_: type, paths: tuple[Path, ...]) -> None:
    for path in paths:
        try:
            if path != Path("-"):
                path.stat()
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}.") from None


def must_be_ip(_: type, address: str | None) -> None:
    if address is not None:
        ip_address(address)


def host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    if not parts.hostname or parts.port is None:
        raise ValueError("Give a host and a port, like 127.0.0.1:9900.")
    return parts.hostname, parts.port


def must_be_address(_: type, address: str | None) -> None:
    if address is not None:
        host_and_port(address)


Paths = Annotated[
    tuple[Path, ...],
    Parameter(
        name="PATH",
        help="YAML or JSON files, folders of them, or - for standard input.",
        validator=_must_exist,
        negative=(),
        show_default=False,
    ),
]
_OUTPUT = Parameter(name=("--output", "-o"), help="The output format.")
Output = Annotated[Literal["text", "json"], _OUTPUT]
DataOutput = Annotated[Literal["yaml", "json"], _OUTPUT]
BIND = Parameter(help="The listen address of Gateways that specify none.", validator=must_be_ip)
PortOffset = Annotated[
    int,
    Parameter(
        help="Added to listener ports, to try ports 80 and 443 unprivileged.",
        validator=validators.Number(gte=0, lte=65534),
    ),
]
AdminAddress = Annotated[
    str,
    Parameter(
        help="The address of the admin page, /healthz, /readyz and /metrics.",
        validator=must_be_address,
    ),
]
Kubeconfig = Annotated[
    str | None, Parameter(help="The kubeconfig file, if not $KUBECONFIG or ~/.kube/config.")
]
Context = Annotated[str | None, Parameter(help="The kubeconfig context, if not the current one.")]
ControllerName = Annotated[
    str, Parameter(help="Serve the GatewayClasses with this controllerName.")
]
WatchNamespaces = Annotated[
    tuple[str, ...],
    Parameter(help="Read only this namespace. May be repeated.", negative=(), show_default=False),
]
Switch = Annotated[bool, Parameter(negative=())]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    Parameter(help="Logs are JSON lines on standard error."),
]


def _must_be_namespaced_name(_: type, path: str | None) -> None:
    if path is not None and not re.fullmatch("[^/]+/[^/]+", path):
        raise ValueError("Give a namespace and a name, like infra/edge.")


def _must_be_hosts(_: type, hosts: tuple[str, ...]) -> None:
    for host in hosts:
        if not re.fullmatch(r"[-a-z0-9.]+", host):
            ip_address(host)


IngressPort = Annotated[
    int,
    Parameter(
        help="The port for Ingresses and HTTPProxies, if there are any.",
        validator=validators.Number(gte=1, lte=65535),
    ),
]
StatusAddresses = Annotated[
    tuple[str, ...],
    Parameter(
        help="The address to report in Ingress and HTTPProxy status. May be repeated.",
        validator=_must_be_hosts,
        negative=(),
        show_default=False,
    ),
]


@Parameter(name="*", negative=())
@dataclass(frozen=True)
class IngressFlags:
    ingress_class: Annotated[
        tuple[str, ...],
        Parameter(
            help="A class of Ingress and HTTPProxy to serve. May be repeated; '' stands for none.",
            show_default=", ".join,
        ),
    ] = ("ferrule",)
    ingress_gateway: Annotated[
        str | None,
        Parameter(
            help="NAMESPACE/NAME of the Gateway that serves Ingresses and HTTPProxies. "
            "Defaults to the Helm chart's Gateway, or to an implicit one without a cluster.",
            validator=_must_be_namespaced_name,
        ),
    ] = None
    root_namespaces: Annotated[
        tuple[str, ...],
        Parameter(help="Allow root HTTPProxies only here. May be repeated.", show_default=False),
    ] = ()

    def settings(self, default_gateway: Ref | None = None, **more: Any) -> "IngressSettings":
        from ferrule.translate.base.inputs import IngressSettings

        named = self.ingress_gateway
        gateway = Ref("Gateway", *named.split("/")) if named else default_gateway
        roots = tuple(name for value in self.root_namespaces for name in value.split(","))
        return IngressSettings(self.ingress_class, gateway, root_namespaces=roots, **more)

    def in_cluster(self, namespace: str, addresses: tuple[str, ...] = ()) -> "IngressSettings":
        """The default Gateway is the one that the Helm chart creates in `namespace`."""
        default = Ref("Gateway", namespace, "ingress")
        return self.settings(default, http_port=80, https_port=443, status_addresses=addresses)
