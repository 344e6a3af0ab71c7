import sys
from typing import Annotated

from cyclopts import Parameter

from ferrule.cli.ingress import IngressPort
from ferrule.cli.sources import SourceFlags
from ferrule.cli.usage import BAD_CONFIGURATION, FINE, USAGE_ERROR, Output, Paths, PortOffset


def explain(
    url: str,
    paths: Paths = (),
    /,
    *,
    method: Annotated[str, Parameter(name=("--request", "-X"))] = "GET",
    headers: Annotated[
        tuple[str, ...], Parameter(name=("--header", "-H"), negative=(), show_default=False)
    ] = (),
    gateway: str | None = None,
    source: SourceFlags = SourceFlags(),
    port_offset: PortOffset = 0,
    http_port: IngressPort = 8080,
    https_port: IngressPort = 8443,
    output: Output = "text",
) -> int:
    """Follow one request: its listener, rule, guards, backends and TLS, and who decided each.

    Exits 1 if a fault in the configuration closes the request's route.

    ```
    ferrule explain https://shop.example/orders manifests/
    ferrule explain shop.example/api -X POST -H 'x-canary: yes' --cluster
    ```

    Parameters
    ----------
    url
        http:// or https://, or for a stream tls://, tcp:// or udp://.
    method
        The request's method.
    headers
        A header, as 'Name: value'. May be repeated.
    gateway
        NAMESPACE/NAME of the Gateway to ask, where several have the port.
    """
    from msgspec.structs import replace

    from ferrule.cli.answering import print_json, world_of
    from ferrule.cli.explain_text import print_explanation
    from ferrule.cli.printing import Terminal
    from ferrule.inspect.explain import explain as follow
    from ferrule.inspect.requests import RequestError, parse_request

    try:
        request = parse_request(url, method, headers)
    except RequestError as error:
        Terminal(sys.stderr).line(str(error))
        return USAGE_ERROR
    settings = replace(source.settings(http_port, https_port), port_offset=port_offset)
    answer = follow(world_of(source, paths, settings), request, gateway)
    if output == "json":
        print_json(answer)
    else:
        print_explanation(Terminal(), answer)
    return BAD_CONFIGURATION if answer.outcome == "closed" else FINE
