"""Edits on a real disk reach a running folder, however they are made."""

import asyncio
import os
import shutil
import threading
import time
from pathlib import Path

import pytest
import watchfiles

from ferrule.local import folder, manifest, watch
from ferrule.local.folder import Folder
from tests.support.folder.disk import relink, save, save_by_renaming, write
from tests.support.folder.samples import config_map

pytestmark = pytest.mark.usefixtures("in_empty_folder")


class Following:
    """The event loop runs only while a test waits for something."""

    def __init__(self, runner, paths):
        self._runner = runner
        self.folder = Folder([Path(path) for path in paths])
        self._batches = []
        self._task = runner.get_loop().create_task(
            watch.follow(self.folder, self._take, asyncio.Lock())
        )
        assert self.until(lambda: self._batches)  # the watch has begun

    def _take(self):
        self._batches.append(self.folder.catalogue.take_batch())

    def until(self, holds):
        deadline = time.monotonic() + 10
        while not holds() and time.monotonic() < deadline:
            self._runner.run(asyncio.sleep(0.005))
            assert not self._task.done(), self._task.exception()
        return holds()

    def comes_to_serve(self, **versions):
        def served():
            latest = {ref: each for batch in self._batches for ref, each in batch.items()}
            return {ref.name: each.data["v"] for ref, each in latest.items() if each}

        return self.until(lambda: served() == versions)


@pytest.fixture
def follow(monkeypatch):
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(watch, "IDLE_MS", 20)
    monkeypatch.setattr(folder, "REMOVAL_DELAY", 0.05)
    with asyncio.Runner() as runner:
        yield lambda *paths: Following(runner, paths)


def note(name, version):
    return config_map(name, v=version)


@pytest.mark.parametrize("root", ["conf", "conf/a.yaml"])
@pytest.mark.parametrize("saving", [save, save_by_renaming])
def test_each_save_is_followed(root, saving, follow):
    save("conf/a.yaml", note("a", "1"))
    running = follow(root)
    for version in "234":
        saving("conf/a.yaml", note("a", version))
        assert running.comes_to_serve(a=version)


def test_files_and_subfolders_come_and_go(follow):
    save("conf/a.yaml", note("a", "1"))
    running = follow("conf")
    for version in "12":
        save("conf/team/deep/b.yaml", note("b", version))
        assert running.comes_to_serve(a="1", b=version)
    Path("conf/a.yaml").unlink()
    assert running.comes_to_serve(b="2")
    Path("conf/team").rename("elsewhere")
    assert running.comes_to_serve()
    assert running.folder.bad_files == {}


@pytest.mark.parametrize("replaced", ["conf", "conf/team"])
def test_a_folder_that_is_generated_anew_is_still_followed(replaced, follow):
    save("conf/team/a.yaml", note("a", "1"))
    running = follow("conf")
    shutil.rmtree(replaced)
    for version in "234":
        save("conf/team/a.yaml", note("a", version))
        assert running.comes_to_serve(a=version)


def test_a_removed_root_is_reported_until_it_returns(follow):
    save("conf/a.yaml", note("a", "1"))
    running = follow("conf")
    Path("conf").rename("elsewhere")
    assert running.until(lambda: Path("conf") in running.folder.bad_files)
    assert running.comes_to_serve(a="1")
    save("conf/a.yaml", note("a", "2"))
    assert running.comes_to_serve(a="2")
    assert running.folder.bad_files == {}


def test_a_named_file_that_goes_missing_keeps_serving(follow):
    path = save("a.yaml", note("a", "1"))
    running = follow(path)
    path.unlink()
    assert running.until(lambda: running.folder.bad_files)
    assert running.comes_to_serve(a="1")
    save(path, note("a", "2"))
    assert running.comes_to_serve(a="2")


@pytest.mark.parametrize("root", ["conf", "conf/a.yaml"])
def test_a_mounted_config_map_is_followed(root, follow):
    save("conf/..1/a.yaml", note("a", "1"))
    relink("conf/..data", "..1")
    relink("conf/a.yaml", "..data/a.yaml")
    running = follow(root)
    for old, new in ("12", "23"):
        save(f"conf/..{new}/a.yaml", note("a", new))
        relink("conf/..data", f"..{new}")
        shutil.rmtree(f"conf/..{old}")
        assert running.comes_to_serve(a=new)


def test_a_root_that_is_a_link_is_followed_to_each_release(follow):
    save("one/a.yaml", note("a", "1"))
    save("two/b.yaml", note("b", "1"))
    relink("current", "one")
    running = follow("current")
    relink("current", "two")
    assert running.comes_to_serve(b="1")
    save("two/b.yaml", note("b", "2"))
    assert running.comes_to_serve(b="2")


def test_a_link_is_followed_from_before_its_target_exists_until_it_is_removed(follow):
    save("conf/a.yaml", note("a", "1"))
    relink("conf/team", "../shared")
    running = follow("conf")
    save("shared/b.yaml", note("b", "1"))
    assert running.comes_to_serve(a="1", b="1")
    Path("conf/team").unlink()
    assert running.comes_to_serve(a="1")


def test_strange_files_do_not_stop_the_following(follow):
    save("conf/a.yaml", note("a", "1"))
    running = follow("conf")
    save(os.fsdecode(b"conf/caf\xe9/b.yaml"), note("b", "1"))
    assert running.comes_to_serve(a="1", b="1")
    os.mkfifo("conf/pipe.yaml")
    relink("conf/loop.yaml", "loop.yaml")
    write("conf/bad.yaml", "[")
    save(os.fsdecode(b"conf/caf\xe9/b.yaml"), note("b", "2"))
    assert running.comes_to_serve(a="1", b="2")
    save("conf/a.yaml", note("a", "2"))
    assert running.comes_to_serve(a="2", b="2")
    assert {path.name for path in running.folder.bad_files} == {
        "pipe.yaml",
        "loop.yaml",
        "bad.yaml",
    }


def test_a_system_that_is_out_of_watches_is_scanned_instead(follow, monkeypatch):
    def refuse(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "awatch", refuse)
    save("a.yaml", note("a", "1"))
    running = follow(".")
    save("a.yaml", note("a", "2"))
    assert running.comes_to_serve(a="2")


def test_the_event_loop_runs_while_a_file_is_parsed_and_misses_no_save(follow, monkeypatch):
    has_begun, may_end, decode = threading.Event(), threading.Event(), manifest.decode

    def slowly(raw):
        has_begun.set()
        assert may_end.wait(30)
        return decode(raw)

    save("a.yaml", note("a", "0"))
    running = follow(".")
    monkeypatch.setattr(manifest, "decode", slowly)
    save("a.yaml", note("a", "1"))
    assert running.until(has_begun.is_set)
    save("b.yaml", note("b", "1"))
    may_end.set()
    assert running.comes_to_serve(a="1", b="1")
