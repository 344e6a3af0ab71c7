"""The two sides of a diff. Nothing is written to a cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.cli.diff_assumptions import assumed_secrets, assumed_services
from ferrule.cli.snapshot import refuse, refuse_unreadable
from ferrule.cli.sources import SourceFlags, progress
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect.applying import Json, applied
from ferrule.inspect.traffic import Traffic
from ferrule.local.reader import Reader
from ferrule.local.workspace import Workspace
from ferrule.resources import documents
from ferrule.resources.decode import decode, objects_in
from ferrule.resources.kinds import KINDS, Batch, in_force
from ferrule.translate.base.inputs import put_batch

if TYPE_CHECKING:
    from ferrule.kube.api import Api

_REQUESTS_AT_ONCE = 16


def of_files(source: SourceFlags, old: Path, new: Path) -> tuple[Traffic, World]:
    """Applies NEW as an update to OLD, so that only the differences are translated twice."""
    before = refuse_unreadable(source.translated([old]))
    assert isinstance(before, Workspace)
    with progress("Reading the changed manifests"):
        after = Workspace([new], source.store(), like=before.folder)
    refuse_unreadable(after)
    batch = {**after.folder.catalogue.take_batch()}
    changed = filter(None, map(in_force, batch.values()))
    defined = {*before.refs(), *batch}
    _put_and_commit(before.world, assumed_secrets(before.world, defined))
    _put_and_commit(before.world, assumed_services(before.world, changed, defined))
    traffic = Traffic(before.world)
    _put_and_commit(before.world, dict.fromkeys(before.refs()) | batch)
    return traffic, before.world


def _put_and_commit(world: World, batch: Batch) -> None:
    put_batch(world, batch)
    world.commit()


def _read_as_written(files: Reader) -> dict[Ref, Json]:
    """Keeps each object as it was written: a merge must know which fields were left out."""
    written: dict[Ref, Json] = {}
    for path, edit in files.read_all():
        files.apply(path, edit)
        parse = documents.parse_json if path.suffix.lower() == ".json" else documents.parse_yaml
        raws = (
            raw for document in parse(bytes(edit.splice.text)) for _, raw in objects_in(document)
        )
        written |= {decoded.ref: raw for raw in raws if (decoded := decode(raw))}
    return written


def of_cluster(source: SourceFlags, paths: Sequence[Path]) -> tuple[Traffic, World]:
    from ferrule.kube.reading import read_object

    files = Reader(paths)
    written = _read_as_written(files)
    findings = [*files.bad_files.values()]
    findings += [found for ref in files.catalogue for found in files.catalogue.findings(ref)]
    if findings:
        refuse(findings, "the API server would not take these files")
    old = source.snapshot().world
    live = source.ask_cluster(
        "Reading the objects that the files name", lambda api: _live_objects(api, written)
    )
    overlay = {ref: read_object(ref, applied(raw, live[ref])) for ref, raw in written.items()}
    new = source.snapshot(overlay=overlay).world
    assumed = assumed_services(old, filter(None, map(in_force, overlay.values())), overlay.keys())
    for world in (old, new):
        _put_and_commit(world, assumed)
    return Traffic(old), new


async def _live_objects(api: "Api", written: dict[Ref, Json]) -> dict[Ref, Json | None]:
    import asyncio  # imported late, since a diff of files does not need it

    from ferrule.kube.api import Collection

    slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def find(ref: Ref) -> Json | None:
        collection = Collection(written[ref]["apiVersion"], ref.kind, KINDS[ref.kind].plural)
        async with slots:
            return await api.find(collection.path(ref.namespace, ref.name))

    found = await asyncio.gather(*map(find, written))
    return dict(zip(written, found, strict=True))
