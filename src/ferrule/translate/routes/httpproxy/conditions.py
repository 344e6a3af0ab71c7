"""Builds a match from the conditions of a route and of the includes above it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match
from ferrule.resources.contour.common import HeaderCondition, MatchCondition, QueryCondition
from ferrule.resources.status import Problem
from ferrule.resources.strings import HEADER_NAME
from ferrule.translate.base import matches
from ferrule.translate.base.diagnostics import Diagnostics, FieldCheck, ProblemError

EVERYTHING = Match(Pattern(Compare.STARTS, "/"))

_MAX_PATH = 1024
_MAX_TESTS = 64  # of headers and query parameters, with those of the includes above
_NOT_PLAIN = re.compile(r"[^-A-Za-z0-9_/]|.(?=[*?{])")
_PSEUDO_HEADERS = ":authority|:method|:path|:scheme"

Test = tuple[str, Pattern]


class Narrowed(NamedTuple):
    """A match under more conditions. With a problem, it covers all that they might mean."""

    match: Match
    problem: Problem | None


def _one_of(name: str, check: FieldCheck, *choices: Pattern | None) -> Test:
    chosen = [choice for choice in choices if choice]
    check.require(len(chosen) == 1, f"The condition on {name} needs exactly one test.")
    return name, chosen[0]


def _require_usable(match: Match, check: FieldCheck) -> None:
    if fault := matches.match_error(match):
        raise check.error(fault)


def header_test(spec: HeaderCondition, check: FieldCheck) -> Test:
    def text(compare: Compare, value: str, negated: bool = False) -> Pattern | None:
        as_empty = negated and spec.treat_missing_as_empty
        return Pattern(compare, value, spec.ignore_case, negated, as_empty) if value else None

    name = check.matching(f"{HEADER_NAME}|{_PSEUDO_HEADERS}", spec.name.lower(), "a header name")
    test = _one_of(
        name,
        check,
        Pattern(Compare.PRESENT) if spec.present else None,
        Pattern(Compare.PRESENT, negated=True) if spec.notpresent else None,
        text(Compare.CONTAINS, spec.contains),
        text(Compare.CONTAINS, spec.notcontains, negated=True),
        text(Compare.EXACT, spec.exact),
        text(Compare.EXACT, spec.notexact, negated=True),
        Pattern(Compare.REGEX, spec.regex) if spec.regex else None,
    )
    _require_usable(replace(EVERYTHING, headers=(test,)), check)
    return test


def _query_test(spec: QueryCondition, check: FieldCheck) -> Test:
    def text(compare: Compare, value: str) -> Pattern | None:
        return Pattern(compare, value, spec.ignore_case) if value else None

    test = _one_of(
        check.matching("[!-~]{1,1024}", spec.name, "the name of a query parameter"),
        check,
        text(Compare.EXACT, spec.exact),
        text(Compare.STARTS, spec.prefix),
        text(Compare.ENDS, spec.suffix),
        text(Compare.CONTAINS, spec.contains),
        Pattern(Compare.REGEX, spec.regex) if spec.regex else None,
        Pattern(Compare.PRESENT) if spec.present else None,
    )
    _require_usable(replace(EVERYTHING, query=(test,)), check)
    return test


def _joined(earlier: tuple[Test, ...], test: Test, check: FieldCheck) -> tuple[Test, ...]:
    name, new = test
    for old in (pattern for other, pattern in earlier if other == name):
        opposed = (old.compare, old.value, old.negated) == (new.compare, new.value, not new.negated)
        check.require(not opposed, f"The conditions on {name} contradict each other.")
        both_exact = old.compare is new.compare is Compare.EXACT
        is_repeated = both_exact and not (old.negated or new.negated)
        check.require(not is_repeated, f"{name} has more than one `exact` condition.")
    return (*earlier, test)


def _paths(conditions: Iterable[MatchCondition]) -> Iterator[Pattern]:
    for condition in conditions:
        kinds = {
            Compare.STARTS: condition.prefix,
            Compare.EXACT: condition.exact,
            Compare.REGEX: condition.regex,
        }
        yield from (Pattern(compare, value) for compare, value in kinds.items() if value)


def _under(prefix: str, path: Pattern) -> Pattern:
    if path.compare is not Compare.REGEX:
        return Pattern(path.compare, re.sub("//+", "/", prefix + path.value))
    # Grouped, so that no alternative can reach outside the prefix.
    start = re.escape(prefix.rstrip("/"))
    return Pattern(Compare.REGEX, f"{start}(?:{path.value})" if start else path.value)


def _path(outer: Pattern, paths: Sequence[Pattern], check: FieldCheck, is_include: bool) -> Pattern:
    check.require(len(paths) == 1, "Set only one of `prefix`, `exact` and `regex`, once.")
    (path,) = paths
    is_allowed = path.compare is Compare.STARTS or not is_include
    check.require(is_allowed, f"An include takes a `prefix`, and no `{path.compare.value}`.")
    check.require(path.value.startswith("/"), f"{path.value!r} must start with /.")
    _require_usable(Match(path), check)
    joined = _under(outer.value, path)
    fits = len(joined.value.encode()) <= _MAX_PATH
    check.require(fits, f"A path may have {_MAX_PATH} bytes, with the prefixes above it.")
    if joined != path:
        _require_usable(Match(joined), check)
    return joined


def _is_test(condition: MatchCondition) -> bool:
    return bool(condition.header or condition.query_parameter)


def narrowed(
    outer: Match,
    conditions: Sequence[MatchCondition],
    field: str,
    diagnostics: Diagnostics,
    is_include: bool,
) -> Narrowed:
    path, headers, query = outer.path, outer.headers, outer.query
    problems: list[Problem] = []
    if configured := list(_paths(conditions)):
        kind = "IncludeError" if is_include else "RouteError"
        check = FieldCheck(kind, "PathMatchConditionsNotValid", field)
        try:
            path = _path(path, configured, check, is_include)
        except ProblemError as error:
            problems.append(error.problem)
            path = _widest(path, configured)
    for number, condition in enumerate(conditions):
        if len(headers) + len(query) + len(problems) >= _MAX_TESTS and _is_test(condition):
            message = f"A route may have {_MAX_TESTS} conditions, with those of its includes."
            problems.append(Problem("RouteError", "TooManyConditions", message, field))
            break
        where = f"{field}[{number}]"
        try:
            if condition.header:
                check = FieldCheck("RouteError", "HeaderMatchConditionsNotValid", where)
                headers = _joined(headers, header_test(condition.header, check), check)
            if condition.query_parameter:
                check = FieldCheck("RouteError", "QueryParameterMatchConditionsNotValid", where)
                query = _joined(query, _query_test(condition.query_parameter, check), check)
        except ProblemError as error:
            problems.append(error.problem)
    diagnostics.problems += problems
    return Narrowed(Match(path, None, headers, query), next(iter(problems), None))


def unchecked(outer: Match, conditions: Sequence[MatchCondition]) -> Match:
    """The first of the conditions' paths under `outer`. Their other tests are left out."""
    path = next(_paths(conditions), None)
    return replace(outer, path=_under(outer.path.value, path)) if path else outer


def regex_start(outer: Match, conditions: Sequence[MatchCondition]) -> Pattern:
    """A pattern that covers `unchecked`'s regex, and stays under `outer` even if it is invalid."""
    prefix = Pattern(Compare.STARTS, outer.path.value.rstrip("/"))
    start = _widest(prefix, [next(_paths(conditions))])
    return start if start.value else EVERYTHING.path


def joined_conditions(
    outer: tuple[MatchCondition, ...], own: Sequence[MatchCondition], problem: Problem | None
) -> tuple[MatchCondition, ...]:
    """The conditions that rank a route. An invalid route has none, so that it wins ties."""
    nonempty = (condition for condition in own if condition != MatchCondition())
    return () if problem else (*outer, *nonempty)


def _widest(outer: Pattern, paths: Sequence[Pattern]) -> Pattern:
    """The literal prefix of an invalid path, which covers every request that it could mean."""
    text = paths[0].value if len(paths) == 1 and "|" not in paths[0].value else ""
    start = _NOT_PLAIN.split(text.removeprefix("^"), maxsplit=1)[0]
    joined = _under(outer.value, Pattern(Compare.STARTS, f"/{start}" if start else ""))
    return Pattern(Compare.STARTS, joined.value[:_MAX_PATH])
