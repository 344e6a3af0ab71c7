"""What a snippet, or a block within one, asks for. Values may still have nginx's variables."""

from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ferrule.model.edits import Replacement
from ferrule.model.guards import Network
from ferrule.model.routes import Match

Header = tuple[str, str]  # a lower-case name and a value. An empty value removes the header


class AddressRule(NamedTuple):
    allows: bool
    network: Network


class Return(NamedTuple):
    status: int
    text: str = ""  # a redirect's URL, or else the body


class Rewrite(NamedTuple):
    regex: str  # over the whole path
    target: str
    flag: str  # redirect, permanent, break, last, or none

    @property
    def redirects(self) -> bool:
        is_url = self.target.startswith(("http://", "https://", "$scheme"))
        return is_url or self.flag in ("redirect", "permanent")


class Step(NamedTuple):
    """A `return` or a `rewrite`, or an `if` that only edits headers, with its condition."""

    match: Match
    outcome: Return | Rewrite | None
    block: "Block | None" = None  # of the `if`


class Location(NamedTuple):
    match: Match
    block: "Block"
    beats_regexes: bool = False  # a prefix with ^~


@dataclass
class Block:
    """The directives of a snippet, a `location` or an `if`. Only the reader changes it."""

    proxied: list[Header] = field(default_factory=list)  # proxy_set_header
    incoming: list[Header] = field(default_factory=list)  # more_set_input_headers
    outgoing: list[Header] = field(default_factory=list)  # more_set_headers
    hidden: list[str] = field(default_factory=list)  # proxy_hide_header
    added: list[tuple[Header, bool]] = field(default_factory=list)  # add_header, and its `always`
    cache_control: str = ""  # from `expires`
    content_type: str = ""  # of a `return`
    replacements: list[Replacement] = field(default_factory=list)
    # By variable, the header of the auth server's answer that `auth_request_set` puts in it.
    answers: dict[str, str] = field(default_factory=dict)
    addresses: list[AddressRule] = field(default_factory=list)  # the first that matches decides
    steps: list[Step] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    body_size: int | None = None
    read_seconds: int | None = None
    satisfies_any: bool = False
    only_refuses: bool = False  # under `satisfy: any`, its addresses do not replace a password

    @property
    def may_refuse(self) -> bool:
        return bool(self.addresses or self.steps or self.locations)

    @property
    def _inner(self) -> list["Block"]:
        blocks = (each.block for each in self.steps), (each.block for each in self.locations)
        return list(filter(None, chain(*blocks)))

    @property
    def routes(self) -> int:
        """The number of routes that each path becomes under this block."""
        return 1 + len(self.steps) + sum(location.block.routes for location in self.locations)

    @property
    def size(self) -> int:
        """The most characters of header values that one of those routes gets."""
        headers = chain(self.proxied, self.incoming, self.outgoing, (h for h, _ in self.added))
        own = sum(len(name) + len(value) for name, value in headers)
        return own + max((block.size for block in self._inner), default=0)


EMPTY = Block()
