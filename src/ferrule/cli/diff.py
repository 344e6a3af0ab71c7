import sys
from typing import Annotated

from cyclopts import Parameter

from ferrule.cli.sources import SourceFlags
from ferrule.cli.usage import BAD_CONFIGURATION, FINE, USAGE_ERROR, Output, Paths, Switch


def diff(
    paths: Annotated[Paths, Parameter(help="OLD and NEW: each a file, a folder, or -.")] = (),
    /,
    *,
    fail_on_weaker: Switch = False,
    source: SourceFlags = SourceFlags(),
    output: Output = "text",
) -> int:
    """Say what changes for traffic from OLD to NEW, with losses of auth or verification first.

    With --cluster in place of OLD, the files are laid over the live objects.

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
    from ferrule.cli.answering import print_json, warn_of_unserved
    from ferrule.cli.diff_text import print_changes
    from ferrule.cli.printing import Terminal
    from ferrule.cli.progress import progress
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
        Terminal(sys.stderr).line(("Neither side serves a route, so none was compared.", "yellow"))
    is_blind = not source.cluster and warn_of_unserved(new) and not changes
    return BAD_CONFIGURATION if fail_on_weaker and (is_weaker or is_blind) else FINE
