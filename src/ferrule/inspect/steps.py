"""An answer that grows with the configuration is worked out in steps, so that others get a turn."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

# Yields after each small piece of work, and returns the answer. The world may change at a yield.
Steps = Generator[None, None, T]
