"""The arguments and exit statuses that commands share."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from cyclopts import Parameter, validators

FINE, BAD_CONFIGURATION, USAGE_ERROR = 0, 1, 2
CONTROLLER_NAME = "ferrule.dev/gateway-controller"
NAMESPACE = "ferrule-system"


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
_OUTPUT = Parameter(name=("--output", "-o"), help="The form of the output.")
Output = Annotated[Literal["text", "json"], _OUTPUT]
DataOutput = Annotated[Literal["yaml", "json"], _OUTPUT]
BIND = Parameter(help="The address for Gateways that name none.", validator=must_be_ip)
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
        help="Where the page, /healthz, /readyz and /metrics are served.", validator=must_be_address
    ),
]
Kubeconfig = Annotated[
    str | None, Parameter(help="The kubeconfig file, if not $KUBECONFIG or ~/.kube/config.")
]
Context = Annotated[str | None, Parameter(help="The kubeconfig context, if not the current one.")]
ControllerName = Annotated[
    str, Parameter(help="The GatewayClasses with this controllerName are served.")
]
WatchNamespaces = Annotated[
    tuple[str, ...],
    Parameter(help="Read only this namespace. May be repeated.", negative=(), show_default=False),
]
Switch = Annotated[bool, Parameter(negative=())]
