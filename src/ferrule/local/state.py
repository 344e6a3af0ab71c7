"""What `run --state-dir` keeps over a restart: the last accepted versions, and OIDC discovery.

Each object has a file: a line for its kind, and one for each version. No file is named like a
manifest, so the folder may lie among the manifests.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from ferrule.core.ref import Ref
from ferrule.discovery import Answer, Discovery
from ferrule.resources.base import Resource
from ferrule.runtime.last_accepted.records import as_text, from_texts, record_name
from ferrule.runtime.store import ObjectStore

_PROVIDERS = "oidc-providers"
_ACCEPTED = "accepted-" + "[0-9a-f]" * 32
_RETRY_SECONDS = 1


class StateFolder:
    """Restores and saves the state. Create it before the first build, and call `run` afterwards."""

    def __init__(
        self, path: Path, store: ObjectStore, discovery: Discovery, notice: Callable[[str], None]
    ) -> None:
        self._path, self._store, self._discovery, self._notice = path, store, discovery, notice
        self._unsaved: dict[str, bytes | None] = {}  # by file name; None removes the file
        self._restored: list[Ref] = []
        self._has_work = asyncio.Event()
        self._saving = threading.Lock()
        for file in (*path.glob(_ACCEPTED), *path.glob(_PROVIDERS)):
            try:
                self._restore(file)
            except (OSError, LookupError, ValueError, msgspec.DecodeError) as error:
                notice(f"{file} cannot be read, and is ignored: {error}.")
        store.on_accepted = self._take_accepted
        discovery.on_news = self._take_answers

    def _restore(self, file: Path) -> None:
        content = file.read_bytes()
        if file.name == _PROVIDERS:
            self._discovery.restore(msgspec.json.decode(content, type=dict[str, Answer]))
            return
        self._unsaved[file.name] = None  # remove the file, unless the first build saves it again
        kind, *texts = content.decode().split("\n")
        versions = from_texts(kind, texts)
        self._store.last_accepted.restore(versions[0].ref, versions)
        self._restored.append(versions[0].ref)

    def _take_accepted(self, accepted: Mapping[Ref, Sequence[Resource]]) -> None:
        for ref, versions in accepted.items():
            lines = [ref.kind, *map(as_text, versions)]
            self._unsaved[record_name(ref)] = "\n".join(lines).encode() if versions else None
            self._has_work.set()

    def _take_answers(self) -> None:
        self._unsaved[_PROVIDERS] = msgspec.json.encode(self._discovery.known)
        self._has_work.set()

    async def run(self) -> None:
        """Saves each change, and the last ones when it is cancelled."""
        # The store now has its own copies. Drop the restored ones, or they would outlive their
        # objects' deletion.
        for ref in self._restored:
            self._store.last_accepted.restore(ref, ())
        reported = None
        try:
            while True:
                self._has_work.clear()
                failure = await asyncio.to_thread(self._save)
                if failure and failure != reported:
                    self._notice(f"Cannot write to {self._path}: {failure}. Trying again.")
                reported = failure
                await (asyncio.sleep(_RETRY_SECONDS) if failure else self._has_work.wait())
        finally:
            self._save()

    def _save(self) -> str | None:
        """Returns the cause of a failure. The event loop may add to `_unsaved` meanwhile."""
        failure = None
        with self._saving:
            for name in [*self._unsaved]:
                content = self._unsaved.pop(name)
                try:
                    _write(self._path / name, content)
                except OSError as error:
                    self._unsaved.setdefault(name, content)
                    failure = error.strerror
        return failure


def _write(file: Path, content: bytes | None) -> None:
    """Replaces or removes the file.

    If the write fails, the old file is removed: a restart must not bring back an older version,
    which may be less strict.
    """
    if content is None:
        file.unlink(missing_ok=True)
        return
    try:
        if file.exists() and file.read_bytes() == content:
            return
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (new := file.with_suffix(".new")).open("wb") as stream:
            os.fchmod(stream.fileno(), 0o600)  # an EnvoyPatch may hold a credential
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        new.replace(file)
    except OSError:
        with contextlib.suppress(OSError):
            file.unlink()
        raise
