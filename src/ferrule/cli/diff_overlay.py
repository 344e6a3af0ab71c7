"""A cluster, and the same cluster once some files have been applied to it. Nothing is written."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ferrule.cli.answering import refuse
from ferrule.cli.sources import SourceFlags
from ferrule.incremental import World
from ferrule.local.workspace import Workspace
from ferrule.resources.base import Resource
from ferrule.translate.inputs import find


def _applied(stated: Resource, live: World) -> Resource:
    """Age settles conflicts. A live object keeps its own, and an undated one is youngest."""
    found = find(live, stated.ref)
    created = found.metadata.creation_timestamp if found else None
    return replace(stated, metadata=replace(stated.metadata, creation_timestamp=created))


def before_and_after(source: SourceFlags, paths: Sequence[Path]) -> tuple[World, World]:
    files = Workspace(paths, source.settings())
    if faults := files.blockers() or files.syntax_findings():
        refuse(faults, "the API server would not take these files")
    live = source.snapshot().world
    overlay = {
        ref: _applied(stated, live)
        for ref, stated in files.folder.catalogue.take_batch().items()
        if isinstance(stated, Resource)
    }
    return live, source.snapshot(overlay=overlay).world
