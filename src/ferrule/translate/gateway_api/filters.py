"""An HTTPRoute's filters. One that cannot be honoured closes its rule; none is ever skipped."""

import re
from collections.abc import Iterable

from ferrule.model.hops import Hop
from ferrule.model.routes import (
    AuthProtocol,
    Edits,
    ExternalAuth,
    HeaderEdits,
    Redirect,
    ReplacePath,
)
from ferrule.resources.filters import (
    ExternalAuthFilter,
    Filters,
    HeaderModifier,
    PathModifier,
    RequestRedirect,
)
from ferrule.resources.strings import HEADER_NAME, URL_PATH

# Editing these would let the proxy and the next server disagree on where a message ends.
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


class UnsupportedError(Exception):
    """A value that the API server admits, and that the proxy cannot honour."""


def header_names(names: Iterable[str]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(HEADER_NAME, name):
            raise UnsupportedError(f"{name!r} is not a header name.")
    return tuple(dict.fromkeys(name.lower() for name in names))


def _header_edits(
    modifier: HeaderModifier, host_may_be_set: bool
) -> tuple[HeaderEdits, str | None]:
    to_set = {each.name.lower(): each.value for each in reversed(modifier.set)}
    host = to_set.pop("host", None) if host_may_be_set else None
    to_add = tuple((each.name.lower(), each.value) for each in modifier.add)
    edits = HeaderEdits(header_names(modifier.remove), tuple(sorted(to_set.items())), to_add)
    for name in (*edits.remove, *to_set, *dict(to_add)):
        if name == "host":
            raise UnsupportedError("The Host header can only be set, and only on a request.")
        if name in _FRAMING_HEADERS:
            raise UnsupportedError(f"The header {name} is the proxy's to manage.")
    if host and not re.fullmatch(r"[-A-Za-z0-9._]+(:[0-9]+)?", host):
        raise UnsupportedError(f"{host!r} is not a host.")
    return edits, host


def edits_of(filters: Filters) -> Edits:
    request, response, host = HeaderEdits(), HeaderEdits(), None
    for each in filters:
        if each.request_header_modifier:
            request, new_host = _header_edits(each.request_header_modifier, host_may_be_set=True)
            host = new_host or host
        elif each.response_header_modifier:
            response, _ = _header_edits(each.response_header_modifier, host_may_be_set=False)
        elif each.url_rewrite:
            host = each.url_rewrite.hostname or host
    return Edits(request, response, host)


def replacement_of(path: PathModifier | None) -> ReplacePath | None:
    if path is None:
        return None
    value = path.replace_full_path or path.replace_prefix_match or "/"
    if not (value.startswith("/") and re.fullmatch(URL_PATH, value)):
        raise UnsupportedError(f"The path {value!r} must start with / and be percent-encoded.")
    return ReplacePath(value, prefix_only=path.type == "ReplacePrefixMatch")


def redirect_of(redirect: RequestRedirect) -> Redirect:
    path = replacement_of(redirect.path)
    return Redirect(redirect.status_code, redirect.scheme, redirect.hostname, redirect.port, path)


def external_auth_of(auth: ExternalAuthFilter, hop: Hop, edits_before: HeaderEdits) -> ExternalAuth:
    settings = auth.http or auth.grpc
    prefix = (auth.http and auth.http.path) or ""
    return ExternalAuth(
        hop,
        AuthProtocol[auth.protocol],
        headers_to_auth=header_names(settings.allowed_headers if settings else ()),
        headers_to_backend=header_names(auth.http.allowed_response_headers if auth.http else ()),
        path_prefix=f"/{prefix.strip('/')}".rstrip("/"),  # the request's path brings its own slash
        max_body_bytes=auth.forward_body.max_size,
        edits_before=edits_before,
    )
