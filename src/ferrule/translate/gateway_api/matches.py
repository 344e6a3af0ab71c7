"""A rule's matches, and their precedence."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from ferrule.model.headers import never_arrives
from ferrule.model.routes import Compare, Match, Pattern
from ferrule.resources.grpc_route import GrpcMatch, GrpcRule, MetadataMatch
from ferrule.resources.http_route import (
    HeaderMatch,
    PathMatch,
    QueryParamMatch,
    RouteMatch,
    RouteRule,
)
from ferrule.translate.regexes import regex_fault

Specificity = tuple[int, ...]  # the lowest wins

EVERYTHING = Match(Pattern(Compare.PREFIX, "/"))

_COMPARE = {
    "Exact": Compare.EXACT,
    "PathPrefix": Compare.PREFIX,
    "RegularExpression": Compare.REGEX,
}
# The specification leaves regexes open. Above prefixes, a catch-all / cannot hide them.
_PATH_ORDER = (Compare.EXACT, Compare.REGEX, Compare.PREFIX)
# The plain characters with which a regex starts, less one that a quantifier makes optional.
_LITERAL_START = re.compile(r"\^?((?:[A-Za-z0-9_/-](?![*?{])){1,200})")


def _pattern(match: PathMatch | HeaderMatch | MetadataMatch | QueryParamMatch) -> Pattern:
    return Pattern(_COMPARE[match.type], match.value)


def _path(match: PathMatch) -> Pattern:
    if match.type == "PathPrefix":
        return Pattern(Compare.PREFIX, match.value.rstrip("/") or "/")
    return _pattern(match)


def _headers(stated: Iterable[HeaderMatch | MetadataMatch]) -> tuple[tuple[str, Pattern], ...]:
    headers: dict[str, Pattern] = {}
    for header in stated:  # of names that differ only in case, the first counts
        headers.setdefault(header.name.lower(), _pattern(header))
    return tuple(headers.items())


def specificity(match: Match) -> Specificity:
    return (
        _PATH_ORDER.index(match.path.compare),
        -len(unquote(match.path.value)),
        match.method is None,
        -len(match.headers),
        -len(match.query),
    )


def _http_match(stated: RouteMatch) -> tuple[Match, Specificity]:
    query = tuple((param.name, _pattern(param)) for param in stated.query_params)
    match = Match(_path(stated.path), stated.method, _headers(stated.headers), query)
    return EVERYTHING if match == EVERYTHING else match, specificity(match)


def _grpc_match(stated: GrpcMatch) -> tuple[Match, Specificity]:
    headers = _headers(stated.headers)
    if stated.method is None:
        match = Match(EVERYTHING.path, headers=headers)
        return match, specificity(match)
    service, method = stated.method.service or "", stated.method.method or ""
    if stated.method.type == "RegularExpression":
        service_regex, method_regex = (
            f"(?:{each.removeprefix('^').removesuffix('$') or '[^/]+'})"
            for each in (service, method)
        )
        path = Pattern(Compare.REGEX, f"/{service_regex}/{method_regex}")
    elif service:
        whole = f"/{service.lstrip('.')}/{method}".rstrip("/")
        path = Pattern(Compare.EXACT if method else Compare.PREFIX, whole)
    else:
        path = Pattern(Compare.REGEX, f"/[^/]+/{method}")
    # Ranked with the HTTP regexes: above the prefixes, and among themselves by their names.
    rank = (_PATH_ORDER.index(Compare.REGEX), -len(service), -len(method), -len(headers), 0)
    return Match(path, headers=headers), rank


def matches_of(rule: RouteRule | GrpcRule) -> list[tuple[Match, Specificity]]:
    if isinstance(rule, RouteRule):
        return [_http_match(each) for each in rule.effective_matches]
    return [_grpc_match(each) for each in rule.matches or (GrpcMatch(),)]


def _fault(pattern: Pattern) -> str | None:
    return regex_fault(pattern.value) if pattern.compare is Compare.REGEX else None


def _has_parameters(path: Pattern) -> bool:
    return path.compare is not Compare.REGEX and ";" in path.value


def match_fault(match: Match) -> str | None:
    if _has_parameters(match.path):
        return "A path cannot be matched on its ;parameters."
    for name, _ in match.headers:
        if never_arrives(name):
            return f"The header {name} cannot be matched: the proxy removes it from requests."
    for pattern in (match.path, *(pattern for _, pattern in match.headers + match.query)):
        if fault := _fault(pattern):
            return f"The regular expression {pattern.value!r} cannot be used: {fault}."
    return None


def widened(match: Match) -> Match:
    """A usable match that takes every request that this one could have meant."""
    path = match.path
    if _has_parameters(path):
        path = Pattern(Compare.PREFIX, path.value.partition(";")[0].rstrip("/") or "/")
    elif _fault(path):
        literal = None if "|" in path.value else _LITERAL_START.match(path.value)
        path = Pattern(Compare.REGEX, f"{literal[1] if literal else ''}.*")
    headers = tuple(
        each for each in match.headers if not (_fault(each[1]) or never_arrives(each[0]))
    )
    query = tuple(each for each in match.query if not _fault(each[1]))
    return Match(path, match.method, headers, query)
