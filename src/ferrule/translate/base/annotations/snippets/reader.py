"""From a snippet's directives to a `Block`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ferrule.model.actions import MAX_RESPONSE_BYTES
from ferrule.model.patterns import Compare
from ferrule.model.routes import Match
from ferrule.resources.base import require
from ferrule.translate.base.annotations import parsers
from ferrule.translate.base.annotations.parsers import CAPTURE, Partly, UnsupportedError
from ferrule.translate.base.annotations.snippets import conditions, headers
from ferrule.translate.base.annotations.snippets.addresses import EVERY_ADDRESS, ip_filter
from ferrule.translate.base.annotations.snippets.blocks import (
    AddressRule,
    Block,
    Location,
    Return,
    Rewrite,
    Step,
)
from ferrule.translate.base.annotations.snippets.headers import MAX_HEADERS
from ferrule.translate.base.annotations.snippets.own_variables import OwnVariables
from ferrule.translate.base.annotations.snippets.syntax import Context, Directive, directives_in
from ferrule.translate.base.annotations.variables import SAMPLE_CONSTANTS, text_of
from ferrule.translate.base.guard_validation import networks
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.base.quotas import Quotas
from ferrule.translate.base.regex_work import regex_work
from ferrule.urls.percent_encoding import PATH, Place

REDIRECTS = (301, 302, 303, 307, 308)

_MAX_DIRECTIVES = 1024
_MAX_REGEX_WORK = Quotas().regex_work
_NO_RESPONSE = 444  # nginx closes the connection
# These protect nothing: they tune buffers, connections, caches and logs, or edit a body.
_HARMLESS = re.compile(
    r"""sub_filter\w* | chunked_transfer_encoding | gzip\w* | gunzip | brotli\w* | charset\w* | etag
    | \w*buffer(?:s|ing|_size|s_size) | proxy_(?:max_temp_file|temp_file_write)_size
    | \w+_timeout | keepalive_\w+ | (?:proxy|grpc)_socket_keepalive | tcp_no\w+ | sendfile | aio
    | proxy_cache\w* | proxy_no_cache | proxy_ignore_(?:headers|client_abort) | proxy_force_ranges
    | proxy_pass_header | proxy_next_upstream\w* | proxy_headers_hash_\w+ | proxy_ssl_server_name
    | proxy_intercept_errors | access_log | error_log | rewrite_log | opentelemetry\w* | http2_\w+
    | underscores_in_headers | ignore_invalid_headers | (?:port|server_name)_in_redirect
    | absolute_redirect | client_body_in_file_only | resolver""",
    re.VERBOSE,
)
_ALREADY_SO = ("proxy_http_version", "server_tokens", "log_not_found")
# The script in oauth2-proxy's guide. It passes on a second cookie, and Ferrule passes on all.
_SECOND_COOKIE = re.compile(
    r"""if ngx\.var\.(\w+) ~= "" then ngx\.header\["Set-Cookie"\] = "[-\w]+=" \.\. ngx\.var\.\1 """
    r"""\.\. ngx\.var\.auth_cookie:match\("\(; \.\*\)"\) end"""
)


def read_snippet(text: str, context: Context) -> Block:
    return _Reader().snippet(text, context)


def server_snippet(text: str) -> Any:
    return _Reader().reporting(text, "server")


def location_snippet(text: str) -> Any:
    return _Reader().reporting(text, "location")


def auth_snippet(text: str) -> Any:
    """Parses `auth-snippet`.

    It is in the location that calls the auth server, where a `return` stands for the answer.
    """
    reader = _Reader()
    parsed = reader.reporting(text, "location")
    block: Block = parsed.value if isinstance(parsed, Partly) else parsed
    require(not (block.addresses or block.locations), "it may only set headers, or `return` a 2xx")
    for match, outcome, _ in block.steps:
        allows = isinstance(outcome, Return) and outcome.status < 300
        require(allows and match.path == EVERYTHING.path, "it may `return` only a 2xx, in an `if`")
        require(not match.query, "the call has no query, so $arg_* is always empty")
    return parsed


class _Reader:
    def __init__(self) -> None:
        self._skipped: dict[str, None] = {}
        self._blocks: list[Block] = []
        self._count = 0
        self._variables = OwnVariables()

    def reporting(self, text: str, context: Context) -> Block | Partly:
        block = self.snippet(text, context)
        names = ", ".join(list(self._skipped)[:10])
        return Partly(block, f"has {names}, which Ferrule does not have") if names else block

    def snippet(self, text: str, context: Context) -> Block:
        directives = directives_in(text, context)
        work = regex_work(_regexes(directives), _MAX_REGEX_WORK)
        require(work <= _MAX_REGEX_WORK, "its regular expressions take too long to prepare")
        block = self._block(directives, None)
        self._variables.require_used()
        if context == "server" and block.satisfies_any:
            self._skipped["satisfy"] = None  # leaving it out is stricter
        answers = {name: "" for each in self._blocks for name in each.answers}
        for each in self._blocks:
            _check_headers(each, SAMPLE_CONSTANTS | answers)
            ip_filter(tuple(each.addresses))  # raises if the rules are too intricate
        return block

    def _block(self, directives: Iterable[Directive], within: Match | None) -> Block:
        """`within` is the match of the `location` or the `if` that the directives are in."""
        self._blocks.append(block := Block())
        for directive in directives:
            self._count += 1
            require(self._count <= _MAX_DIRECTIVES, f"it has over {_MAX_DIRECTIVES} directives")
            try:
                self._add(block, directive, within)
            except UnsupportedError:
                raise
            except ValueError as error:
                where = f"has `{directive.name[:80]}` on line {directive.line}"
                raise UnsupportedError(f"{where}, and {str(error).rstrip('.')}") from None
        return block

    def _add(self, block: Block, directive: Directive, within: Match | None) -> None:
        name, written, _, inner = directive
        arguments = self._expand_variables(name, written)
        if name == "location":
            require(within is None, "nested locations are not supported")
            match = conditions.of_location(arguments)
            own = self._block(inner or (), match)
            block.locations.append(Location(match, own, arguments[0].startswith("^~")))
        elif name == "if":
            block.steps += self._if(conditions.of_if(arguments), inner or ())
        elif inner is not None:
            raise ValueError("that is not supported")
        elif name in headers.DIRECTIVES:
            headers.DIRECTIVES[name](block, arguments)
        elif name in ("allow", "deny"):
            listed = EVERY_ADDRESS if arguments == ("all",) else networks(arguments)
            block.addresses += (AddressRule(name == "allow", network) for network in listed)
        elif name == "internal":  # it applies first, wherever it stands
            block.steps.insert(0, Step(EVERYTHING, Return(404)))
        elif name == "return":
            block.steps.append(Step(EVERYTHING, _return(arguments, within)))
        elif name == "rewrite":
            block.steps.append(_rewrite(*arguments))
        elif name == "client_max_body_size":
            block.body_size = parsers.size("".join(arguments))
        elif name in ("proxy_read_timeout", "grpc_read_timeout"):
            block.read_seconds = min(parsers.nginx_seconds("".join(arguments)), 31_536_000)
        elif name == "set":
            require(within is None, "that is not supported within `if` or `location`")
            self._variables.define(*arguments)
        elif name == "satisfy":
            block.satisfies_any = arguments == ("any",)
        elif not _is_already_so(name, arguments):
            require(_HARMLESS.fullmatch(name), "that is not supported")
            self._skipped[name[:80]] = None

    def _expand_variables(self, name: str, arguments: tuple[str, ...]) -> tuple[str, ...]:
        """The arguments with the snippet's own variables filled in.

        nginx expands no variable in a regex. A `set` expands its own.
        """
        kept = len(arguments) if name in ("set", "if", "location") else int(name == "rewrite")
        return (*arguments[:kept], *map(self._variables.filled, arguments[kept:]))

    def _if(self, match: Match, directives: Iterable[Directive]) -> list[Step]:
        block = self._block(directives, match)
        require(not (block.addresses or block.locations), "nginx allows no such directive in it")
        steps = [Step(conditions.both(match, own.match), own.outcome, block) for own in block.steps]
        block.steps = []
        ends = any(step.match == match for step in steps)
        return steps if ends or block == Block() else [*steps, Step(match, None, block)]


def _regexes(directives: Iterable[Directive]) -> Iterator[tuple[str, Place]]:
    for name, arguments, _, inner in directives:
        if name == "rewrite":
            yield from ((regex, PATH) for regex in arguments[:1])
        elif name in ("location", "if") and "~" in "".join(arguments):
            yield arguments[-1], PATH
        yield from _regexes(inner or ())


def _is_already_so(name: str, arguments: tuple[str, ...]) -> bool:
    text = " ".join(" ".join(arguments).split())
    if name == "access_by_lua_block":
        return bool(_SECOND_COOKIE.fullmatch(text))
    if name == "resolver":  # `local=on` stands for the servers in /etc/resolv.conf
        return "local=on" in arguments and all("=" in each for each in arguments)
    return name in _ALREADY_SO or (name, text) == ("proxy_ssl_verify", "off")


def _return(arguments: tuple[str, ...], within: Match | None) -> Return | Rewrite:
    code, *rest = arguments if arguments[0].isdigit() else ("302", *arguments)
    status, text = parsers.number(200, 599)(code), "".join(rest)
    if status not in REDIRECTS:
        require(len(text.encode()) <= MAX_RESPONSE_BYTES, "its body is too long")
        require("$" not in text, "a variable in its body is not supported")
        return Return(403 if status == _NO_RESPONSE else status, text)
    if not CAPTURE.search(text):
        text_of(text, SAMPLE_CONSTANTS)
        return Return(status, text)
    has_groups = within and within.path.compare is Compare.REGEX and status in (301, 302)
    require(has_groups, "only a 301 or a 302 can use the groups of a regex, and only of the path's")
    assert within
    flag = "permanent" if status == 301 else "redirect"
    return _checked(Rewrite(within.path.value, f"{text}?", flag))


def _rewrite(regex: str, target: str, flag: str = "") -> Step:
    require(flag in ("", "last", "break", "redirect", "permanent"), "its flag is unknown")
    return Step(
        conditions.of_regex(regex), _checked(Rewrite(conditions.searching(regex), target, flag))
    )


def _checked(rewrite: Rewrite) -> Rewrite:
    """Validates a rewrite, except what depends on the host, such as a redirect's origin."""
    if rewrite.redirects:
        text_of(CAPTURE.sub("", rewrite.target), SAMPLE_CONSTANTS)
    else:
        parsers.rewrite_target(rewrite.target)
    return rewrite


def _check_headers(block: Block, constants: dict[str, str]) -> None:
    edits = [*block.proxied, *block.incoming, *block.outgoing, *(each for each, _ in block.added)]
    count = len(edits) + len(block.hidden) + len(block.replacements)
    require(count <= MAX_HEADERS, f"it edits more than {MAX_HEADERS} headers")
    for name, value in edits:
        try:
            text_of(value, constants)
        except ValueError as error:
            raise UnsupportedError(f"sets {name}, and {error}") from None
