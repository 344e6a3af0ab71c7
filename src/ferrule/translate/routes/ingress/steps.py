"""What a snippet's `return` and `rewrite` mean for a route, apart from any Ingress."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.model.actions import Redirect, Respond
from ferrule.model.edits import NO_EDITS, HeaderEdits
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match
from ferrule.resources.base import require
from ferrule.translate.base.annotations.parsers import CAPTURE, fixed_url, rewrite_target
from ferrule.translate.base.annotations.snippets.blocks import Return, Rewrite, Step
from ferrule.translate.base.annotations.snippets.reader import REDIRECTS
from ferrule.translate.base.annotations.variables import text_of
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.routes.ingress.rewrites import parse_redirect, path_rewrite
from ferrule.urls.matching import path_covers, path_passes
from ferrule.urls.percent_encoding import PATH
from ferrule.urls.readings import common_start
from ferrule.urls.regex_rewrite import loosened, path_regex

# An Ingress's regex that only names a prefix, as ingress-nginx's guide to rewrites has them.
_PREFIX_REGEX = re.compile(
    r"\(\?i\)\(\?:(?P<prefix>[-\w/]*?)(?P<segments>\(/\|\$\))?(?:/\?)?(?:\(\.\*\)|\.\*)?\)\.\*"
)
_ORIGIN = re.compile(
    r"(?:(?P<scheme>https?|\$scheme)://(?P<host>\$[a-z_]+|[^/$?]+))?(?P<path>.*)", re.DOTALL
)


def in_order(steps: Sequence[Step]) -> list[Step]:
    """The steps in the order in which their routes are tried.

    nginx stops at the first `return` or `rewrite`. Otherwise the last `if` that holds counts.
    """
    ending: list[Step] = []
    for step in (step for step in steps if step.outcome):
        ending.append(step)
        if step.match == EVERYTHING:
            return ending
    return ending + [step for step in reversed(steps) if not step.outcome]


def within(place: Match, step: Match, forwards: bool) -> Match:
    """The requests of a location to which a step applies.

    A route has one path, so the location's path becomes a test of the `:path` header. The test is
    strict if the step forwards. Otherwise it also takes paths that a backend may read as the
    location's.
    """
    match = Match(step.path, None, place.headers + step.headers, place.query + step.query)
    if step.path == EVERYTHING.path:
        return replace(match, path=place.path)
    if Match(place.path).takes_everything or path_covers(place.path, step.path):
        return match
    regex = _strictly(place.path) if forwards else f"{_path_header_regex(place.path)}|[^?]*;.*"
    return replace(match, headers=(*match.headers, (":path", Pattern(Compare.REGEX, regex))))


def _strictly(path: Pattern) -> str:
    if path.compare is not Compare.REGEX:
        return rf"(?:{path_regex(path)})(?:\?.*)?"
    plain = _PREFIX_REGEX.fullmatch(path.value)
    require(plain, "a rewrite or an `if` on the path cannot be used under this regex")
    assert plain
    return f"(?i){plain['prefix']}{'(?:[/?].*)?' if plain['segments'] else '.*'}"


def _path_header_regex(path: Pattern) -> str:
    """A `:path` regex for every reading of the path. It allows a query, even after a `$`."""
    regex = re.sub(r"(?<![\\\[])\$(?=[|)]|$)", r"(?:\\?.*)?$", path_regex(loosened(path, PATH)))
    return rf"(?:{regex})(?:\?.*)?"


class Answer(NamedTuple):
    action: Redirect | Respond
    headers: HeaderEdits = NO_EDITS


def answer_of(outcome: Return | Rewrite, constants: Mapping[str, str], is_relative: bool) -> Answer:
    if isinstance(outcome, Rewrite):
        return _rewriting(outcome, constants, is_relative)
    if outcome.status not in REDIRECTS:
        return Answer(Respond(outcome.status, outcome.text))
    is_local = outcome.text.startswith("/") and not is_relative
    url = text_of(f"$scheme://$http_host{outcome.text}" if is_local else outcome.text, constants)
    return Answer(Respond(outcome.status), HeaderEdits(set=(("location", url),)))


def _rewriting(rewrite: Rewrite, constants: Mapping[str, str], is_relative: bool) -> Answer:
    """Only Envoy's own redirect can use a regex's groups or keep the query. It has no variables."""
    status = 301 if rewrite.flag == "permanent" else 302
    target, keeps_query = rewrite.target.removesuffix("?"), not rewrite.target.endswith("?")
    if not CAPTURE.search(target):
        if keeps_query and target.endswith("$uri"):
            target = target.removesuffix("$uri") + "$request_uri"
        # After $request_uri nginx would repeat the query, which nobody means.
        if "$request_uri" in target or not keeps_query:
            return answer_of(Return(status, target), constants, is_relative)
    parts = _ORIGIN.fullmatch(target)
    assert parts
    scheme, host, path = parts.groups()
    require("?" not in path, "a redirect that keeps the query cannot add one")
    rewrite_target(path if path.startswith("/") else f"/{path}")
    redirect = Redirect(status, infers_port=False)
    if host and not re.fullmatch(r"\$(?:best_)?(?:http_)?host", host):
        origin = fixed_url(f"http://{host}", constants["server_name"])
        redirect = replace(parse_redirect(origin, status), infers_port=False)
    scheme = scheme if scheme in ("http", "https") else None
    new_path = path_rewrite(rewrite.regex, path)
    return Answer(replace(redirect, scheme=scheme, path=new_path, keeps_query=keeps_query))


class Target(NamedTuple):
    """What is known of the path that a rewrite makes."""

    start: str
    is_whole: bool

    @classmethod
    def of(cls, rewrite: Rewrite) -> "Target":
        start, *rest = CAPTURE.split(rewrite.target.partition("?")[0])
        return cls(start, not rest)

    def must_match(self, path: Pattern) -> bool:
        return path_covers(
            path, Pattern(Compare.EXACT if self.is_whole else Compare.STARTS, self.start)
        )

    def may_match(self, path: Pattern) -> bool:
        if self.is_whole:
            return path_passes(loosened(path, PATH), self.start)
        own, other = common_start(Pattern(Compare.STARTS, self.start)), common_start(path)
        return own.startswith(other) or other.startswith(own)

    def avoids(self, matches: Iterable[Match]) -> bool:
        return not any(self.may_match(match.path) for match in matches)
