"""An old controller's settings, and what became of each."""

import re
from collections.abc import Iterator, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

T = TypeVar("T")

Fate = Literal["carried over", "needs nothing", "not carried over"]

_NO_EQUIVALENT = "Ferrule has no equivalent."
_FLAG = re.compile(r"(?:^|\s)--?([a-z][-a-z0-9_]*)(?:=(\S*)|\s+([^-\s]\S*))?")


def parse_flags(command_line: str, namespace: str) -> dict[str, str]:
    """Parses a command line. A flag with no value is "true".

    Each $(VARIABLE) is read as the namespace, since installations use no other variable.
    """
    line = re.sub(r"\$\(\w+\)(?=/|\s|$)", namespace, command_line)
    return {
        flag[1].replace("_", "-"): next(v for v in (flag[2], flag[3], "true") if v is not None)
        for flag in _FLAG.finditer(line)
    }


class Outcome(NamedTuple):
    key: str
    fate: Fate
    text: str  # where it went, or what to do without it


class Settings(Generic[T]):
    """The settings of one source, such as a ConfigMap. Those that no code handles are reported."""

    def __init__(self, source: str, values: Mapping[str, T]) -> None:
        self.source = source
        self.values = values
        self._fates: dict[str, tuple[Fate, str]] = {}

    def carried(self, where: str, *keys: str) -> None:
        self._fates.update(dict.fromkeys(keys, ("carried over", where)))

    def dropped(self, advice: str, *keys: str) -> None:
        self._fates.update(dict.fromkeys(keys, ("not carried over", advice)))

    def needless(self, *keys: str) -> None:
        """Marks settings as needing nothing, since they change no request.

        An earlier verdict stays.
        """
        for key in keys:
            self._fates.setdefault(key, ("needs nothing", ""))

    def unaccounted(self) -> list[str]:
        return [key for key in self.values if key not in self._fates]

    def outcomes(self) -> Iterator[Outcome]:
        for key in sorted(self.values):
            fate, text = self._fates.get(key, ("not carried over", _NO_EQUIVALENT))
            yield Outcome(key, fate, text)
