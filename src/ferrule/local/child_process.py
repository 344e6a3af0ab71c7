"""Starts a child process that cannot outlive this one, even if this one is killed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

# The shell becomes the command. It leaves behind a watcher of a pipe that only this process
# holds open, and when that pipe closes, the watcher kills their process group.
_SCRIPT = 'exec 3<&0; { read -r _ <&3; kill -KILL 0; } >/dev/null 2>&1 & exec "$@" 3<&- </dev/null'


@asynccontextmanager
async def child_process(*command: str, **streams: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    """Runs a child in its own session, so that Ctrl-C reaches only the parent, which drains it."""
    process = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _SCRIPT, "ferrule-child", *command),
        stdin=asyncio.subprocess.PIPE,
        start_new_session=True,
        **streams,
    )
    try:
        yield process
    finally:
        if process.stdin:
            process.stdin.close()
        await process.wait()
