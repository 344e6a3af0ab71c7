"""The start that two strings share."""

from typing import AnyStr


def common_prefix(one: AnyStr, other: AnyStr) -> AnyStr:
    """Like `os.path.commonprefix`, which the core may not import."""
    for at, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return one[:at]
    return min(one, other, key=len)
