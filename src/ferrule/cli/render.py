import sys
from collections import defaultdict
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ferrule.cli.usage import BAD_CONFIGURATION, FINE, Bind, Paths, PortOffset

_SECTIONS = {
    "LISTENER": "listeners",
    "ROUTES": "routes",
    "CLUSTER": "clusters",
    "ENDPOINTS": "endpoints",
    "SECRET": "secrets",
    "SCOPE": "scopes",
}


def render(
    paths: Paths,
    /,
    *,
    bind: Bind = "127.0.0.1",
    port_offset: PortOffset = 0,
    output: Annotated[Literal["yaml", "json"], Parameter(name=("--output", "-o"))] = "yaml",
) -> int:
    """Print each Gateway's Envoy resources, with private keys and credentials redacted.

    Parameters
    ----------
    output
        The form of the output.
    """
    import yaml

    from ferrule import compiler
    from ferrule.cli.printing import Terminal
    from ferrule.envoy.render import readable
    from ferrule.local.workspace import Workspace
    from ferrule.translate.inputs import Settings

    workspace = Workspace(paths, Settings(bind=bind, port_offset=port_offset))
    resources = workspace.build()[compiler.resources]
    findings = workspace.findings()
    errors = Terminal(sys.stderr)
    for finding in findings:
        errors.finding(finding)
    if workspace.blockers():
        return BAD_CONFIGURATION

    gateways: dict[str, dict[str, list[Any]]] = defaultdict(
        lambda: {section: [] for section in _SECTIONS.values()}
    )
    for (gateway, kind, _), resource in sorted(resources.items()):
        if resource:
            gateways[gateway.path][_SECTIONS[kind.name]].append(readable(resource))
    if output == "json":
        Terminal().json(gateways, indent=2)
    else:
        yaml.dump(dict(gateways), sys.stdout, yaml.CSafeDumper, sort_keys=False)
    return BAD_CONFIGURATION if findings else FINE
