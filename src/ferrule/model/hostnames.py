"""Hostname patterns: an exact name, `*.suffix` for any depth under it, or `*` for every host."""

from collections.abc import Iterator

ANY_HOST = "*"


def is_wildcard(pattern: str) -> bool:
    return pattern.startswith("*")


def covers(wider: str, pattern: str) -> bool:
    return wider == pattern or (is_wildcard(wider) and pattern.endswith(wider[1:]))


def intersection(one: str, other: str) -> str | None:
    if covers(one, other):
        return other
    return one if covers(other, one) else None


def covering(pattern: str) -> Iterator[str]:
    """Every pattern that covers this one, the most specific first, itself included."""
    if pattern != ANY_HOST:
        yield pattern
        suffix = pattern.removeprefix("*.")
        while suffix := suffix.partition(".")[2]:
            yield f"*.{suffix}"
    yield ANY_HOST
