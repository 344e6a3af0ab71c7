"""A spinner on standard error, for a person who is waiting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that changes the text. Where there is no terminal, nothing is written."""
    from rich.console import Console

    with Console(stderr=True, markup=False).status(doing) as status:
        yield status.update
