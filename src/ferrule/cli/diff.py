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
    from ferrule.cli.answering import print_json, world_of
    from ferrule.cli.diff_overlay import before_and_after
    from ferrule.cli.diff_text import print_changes
    from ferrule.cli.printing import Terminal
    from ferrule.cli.progress import progress
    from ferrule.inspect import diff as compare

    if source.cluster and paths:
        old, new = before_and_after(source, paths)
    elif len(paths) == 2 and {*map(str, paths)} != {"-"}:
        old, new = (world_of(source, [path]) for path in paths)
    else:
        Terminal(sys.stderr).line("Give OLD and NEW, or --cluster and NEW.")
        return USAGE_ERROR
    with progress("Comparing"):
        changes = compare.diff(old, new)
    is_weaker = any(change.kind == "weaker" for change in changes)
    if output == "json":
        print_json({"weaker": is_weaker, "changes": changes})
    else:
        print_changes(Terminal(), changes)
    return BAD_CONFIGURATION if fail_on_weaker and is_weaker else FINE
