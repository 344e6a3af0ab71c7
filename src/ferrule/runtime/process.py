"""Signals, limits and garbage collection. They affect the whole process, so commands set them.

Every command loads this module, so it leaves asyncio to the functions that need it.
"""

import ctypes
import gc
import resource
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SLOW_SECONDS = 0.005
_OLDEST_GENERATION = 2
_M_MMAP_THRESHOLD = -3
_LARGE_BYTES = 300 << 10  # above the buffer that every TLS read asks for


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
        self._has_grown = False

    def install(self) -> None:
        gc.callbacks.append(self._on_collection)
        # By default glibc raises this threshold when a large buffer is freed, and from then on
        # keeps such buffers' memory. Other C libraries may have no mallopt.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)

    def sweep(self) -> None:
        """Frees reference cycles among frozen objects. This is one long pause, so do it rarely."""
        if self._has_grown:
            gc.unfreeze()
            gc.collect()
            self._has_grown = False

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] != _OLDEST_GENERATION:
            return
        if phase == "start":
            self._began = time.thread_time()
        elif time.thread_time() - self._began > _SLOW_SECONDS:
            gc.freeze()
            self._has_grown = True


_SWEEP_SECONDS = 3600


def on_stop_signal(action: Callable[[], object]) -> None:
    import asyncio

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, action)


async def manage_heap() -> None:
    import asyncio

    heap = Heap()
    heap.install()
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        heap.sweep()


def raise_file_limit() -> None:
    """Each watch holds a connection, and containerd starts a process with a soft limit of 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
