"""Which requests a path of an Ingress takes, and where it ranks among a host's routes."""

import re
from collections.abc import Iterator
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote

from ferrule.model.hostnames import ANY_HOST
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Precedence, Tier
from ferrule.model.routes import Match
from ferrule.resources.ingress import Ingress, IngressBackend
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.reader import is_for_nginx
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.host_claims import DEFAULT_RULE, is_among_challenges, one_label
from ferrule.translate.base.matches import (
    PATH_ORDER,
    match_error,
    regex_error,
    specificity,
    widened,
)
from ferrule.urls.percent_encoding import PATH

_LOOKS_LIKE_REGEX = re.compile(r"[\^+*\[\]%]")  # how Contour recognises a regex
_MAX_LENGTH = 1024
AFTER_ALL = Precedence(Tier.DEFAULT_BACKEND)


class Path(NamedTuple):
    host: str
    text: str
    type: str  # or "Default", for the default backend
    backend: IngressBackend
    field: str

    @property
    def is_challenge(self) -> bool:
        return is_among_challenges(_pattern(self.text, self.type, never_regex=True))

    @property
    def rule(self) -> str:
        """The name of this path's route in logs."""
        return DEFAULT_RULE if self.type == "Default" else quote(self.text[:128], safe=punctuation)

    @property
    def place(self) -> tuple[str, str, str]:
        """A key that is equal for two paths that match the same requests."""
        return self.host, self.text.rstrip("/") if self.type == "Prefix" else self.text, self.type


def paths_of(ingress: Ingress) -> Iterator[Path]:
    """The Ingress's paths.

    A default backend is a path on each of its own hosts and, except for nginx, on any host.
    """
    for host, path, field in ingress.paths():
        yield Path(host or ANY_HOST, path.path or "/", path.path_type, path.backend, field)
    if default := ingress.spec.default_backend:
        own = [rule.host or ANY_HOST for rule in ingress.spec.rules]
        hosts = dict.fromkeys(own if own and is_for_nginx(ingress) else [*own, ANY_HOST])
        yield from (Path(host, "/", "Default", default, "spec.defaultBackend") for host in hosts)


def uses_regexes(annotations: Annotations) -> bool:
    return bool(annotations.get(nginx.USE_REGEX) or annotations.text(nginx.REWRITE_TARGET))


class PathMatch(NamedTuple):
    match: Match
    precedence: Precedence
    error: str | None = None  # if set, the match is widened to all that the path could have meant


def _is_nginx_regex(path: Path, nginx_regex: bool) -> bool:
    return nginx_regex and path.type != "Default" and not path.is_challenge


def unchecked_match(path: Path, for_nginx: bool, nginx_regex: bool) -> tuple[Pattern, Precedence]:
    """The pattern as it is written, which may be unusable. nginx tries the longest regex first."""
    text = path.text[:_MAX_LENGTH]
    if path.type == "Default":
        return Pattern(Compare.PREFIX, "/"), AFTER_ALL
    if _is_nginx_regex(path, nginx_regex):
        return Pattern(Compare.REGEX, text), _by_length(text)
    pattern = _pattern(text, path.type, for_nginx or path.is_challenge)
    is_partial = pattern.compare is Compare.STARTS
    return pattern, _by_length(text) if is_partial else specificity(Match(pattern))


def regex_of(path: Path, for_nginx: bool, nginx_regex: bool) -> str | None:
    if _is_nginx_regex(path, nginx_regex):
        return as_nginx_reads(path.text[:_MAX_LENGTH])
    if path.type != "ImplementationSpecific":
        return None
    pattern, _ = unchecked_match(path, for_nginx, nginx_regex)
    return pattern.value if pattern.compare is Compare.REGEX else None


def match_of(path: Path, for_nginx: bool, nginx_regex: bool) -> PathMatch:
    fits = len(path.text) <= _MAX_LENGTH
    error = None if fits else f"A path takes {_MAX_LENGTH} characters at most."
    pattern, precedence = unchecked_match(path, for_nginx, nginx_regex)
    if _is_nginx_regex(path, nginx_regex):
        return _nginx_regex(path.host, pattern.value, error)
    match = Match(pattern)
    if error := error or match_error(match):
        match = widened(match)
    return PathMatch(on_host(path.host, match.path), precedence, error)


def _pattern(text: str, type: str, never_regex: bool) -> Pattern:
    if type == "Exact":
        return Pattern(Compare.EXACT, text)
    if type == "Prefix":
        return Pattern(Compare.PREFIX, text.rstrip("/") or "/")
    is_regex = not never_regex and _LOOKS_LIKE_REGEX.search(text)
    return Pattern(Compare.REGEX if is_regex else Compare.STARTS, text)


def as_nginx_reads(regex: str) -> str:
    """The regex as nginx matches it: anchored only at the start, and in any letter case."""
    return f"(?i)(?:{regex}).*"


def _nginx_regex(host: str, text: str, error: str | None) -> PathMatch:
    regex = as_nginx_reads(text)
    if why := regex_error(text) or regex_error(regex, PATH):
        error = f"The regular expression {text!r} cannot be used: {why}."
        broken = Pattern(Compare.REGEX, text if regex_error(text, PATH) else "")
        regex = f"(?i){widened(Match(broken)).path.value}"
    return PathMatch(on_host(host, Pattern(Compare.REGEX, regex)), _by_length(text), error)


def solver_precedence(path: Path) -> Precedence:
    return Precedence(Tier.ACME_SOLVER, path_length=-len(path.text))


def _by_length(text: str) -> Precedence:
    among_prefixes = PATH_ORDER.index(Compare.PREFIX)
    return Precedence(path_type=among_prefixes, path_length=-len(text), any_method=True)


def on_host(host: str, path: Pattern) -> Match:
    return Match(path, headers=one_label(host))
