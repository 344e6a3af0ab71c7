"""The arguments and exit statuses that commands share."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

FINE, BAD_CONFIGURATION, USAGE_ERROR = 0, 1, 2


def _must_exist(_: type, paths: list[Path]) -> None:
    for path in paths:
        try:
            if path != Path("-"):
                path.stat()
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}.") from None


def _must_be_ip(_: type, address: str) -> None:
    ip_address(address)


Paths = Annotated[
    list[Path],
    Parameter(
        name="PATH",
        help="YAML or JSON files, folders of them, or - for standard input.",
        validator=_must_exist,
        negative=(),
    ),
]
Output = Annotated[
    Literal["text", "json"], Parameter(name=("--output", "-o"), help="The form of the output.")
]
Bind = Annotated[
    str, Parameter(help="The address for Gateways that name none.", validator=_must_be_ip)
]
PortOffset = Annotated[
    int,
    Parameter(
        help="Added to listener ports, to try ports 80 and 443 unprivileged.",
        validator=validators.Number(gte=0, lte=65534),
    ),
]
Switch = Annotated[bool, Parameter(negative=())]
