"""Signals, limits and garbage collection. They affect the whole process, so commands set them.

Every command loads this module, so it leaves asyncio to the functions that need it.
"""

import ctypes
import gc
import itertools
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_SLOW_SECONDS = 0.005
_OLDEST_GENERATION = 2
_M_MMAP_THRESHOLD = -3
_LARGE_BYTES = 300 << 10  # above the buffer that every TLS read asks for
_GROWTH_TO_TRIM = 1.02
_GROWTH_TO_SWEEP = 1.25
# While the worker thread computes, the event loop waits this long after each system call.
_SWITCH_SECONDS = 0.001


@contextmanager
def long_lived() -> Iterator[None]:
    """Pauses the collector, and then freezes all objects, so that it never walks them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


class Heap:
    """Keeps the garbage collector's pauses short, and returns freed memory to the system.

    A full collection walks every object that is not frozen. So after a slow collection the
    survivors are frozen, and the next one walks only newer objects.
    """

    def __init__(self) -> None:
        self._began = 0.0
        self._known_live: int | None = None  # a count of frozen objects with no garbage in it
        self._libc = ctypes.CDLL(None)
        self._trimmed_pages = 0

    def install(self) -> None:
        gc.callbacks.append(self._on_collection)
        # By default glibc raises this threshold when a large buffer is freed, and from then on
        # keeps such buffers' memory. Other C libraries may have no mallopt.
        if mallopt := getattr(self._libc, "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)

    def trim(self) -> None:
        """Returns the gaps that lists and large responses leave. glibc frees only a heap's end."""
        malloc_trim = getattr(self._libc, "malloc_trim", None)
        if malloc_trim and _resident_pages() > self._trimmed_pages * _GROWTH_TO_TRIM:
            malloc_trim(0)
            self._trimmed_pages = _resident_pages()

    def sweep(self) -> None:
        """Frees reference cycles among frozen objects.

        This is one long pause, so it is taken only once they have grown much in number. No single
        Kubernetes object adds that many.
        """
        live = self._known_live
        if live is not None and gc.get_freeze_count() > live * _GROWTH_TO_SWEEP:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._known_live = gc.get_freeze_count()

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] != _OLDEST_GENERATION:
            return
        if phase == "start":
            self._began = time.thread_time()
        elif time.thread_time() - self._began > _SLOW_SECONDS:
            if self._known_live is None:
                self._known_live = gc.get_freeze_count()
            gc.freeze()


def _resident_pages() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1])


_TRIM_SECONDS = 2
_TRIMS_A_SWEEP = 1800


def on_stop_signal(action: Callable[[], object]) -> None:
    import asyncio

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, action)


async def manage_heap() -> None:
    import asyncio

    sys.setswitchinterval(_SWITCH_SECONDS)
    heap = Heap()
    heap.install()
    for number in itertools.count(1):
        await asyncio.sleep(_TRIM_SECONDS)
        if number % _TRIMS_A_SWEEP == 0:
            heap.sweep()
        heap.trim()


def raise_file_limit() -> None:
    """Each watch holds a connection, and containerd starts a process with a soft limit of 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
