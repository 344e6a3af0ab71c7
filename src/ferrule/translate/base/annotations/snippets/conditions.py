"""The requests that a `location`, an `if` or a `rewrite` applies to."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from msgspec.structs import replace

from ferrule.model.patterns import Compare, Pattern, has_cookie
from ferrule.model.routes import Match
from ferrule.resources.base import require
from ferrule.translate.base.annotations.variables import header_named
from ferrule.translate.base.matches import EVERYTHING, match_error, regex_error

_ANY_PATH = re.compile(r"\^?/?(?:\(/?\.\*\)\$?|\.\*\$?)?")
_HEADERS = {
    **dict.fromkeys(("scheme", "pass_access_scheme"), "x-forwarded-proto"),
    **dict.fromkeys(("http_host", "best_http_host"), ":authority"),
    "request_method": ":method",
    "request_uri": ":path",
    "content_type": "content-type",
    "ssl_client_verify": "ssl-client-verify",
    "ssl_client_s_dn": "ssl-client-subject-dn",
    "ssl_client_i_dn": "ssl-client-issuer-dn",
}
_AFTER_HOST = r"\.?(?::[0-9]*)?$"


def searching(regex: str, ignores_case: bool = False) -> str:
    """A regex that matches a whole value, as Envoy needs, if nginx's would match any part."""
    if error := regex and regex_error(regex):
        raise ValueError(f"the regex {regex[:80]!r} cannot be used: {error}")
    is_anchored = regex.startswith("^") and "|" not in re.sub(r"\\.|\([^()]*\)", "", regex)
    return f"{'(?i)' * ignores_case}{'' if is_anchored else '.*?'}(?:{regex}).*"


def _checked(match: Match) -> Match:
    if error := match_error(match):
        raise ValueError(error[0].lower() + error[1:])
    return match


def of_regex(regex: str, ignores_case: bool = False) -> Match:
    match = _checked(Match(Pattern(Compare.REGEX, searching(regex, ignores_case))))
    return EVERYTHING if _ANY_PATH.fullmatch(regex) else match


def _of_path(compare: Compare, path: str) -> Match:
    """The match for a test of the path, which nginx compares decoded."""
    require(path.startswith("/") and len(path) <= 1024, f"{path[:80]!r} is not a path")
    match = Match(Pattern(compare, quote(path, safe="/!$&'()*+,;=:@")))
    return EVERYTHING if match.takes_everything else _checked(match)


def of_location(arguments: Sequence[str]) -> Match:
    split = re.fullmatch(r"(=|\^~|~\*?|) ?(.*)", " ".join(arguments), re.DOTALL)
    assert split
    modifier, text = split.groups()
    if modifier.startswith("~"):
        return _checked(Match(Pattern(Compare.REGEX, searching(text, modifier == "~*"))))
    return _of_path(Compare.EXACT if modifier == "=" else Compare.STARTS, text)


def of_if(arguments: Sequence[str]) -> Match:
    if len(arguments) == 1:  # nginx takes an empty value and "0" as false
        arguments = (arguments[0], "!~", "^0?$")
    is_known = len(arguments) == 3 and re.fullmatch(r"!?(?:=|~\*?)", arguments[1])
    require(is_known and arguments[0].startswith("$"), "this kind of `if` is not supported")
    variable, operator, value = arguments[0].strip("${}"), *arguments[1:]
    negated, is_regex, folds = operator[0] == "!", "~" in operator, operator[-1] == "*"
    require(is_regex or "$" not in value, "an `if` cannot compare two variables")
    if variable in ("uri", "document_uri") and not negated:
        return of_regex(value, folds) if is_regex else _of_path(Compare.EXACT, value)
    if variable == "host":
        return _on_header(":authority", _of_host(value, is_regex), negated)
    test = Pattern(Compare.EXACT, value)
    if is_regex:
        test = Pattern(Compare.REGEX, searching(value, folds))
    if header := _HEADERS.get(variable) or header_named(variable):
        return _on_header(header, test, negated)
    if variable.startswith("cookie_") and value and not is_regex:
        return _on_header(*has_cookie(f"{variable.removeprefix('cookie_')}={value}"), negated)
    is_query = re.fullmatch(r"arg_\w+", variable) and value and not (negated or is_regex)
    require(is_query, f"an `if` with ${variable[:80]} {operator} is not supported")
    return _checked(replace(EVERYTHING, query=((variable.removeprefix("arg_"), test),)))


def _of_host(value: str, is_regex: bool) -> Pattern:
    """The pattern for a test of $host.

    $host is the Host header in lower case, without its port or a final dot.
    """
    regex = value if is_regex else f"^{re.escape(value)}$"
    return Pattern(Compare.REGEX, searching(regex.replace("$", _AFTER_HOST), ignores_case=True))


def _on_header(name: str, test: Pattern, negated: bool) -> Match:
    is_name = re.fullmatch(":?[-a-z0-9]{1,256}", name)
    # Behind a trusted proxy, routes are matched before this header is cut down to the client.
    require(is_name and name != "x-forwarded-for", f"an `if` on {name[:80]} is not supported")
    test = replace(test, negated=negated, missing_is_empty=True)
    return _checked(replace(EVERYTHING, headers=((name, test),)))


def both(outer: Match, inner: Match) -> Match:
    paths = [match.path for match in (outer, inner) if match.path != EVERYTHING.path]
    require(len(paths) < 2, "a `rewrite` of some paths within an `if` on the path is not supported")
    path = paths[0] if paths else EVERYTHING.path
    return Match(path, None, outer.headers + inner.headers, outer.query + inner.query)
