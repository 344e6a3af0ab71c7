"""`ferrule proxy`: the commands that ask a running proxy."""

import json
import re
import sys
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from ferrule.cli.sources import SourceFlags
from ferrule.cli.usage import (
    BAD_CONFIGURATION,
    FINE,
    USAGE_ERROR,
    Context,
    DataOutput,
    Kubeconfig,
    Output,
    Switch,
    fail,
    must_be_address,
)
from ferrule.core.ref import Ref

if TYPE_CHECKING:
    from ferrule.cli.proxy_client import Request

proxy = App(
    name="proxy", sort_key=7.5, help="Ask a Gateway's running proxies, under `run` or in a cluster."
)

# Envoy's loggers for connections, TLS, DNS and health checks. Most others print requests' headers.
_CREDENTIAL_FREE = ("client", "conn_handler", "connection", "dns", "hc", "pool", "upstream")
_DAY = 86_400


def _must_be_gateway(_: type, text: str) -> None:
    if not re.fullmatch(r"([-a-z0-9]+/)?[-.a-z0-9]+", text):
        raise ValueError("Give a namespace and a name, like infra/edge.")


def _must_be_regex(_: type, text: str) -> None:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"It is no regular expression: {error}.") from None


Gateway = Annotated[
    str,
    Parameter(
        help="NAMESPACE/NAME of the Gateway. A name alone is in `default`.",
        validator=_must_be_gateway,
    ),
]


@Parameter(name="*")
@dataclass(frozen=True)
class Where:
    admin_address: Annotated[
        str, Parameter(help="The admin address of `ferrule run`.", validator=must_be_address)
    ] = "127.0.0.1:9900"
    cluster: Annotated[Switch, Parameter(help="Ask the proxies in a cluster.")] = False
    kubeconfig: Kubeconfig = None
    context: Context = None
    pod: Annotated[str | None, Parameter(help="Ask only this proxy Pod.")] = None

    def ask(
        self, gateway: str, request: "Request", *, just_one: bool = False
    ) -> tuple[dict[str, str], int]:
        """Each proxy's answer, and the exit status, which tells whether all have answered."""
        import asyncio

        from ferrule.cli.printing import warn
        from ferrule.cli.proxy_client import ProxyError, ask_local, ask_pods

        if not self.cluster and (self.kubeconfig or self.context or self.pod):
            fail("--kubeconfig, --context and --pod go with --cluster.", USAGE_ERROR)
        namespace, _, name = gateway.rpartition("/")
        ref = Ref("Gateway", namespace or "default", name)
        try:
            if self.cluster:
                answers = SourceFlags(True, self.kubeconfig, self.context).ask_cluster(
                    "Asking the proxies",
                    lambda api: ask_pods(api, ref, request, self.pod, just_one),
                )
            else:
                answers = asyncio.run(ask_local(self.admin_address, ref, request))
        except ProxyError as error:
            fail(str(error), BAD_CONFIGURATION)
        texts = {name: text for name, text in answers.items() if isinstance(text, str)}
        for name in sorted(answers.keys() - texts.keys()):
            warn(f"{name}: {answers[name]}")
        if not texts:
            sys.exit(BAD_CONFIGURATION)
        return texts, FINE if len(texts) == len(answers) else BAD_CONFIGURATION


@proxy.command
def config(gateway: Gateway, /, *, where: Where = Where(), output: DataOutput = "yaml") -> int:
    """Print the configuration that one proxy is using, with private keys and credentials redacted.

    ```
    ferrule proxy config infra/edge
    ferrule proxy config infra/edge --cluster -o json
    ```
    """
    from ferrule.cli.printing import print_data
    from ferrule.cli.proxy_client import Request
    from ferrule.envoy.admin_replies import dynamic_resources
    from ferrule.envoy.render import Renderer

    request = Request("GET", "/config_dump", {"include_eds": ""})
    dumps, status = where.ask(gateway, request, just_one=True)
    resources = {name: dynamic_resources(json.loads(dump)) for name, dump in dumps.items()}
    print_data({name: Renderer().sections(own) for name, own in resources.items()}, output)
    return status


@proxy.command
def endpoints(
    gateway: Gateway,
    /,
    *,
    backend: str | None = None,
    where: Where = Where(),
    output: Output = "text",
) -> int:
    """List each backend's endpoints with their health, requests and failures, over all proxies.

    ```
    ferrule proxy endpoints infra/edge --cluster --backend shop/orders
    ```

    Parameters
    ----------
    backend
        List only the endpoints of this Service, as NAMESPACE/NAME.
    """
    from ferrule.cli.printing import Terminal, print_json
    from ferrule.cli.proxy_client import Request
    from ferrule.envoy import admin_replies

    replies, status = where.ask(gateway, Request("GET", "/clusters", {"format": "json"}))
    rows = admin_replies.endpoints({name: json.loads(text) for name, text in replies.items()})
    if backend:
        rows = [row for row in rows if backend.replace(".", "_") in row.backend.split("+")]
        if not rows:
            fail(f"No route of {gateway} leads to {backend}.", BAD_CONFIGURATION)
    if output == "json":
        print_json({"endpoints": rows})
        return status
    table = [(("BACKEND", "ADDRESS", "POD", "HEALTH", "REQUESTS", "FAILURES"), "bold")]
    for row in rows:
        health = ", ".join(
            state if count == len(replies) else f"{state} for {count} of {len(replies)} proxies"
            for state, count in row.health.items()
        )
        share = f" ({row.failures / row.requests:.0%})" if row.failures else ""
        counts = f"{row.requests:,}", f"{row.failures:,}{share}"
        style = "red" if health != "healthy" else "yellow" if row.failures else ""
        table.append(((row.backend, row.address or "-", row.pod or "-", health, *counts), style))
    widths = [max(map(len, column)) for column in zip(*(cells for cells, _ in table), strict=True)]
    terminal = Terminal()
    for cells, style in table:
        terminal.line(("  ".join(map(str.ljust, cells, widths)).rstrip(), style))
    return status


@proxy.command
def stats(
    gateway: Gateway,
    /,
    *,
    match: Annotated[str, Parameter(validator=_must_be_regex, show_default=False)] = "",
    where: Where = Where(),
    output: Output = "text",
) -> int:
    """Print each proxy's metrics, as Prometheus would scrape them.

    ```
    ferrule proxy stats infra/edge --match failures_total
    ```

    Parameters
    ----------
    match
        Print only the series whose name or labels match this regular expression.
    """
    from prometheus_client.parser import text_string_to_metric_families

    from ferrule.cli.printing import Terminal, print_json
    from ferrule.cli.proxy_client import Request

    replies, status = where.ask(gateway, Request("GET", "/stats/prometheus"))
    series = {
        name: [line for line in re.findall(r"(?m)^[^#\n].*", text) if re.search(match, line)]
        for name, text in replies.items()
    }
    if output == "json":
        samples = [
            {"proxy": name, "name": each.name, "labels": each.labels, "value": each.value}
            for name, lines in series.items()
            for family in text_string_to_metric_families("\n".join(lines))
            for each in family.samples
        ]
        print_json({"stats": samples})
        return status
    terminal = Terminal()
    for name, lines in series.items():
        terminal.line((f"# {name}", "bold"))
        for line in lines:
            terminal.line(line)
    return status


@proxy.command
def log_level(
    gateway: Gateway,
    level: Literal["trace", "debug", "info", "warning", "error"] | None = None,
    /,
    *,
    seconds: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=_DAY))] = 300,
    component: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    where: Where = Where(),
) -> int:
    """Show the proxies' log levels, or set one for a while. Each proxy reverts it by itself.

    ```
    ferrule proxy log-level infra/edge debug --seconds 60
    ferrule proxy log-level infra/edge debug --component jwt --cluster
    ```

    Parameters
    ----------
    level
        The level to set.
    seconds
        How long until all levels revert.
    component
        An Envoy logger to set, like `http`, which may log credentials. May be repeated. By
        default, those of connections, TLS, DNS and health checks, which log none.
    """
    from ferrule.cli.printing import Terminal
    from ferrule.cli.proxy_client import Request
    from ferrule.envoy.admin_access import SECONDS_HEADER
    from ferrule.envoy.admin_replies import log_levels

    request = Request("POST", "/logging")
    if level:
        paths = ",".join(f"{name}:{level}" for name in component or _CREDENTIAL_FREE)
        request = request._replace(query={"paths": paths}, headers={SECONDS_HEADER: str(seconds)})
    if level and component:
        listings, _ = where.ask(gateway, Request("POST", "/logging"), just_one=True)
        known = log_levels(*listings.values())
        if unknown := [name for name in component if name not in known]:
            fail(f"Envoy has no logger {unknown[0]}. It has: {', '.join(known)}.", USAGE_ERROR)
    replies, status = where.ask(gateway, request)
    terminal = Terminal()
    for name, reply in replies.items():
        levels = log_levels(reply)
        (usual, _), *others = Counter(levels.values()).most_common()
        groups = (
            f"{other} for {', '.join(each for each, own in levels.items() if own == other)}; "
            for other, _ in others
        )
        terminal.line((name, "bold"), "  ", *groups, f"otherwise {usual}" if others else usual)
    if level:
        terminal.line(f"The levels revert in {seconds} s.")
    return status
