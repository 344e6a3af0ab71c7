"""The commands that read the configuration once, print an answer and exit."""

import sys
from collections import defaultdict
from typing import Annotated

from cyclopts import Parameter

from ferrule.cli.sources import SourceFlags, progress
from ferrule.cli.usage import (
    BAD_CONFIGURATION,
    BIND,
    FINE,
    USAGE_ERROR,
    DataOutput,
    IngressPort,
    Output,
    Paths,
    PortOffset,
    Switch,
)
from ferrule.runtime.process import long_lived

_Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]


@long_lived()
def render(
    paths: Paths = (),
    /,
    *,
    source: SourceFlags = SourceFlags(),
    bind: Annotated[str | None, BIND] = None,
    port_offset: PortOffset = 0,
    http_port: IngressPort = 8080,
    https_port: IngressPort = 8443,
    output: DataOutput = "yaml",
) -> int:
    """Print each Gateway's Envoy resources, with private keys and credentials redacted.

    The same objects always give the same output.

    ```
    ferrule render manifests/
    ferrule render --cluster -o json
    ```
    """
    from msgspec.structs import replace

    from ferrule import xds_cache
    from ferrule.cli.printing import Terminal, print_data
    from ferrule.envoy.render import Renderer, as_data
    from ferrule.runtime.store import ObjectStore

    settings = source.settings(http_port=http_port, https_port=https_port)
    settings = replace(settings, bind=bind or settings.bind, port_offset=port_offset)
    read = source.translated(paths, ObjectStore(settings, xds_cache.PIPELINE))
    findings = read.findings()
    Terminal(sys.stderr).findings(findings)
    if read.blockers():
        return BAD_CONFIGURATION

    resources = defaultdict(list)
    for (gateway, _, _), (resource,) in xds_cache.resources.items(read.world):
        resources[gateway.path].append(as_data(resource))
    renderer = Renderer(xds_cache.served_guards(read.world))
    print_data({path: renderer.sections(resources[path]) for path in sorted(resources)}, output)
    return BAD_CONFIGURATION if findings else FINE


@long_lived()
def check(
    paths: Paths = (),
    /,
    *,
    source: SourceFlags = SourceFlags(),
    syntax_only: Switch = False,
    output: Output = "text",
) -> int:
    """Print the status that each object would get, with file and line for each problem.

    ```
    ferrule check manifests/
    helm template shop chart/ | ferrule check - --syntax-only
    ferrule check --cluster
    ```

    Parameters
    ----------
    syntax_only
        Validate each object alone, as the API server would.
    """
    from ferrule.cli.printing import Terminal, counted, finding_data, ref_data, status_data, summary
    from ferrule.local.workspace import Workspace

    source.require_paths_or_cluster(paths)
    read = (
        Workspace(paths, source.store())
        if syntax_only and not source.cluster
        else source.translated(paths, with_old_controllers=not syntax_only)
    )
    findings = read.syntax_findings() if syntax_only else read.findings()
    refs = read.refs()
    reports = {
        ref: report for ref in refs if not syntax_only and (report := read.store.report_of(ref))
    }

    terminal = Terminal()
    if output == "json":
        objects = [
            ref_data(ref) | {"file": read.file_of(ref) or None, "status": status_data(report)}
            for ref, report in reports.items()
        ]
        terminal.json({"objects": objects, "problems": [*map(finding_data, findings)]}, indent=2)
    else:
        width = max((len(str(ref)) for ref in reports), default=0)
        for ref, report in reports.items():
            terminal.line(f"{ref!s:{width}}  ", summary(report.status))
        if reports and findings:
            terminal.line()
        terminal.findings(findings)
        total = f"{counted(len(refs), 'object')}, {counted(len(findings), 'problem')}."
        terminal.line((total, "bold"))
    return BAD_CONFIGURATION if findings else FINE


@long_lived()
def explain(
    url: str,
    paths: Paths = (),
    /,
    *,
    method: Annotated[str, Parameter(name=("--request", "-X"))] = "GET",
    headers: Annotated[
        tuple[str, ...], Parameter(name=("--header", "-H"), negative=(), show_default=False)
    ] = (),
    claims: Annotated[_Repeated, Parameter(name="--claim")] = (),
    user: str | None = None,
    api_client: str | None = None,
    certificate_names: Annotated[_Repeated, Parameter(name="--certificate-name")] = (),
    client_address: str | None = None,
    gateway: str | None = None,
    source: SourceFlags = SourceFlags(),
    port_offset: PortOffset = 0,
    http_port: IngressPort = 8080,
    https_port: IngressPort = 8443,
    output: Output = "text",
) -> int:
    """Follow one request: its listener, rule, guards, backends and TLS, and what set each.

    Exits 1 if a configuration error closes the request's route.

    ```
    ferrule explain https://shop.example/orders manifests/
    ferrule explain shop.example/api -X POST -H 'x-canary: yes' --cluster
    ferrule explain https://shop.example/admin manifests/ --claim groups=staff
    ```

    Parameters
    ----------
    url
        http:// or https://, or for a stream tls://, tcp:// or udp://.
    method
        The request's method.
    headers
        A header, as 'Name: value'. May be repeated.
    claims
        For an AuthPolicy's rules: a claim of the token, as NAME=VALUE. May be repeated.
    user
        For an AuthPolicy's rules: the user of basic auth.
    api_client
        For an AuthPolicy's rules: the client that has the API key.
    certificate_names
        For an AuthPolicy's rules: a DNS name or URI of the client's certificate. May be repeated.
    client_address
        For an AuthPolicy's rules: the client's IP address.
    gateway
        NAMESPACE/NAME of the Gateway to use, if several listen on the port.
    """
    from msgspec.structs import replace

    from ferrule.cli.printing import Terminal, print_json
    from ferrule.cli.snapshot import world_of
    from ferrule.cli.text import print_explanation
    from ferrule.inspect.explain import explain as follow
    from ferrule.inspect.requests import RequestError, parse_request
    from ferrule.inspect.verdicts import parse_client

    try:
        request = parse_request(url, method, headers)
        client = parse_client(claims, user, api_client, certificate_names, client_address)
    except RequestError as error:
        Terminal(sys.stderr).line(str(error))
        return USAGE_ERROR
    settings = replace(source.settings(http_port, https_port), port_offset=port_offset)
    answer = follow(world_of(source, paths, settings), request, gateway, client)
    if output == "json":
        print_json(answer)
    else:
        print_explanation(Terminal(), answer)
    return BAD_CONFIGURATION if answer.outcome == "closed" else FINE


@long_lived()
def hops(
    paths: Paths = (),
    /,
    *,
    require_verified: Switch = False,
    probe: Switch = False,
    source: SourceFlags = SourceFlags(),
    output: Output = "text",
) -> int:
    """List every outbound hop with its TLS, the object that decided it, and its expiry.

    Exits 1 if a hop is refused, or fails the probe.

    ```
    ferrule hops manifests/ --require-verified
    ferrule hops --cluster --probe
    ```

    Parameters
    ----------
    require_verified
        Exit 1 unless every hop is known, and is TLS or mutual TLS.
    probe
        Handshake with each server from this machine, as the proxy would, and report failures.
    """
    from ferrule.cli.printing import Terminal, print_json
    from ferrule.cli.probe import probe_all
    from ferrule.cli.snapshot import warn_of_omission, warn_of_unserved, world_of
    from ferrule.cli.text import print_hops
    from ferrule.inspect.hops import all_hops
    from ferrule.inspect.placement import closed_routes
    from ferrule.inspect.views import VERIFIED

    world = world_of(source, paths)
    rows = all_hops(world)
    if probe:
        with progress("Probing") as show:
            usable = {hop for _, hop in rows if hop}
            results = probe_all(
                world, usable, lambda done, total: show(f"Probed {done} of {total}")
            )
        for view, hop in rows:
            view.probes = results[hop] if hop else ()
    views = [view for view, _ in rows]
    if output == "json":
        print_json({"hops": views})
    else:
        print_hops(Terminal(), views)
    # A refused hop closes rules too, and is already listed with its fix.
    closed = [] if any(view.refusal for view in views) else closed_routes(world)
    warn_of_omission("a fault closes their rules", closed)
    is_incomplete = (bool(paths) and warn_of_unserved(world)) or bool(closed)
    fails = (require_verified and is_incomplete) or any(
        view.refusal
        or any(result.fault for result in view.probes)
        or (require_verified and view.security not in VERIFIED)
        for view in views
    )
    return BAD_CONFIGURATION if fails else FINE


@long_lived()
def diff(
    paths: Annotated[Paths, Parameter(help="OLD and NEW: each a file, a folder, or -.")] = (),
    /,
    *,
    fail_on_weaker: Switch = False,
    source: SourceFlags = SourceFlags(),
    output: Output = "text",
) -> int:
    """Say what changes for traffic from OLD to NEW, with losses of auth or verification first.

    With --cluster instead of OLD, compare the live objects before and after applying NEW.

    ```
    ferrule diff main/manifests branch/manifests --fail-on-weaker
    helm template shop chart/ | ferrule diff --cluster -
    ```

    Parameters
    ----------
    fail_on_weaker
        Exit 1 if any request loses auth or verification.
    """
    from ferrule.cli import diff_sides
    from ferrule.cli.printing import Terminal, print_json, warn
    from ferrule.cli.snapshot import warn_of_unserved
    from ferrule.cli.text import print_changes
    from ferrule.inspect import diff as compare
    from ferrule.inspect.traffic import Traffic

    if source.cluster and paths:
        old, new = diff_sides.of_cluster(source, paths)
    elif len(paths) == 2 and {*map(str, paths)} != {"-"}:
        old, new = diff_sides.of_files(source, *paths)
    else:
        Terminal(sys.stderr).line("Give OLD and NEW, or --cluster and NEW.")
        return USAGE_ERROR
    with progress("Comparing"):
        changes = compare.diff(old, Traffic(new))
    is_weaker = any(change.kind == "weaker" for change in changes)
    if output == "json":
        print_json({"weaker": is_weaker, "changes": changes})
    else:
        print_changes(Terminal(), changes)
    if not (changes or old.has_routes):
        warn("Neither side serves a route, so none was compared.")
    is_incomplete = not source.cluster and warn_of_unserved(new) and not changes
    return BAD_CONFIGURATION if fail_on_weaker and (is_weaker or is_incomplete) else FINE
