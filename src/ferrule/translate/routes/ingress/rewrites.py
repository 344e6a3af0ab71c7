"""ingress-nginx's rewrites and redirects."""

import re
from functools import partial
from urllib.parse import urlsplit

import re2
from msgspec.structs import replace

from ferrule.model.actions import Redirect, ReplacePath, RewritePath
from ferrule.model.edits import HeaderEdits, QueryEdit, RequestHeader, Template, Text, Variable
from ferrule.model.routes import Route
from ferrule.resources.base import require
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.parsers import CAPTURE, fixed_url, split_origin
from ferrule.translate.base.annotations.table import Annotation, Annotations
from ferrule.translate.listeners.ingress_paths import as_nginx_reads
from ferrule.urls.dot_segments import has_dot_segment
from ferrule.urls.percent_encoding import PATH
from ferrule.urls.regex_rewrite import of_regex

# A regex whose last group takes all that follows a slash. (?U) would make it take less.
_ENDS_IN_SEGMENTS = re.compile(r"(?!.*\(\?\w*U).*(?:/|\(/\|\$\))\(\.[*+]\)\$?")
_REQUEST_URI = "$request_uri"
_URI = RequestHeader(":path")


def rewrite_of(regex: str, target: str) -> RewritePath | Redirect:
    """`rewrite-target` replaces the whole path. A target that is a URL redirects instead."""
    origin, path = split_origin(target)
    rewrite = path_rewrite(as_nginx_reads(regex), path.partition("?")[0], regex)
    if origin:
        return replace(parse_redirect(origin, 302), path=rewrite, keeps_query="?" not in path)
    return rewrite


def with_sent_uri(route: Route) -> Route:
    """Has the route save the URI as it was sent, if a header needs it.

    $request_uri is what the client sent, but a rewrite changes the header that stands for it.
    """

    def as_sent(text: Text) -> Text:
        if isinstance(text, str):
            return text
        return Template(tuple(Variable.SENT_URI if part == _URI else part for part in text.parts))

    def each(headers: tuple[tuple[str, Text], ...]) -> tuple[tuple[str, Text], ...]:
        return tuple((name, as_sent(text)) for name, text in headers)

    def all_of(edits: HeaderEdits) -> HeaderEdits:
        return HeaderEdits(edits.remove, each(edits.set), each(edits.add))

    old, service = route.edits, route.error_service
    edits = replace(old, request=all_of(old.request), response=all_of(old.response))
    if edits == old and not service:
        return route
    service = service and replace(service, headers=each(service.headers))
    return replace(route, edits=replace(edits, saves_uri=True), error_service=service)


def query_edit(target: str) -> QueryEdit | None:
    """What a rewrite's target does to the query.

    nginx puts the request's query after the target's, unless the target ends in `?`.
    """
    _, mark, query = target.partition("?")
    return QueryEdit(query.removesuffix("?"), not target.endswith("?")) if mark else None


def path_rewrite(regex: str, path: str, as_written: str = "") -> RewritePath:
    """`regex` matches a whole path, and `path` may refer to its groups."""
    groups = re2.compile(regex).groups
    parts: list[str | int] = []
    for index, part in enumerate(CAPTURE.split(path)):
        if part and index % 3 == 0:
            parts.append(part)
        elif part and int(part) <= groups:
            parts.append(int(part))
    # Unlike the match, the rewrite sees ;parameters and may fail on them. `|.*` rewrites anyway.
    any_path = f"^(?:{of_regex(regex, PATH)}|.*)$"
    return RewritePath(any_path, tuple(parts) or ("/",), _keeps_segments(as_written, groups, parts))


def _keeps_segments(regex: str, last_group: int, parts: list[str | int]) -> bool:
    """Whether the rewrite can never produce `.` or `..`, so that Envoy need not check for them."""
    text = "".join(part for part in parts if isinstance(part, str))
    if has_dot_segment(text):
        return False
    appends_tail = parts == [text, last_group] and text.endswith("/")
    return parts == [text] or (appends_tail and bool(_ENDS_IN_SEGMENTS.fullmatch(regex)))


def redirect_of(
    annotations: Annotations, hostname: str, problems: list[Problem]
) -> Redirect | None:
    def read(url: Annotation[str], code: Annotation[int], default: int) -> Redirect | None:
        parse = partial(parse_redirect, status=annotations.get(code) or default, hostname=hostname)
        return annotations.resolve(url, parse, problems)

    temporal = read(nginx.TEMPORAL_REDIRECT, nginx.TEMPORAL_REDIRECT_CODE, 302)
    permanent = read(nginx.PERMANENT_REDIRECT, nginx.PERMANENT_REDIRECT_CODE, 301)
    return temporal or permanent


def parse_redirect(text: str, status: int, hostname: str = "") -> Redirect:
    """Redirects to exactly this URL, or keeps the path and query if it ends in $request_uri."""
    fixed = text.removesuffix(_REQUEST_URI)
    url = urlsplit(fixed_url(fixed, hostname))
    host = f"[{url.hostname}]" if ":" in (url.hostname or "") else url.hostname
    to_host = Redirect(status, url.scheme, host, url.port)
    if fixed == text:
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        return replace(to_host, path=ReplacePath(path, prefix_only=False), keeps_query=False)
    require(not url.query, f"{_REQUEST_URI} may follow only a host or a path")
    return replace(to_host, path=RewritePath("^/", (f"{url.path}/",))) if url.path else to_host


def app_root_of(annotations: Annotations) -> Redirect | None:
    root = annotations.get(nginx.APP_ROOT)
    if root is None or root == "/":
        return None
    path = ReplacePath(root, prefix_only=False)
    return Redirect(302, path=path, keeps_query=False, infers_port=False)
