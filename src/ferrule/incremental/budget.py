"""Finds the claims that do not fit a limit, at a cost that does not grow with their number."""

from bisect import bisect_left
from collections.abc import Hashable
from typing import Any, NamedTuple


class Claim(NamedTuple):
    rank: Any  # the lowest is served first
    name: Hashable
    amount: int


class Queue:
    """Claims in order of rank. Those before the first that passes the limit are granted."""

    __slots__ = ("_granted", "_limit", "_used", "claims")

    def __init__(self, limit: int) -> None:
        self.claims: list[Claim] = []
        self._limit = limit
        self._granted = 0  # the number of claims, from the first, that fit
        self._used = 0

    def change(self, claim: Claim, step: int) -> list[tuple[Claim, int]]:
        """Adds (+1) or removes (-1) a claim. Returns claims newly denied (+1) or freed (-1)."""
        at = bisect_left(self.claims, claim)
        if step > 0:
            self.claims.insert(at, claim)
        else:
            del self.claims[at]
        steps = []
        if at < self._granted + (step > 0):
            self._granted += step
            self._used += step * claim.amount
        else:
            steps.append((claim, step))
        while self._used > self._limit:
            self._granted -= 1
            self._used -= self.claims[self._granted].amount
            steps.append((self.claims[self._granted], +1))
        while self._granted < len(self.claims):
            first = self.claims[self._granted]
            if self._used + first.amount > self._limit:
                break
            self._granted += 1
            self._used += first.amount
            steps.append((first, -1))
        return steps
