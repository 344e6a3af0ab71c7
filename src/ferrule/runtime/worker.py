"""A thread for work that a large object can make slow: parsing, translating and reporting.

Such work is nearly always short. So the event loop first blocks on it, as on a plain call, and
goes on beside it only if it takes long. No function has to know that it could be slow.
"""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

BLOCK_SECONDS = 0.02
THREAD = ThreadPoolExecutor(1, "worker")


async def in_worker(
    work: Callable[[], T],
    meanwhile: contextlib.AbstractContextManager[object] | None = None,
) -> T:
    """Returns the result of `work`. Other tasks run only if it is slow, within `meanwhile`.

    The work has ended when this returns or raises, even if the caller is cancelled.
    """
    job = THREAD.submit(work)
    with contextlib.suppress(TimeoutError):
        job.exception(BLOCK_SECONDS)
    if not job.done():
        with meanwhile or contextlib.nullcontext():
            try:
                # Not `wrap_future(job)`, which never ends if the work raises StopIteration.
                await asyncio.wrap_future(THREAD.submit(job.exception))
            finally:
                job.exception()
    return job.result()
