"""The variables that a snippet defines with `set`. Each use is replaced by the variable's text."""

import re

from ferrule.resources.base import require
from ferrule.translate.base.annotations.parsers import VARIABLE
from ferrule.translate.base.annotations.variables import is_known

_MAX_LENGTH = 8192  # a variable can double with each `set`
# ingress-nginx's own directives read these, so setting one changes what they do.
_OF_THE_CONTROLLER = re.compile(r"(proxy|pass|auth|balancer|cache|tmp|limit)\w*|cors|target")


class OwnVariables:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._used: set[str] = set()
        self._final: set[str] = set()

    def define(self, variable: str, text: str) -> None:
        name = variable.removeprefix("$")
        require(not (is_known(name) or _OF_THE_CONTROLLER.fullmatch(name)), f"${name} is nginx's")
        # nginx runs every `set` before it writes a header, wherever the directives stand.
        require(name not in self._final, f"${name} is set again after its use")
        self._texts[name] = self._expanded(_braced(text), self._used)

    def filled(self, text: str) -> str:
        return self._expanded(text, self._final) if self._texts else text

    def require_used(self) -> None:
        """Refuses a variable that is set and never used.

        It must be meant for a directive elsewhere, which may be a guard.
        """
        unused = sorted(self._texts.keys() - self._used - self._final)
        require(not unused, f"it sets ${''.join(unused[:1])}, which only nginx could use")

    def _expanded(self, text: str, seen: set[str]) -> str:
        parts, length = VARIABLE.split(text), 0
        for index, part in enumerate(parts):
            if index % 2:
                name = part.strip("{}")
                seen.update({name} & self._texts.keys())
                parts[index] = self._texts.get(name, f"${part}")
            length += len(parts[index])
            require(length <= _MAX_LENGTH, "a value is too long")
        return "".join(parts)


def _braced(text: str) -> str:
    """Writes a final $name as ${name}, so that it does not run into the text that follows."""
    return re.sub(r"\$([A-Za-z_]\w*)$", r"${\1}", text)
