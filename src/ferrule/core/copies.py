"""Saves memory where many objects hold equal values."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])
_T = TypeVar("_T")


def _cached(function: _Function) -> _Function:
    """Keeps the function's generic signature, which `lru_cache` would erase."""
    return cast("_Function", lru_cache(maxsize=1024, typed=True)(function))


@_cached
def one_copy(value: _T) -> _T:
    """Returns an equal value that was seen lately, or else `value`. Values must be immutable."""
    return value
