"""nginx's variables in header values and URLs. Each becomes a constant or a part of a template."""

import re
from collections.abc import Mapping
from itertools import groupby

from ferrule.model.actions import HashKey, HashSource
from ferrule.model.edits import RequestHeader, Template, Text, Variable
from ferrule.model.headers import never_arrives
from ferrule.resources.base import require
from ferrule.translate.base.annotations.parsers import VARIABLE, authority, expand

Part = str | Variable | RequestHeader

_MAX_BYTES = 4096  # so that a value stays within Envoy's 16 KiB once it is escaped
_MAX_VARIABLES = 32
_OF_REQUEST: dict[str, Part] = {
    **dict.fromkeys(("scheme", "pass_access_scheme"), RequestHeader("x-forwarded-proto")),
    **dict.fromkeys(("host", "http_host", "best_http_host"), RequestHeader(":authority")),
    **dict.fromkeys(("req_id", "request_id"), RequestHeader("x-request-id")),
    **dict.fromkeys(("remote_addr", "the_real_ip"), Variable.CLIENT_IP),
    **dict.fromkeys(("server_port", "pass_port", "pass_server_port"), Variable.LOCAL_PORT),
    **dict.fromkeys(("uri", "document_uri"), Variable.PATH),
    **dict.fromkeys(("args", "query_string"), Variable.QUERY),
    "request_uri": RequestHeader(":path"),
    "request_method": RequestHeader(":method"),
    "content_type": RequestHeader("content-type"),
    "proxy_add_x_forwarded_for": RequestHeader("x-forwarded-for"),
    "server_addr": Variable.LOCAL_IP,
    "server_protocol": Variable.PROTOCOL,
    "hostname": Variable.PROXY_HOSTNAME,
    "upstream_addr": Variable.SERVER_ADDRESS,
    "ssl_protocol": Variable.TLS_VERSION,
    "ssl_cipher": Variable.TLS_CIPHER,
    "ssl_session_id": Variable.TLS_SESSION,
    "ssl_client_verify": RequestHeader("ssl-client-verify"),
    "ssl_client_s_dn": Variable.CLIENT_SUBJECT,
    "ssl_client_i_dn": Variable.CLIENT_ISSUER,
    "ssl_client_serial": Variable.CLIENT_SERIAL,
    "ssl_client_fingerprint": Variable.CLIENT_SHA1,
    "ssl_client_escaped_cert": Variable.CLIENT_CERTIFICATE,
}
# These are known once the Ingress's path is. Until then, the samples let a value be checked.
SAMPLE_CONSTANTS = dict.fromkeys(
    ("server_name", "namespace", "ingress_name", "service_name", "location_path", "proxy_host"), "a"
) | {"service_port": "1", "auth_cookie": ""}
_LONGEST_CONSTANTS = dict.fromkeys((*SAMPLE_CONSTANTS, "host"), "a" * 512)


def names_in(text: str) -> list[str]:
    return [name.strip("{}") for name in VARIABLE.findall(text)]


def header_named(variable: str, prefix: str = "http_") -> str | None:
    """The header that a variable such as $http_x_user stands for."""
    name = variable.removeprefix(prefix).lower().replace("_", "-")
    return name if variable.startswith(prefix) and name else None


def _of_request(variable: str) -> Part | None:
    if variable in _OF_REQUEST or not (header := header_named(variable)):
        return _OF_REQUEST.get(variable)
    return "" if never_arrives(header) else RequestHeader(header)


def is_known(variable: str) -> bool:
    return variable in SAMPLE_CONSTANTS or _of_request(variable) is not None


def text_of(value: str, constants: Mapping[str, Part], of_request: bool = True) -> Text:
    """A header's value. Its line breaks are folded, as a header cannot have any."""
    require(len(value.encode()) <= _MAX_BYTES, f"a value takes {_MAX_BYTES} bytes at most")
    value = " ".join(line.strip() for line in value.split("\n")) if "\n" in value else value
    require(not re.search(r"[\0-\x08\n-\x1f\x7f]", value), "a value has a control character")
    value = value.replace("$uri$is_args$args", "$request_uri").replace("$uri?$args", "$request_uri")
    names = names_in(value)
    require(len(names) <= _MAX_VARIABLES, f"a value takes {_MAX_VARIABLES} variables at most")
    found = {name: _of_request(name) for name in names} if of_request else {}
    known = {name: part for name, part in found.items() if part is not None} | dict(constants)
    parts: list[Part] = []
    for is_text, run in groupby(expand(value, known), lambda part: isinstance(part, str)):
        alike = list(run)
        parts += ["".join(map(str, alike))] if is_text else alike
    require(sum(len(str(part)) for part in parts) <= _MAX_BYTES, "a value is too long")
    is_plain = all(isinstance(part, str) for part in parts)
    return "".join(map(str, parts)) if is_plain else Template(tuple(parts))


def constant_of(value: str, constants: Mapping[str, Part]) -> str:
    return str(text_of(value, constants, of_request=False))


def template(value: str) -> str:
    """The parser of an annotation that is a header's value."""
    text_of(value, _LONGEST_CONSTANTS)
    return value


def host_of(value: str, constants: Mapping[str, Part]) -> str | None:
    """The Host header for a backend. `None` keeps the client's."""
    is_clients = re.fullmatch(r"\$(?:best_)?(?:http_)?host(?::\$server_port)?", value)
    return None if is_clients else authority(constant_of(value, constants))


def backend_host(value: str) -> str:
    host_of(value, SAMPLE_CONSTANTS)
    return value


def hash_keys(value: str) -> tuple[HashKey, ...]:
    """A hash key for each variable. The text between them is constant, so it is left out."""
    keys = tuple(map(_hash_key, names_in(value)))
    require(0 < len(keys) <= _MAX_VARIABLES, "expected variables, such as $request_uri")
    return keys


def _hash_key(variable: str) -> HashKey:
    if variable in ("remote_addr", "binary_remote_addr"):
        return HashKey(HashSource.CLIENT_ADDRESS)
    kind, _, name = variable.partition("_")
    if name and kind in ("cookie", "arg"):
        return HashKey(HashSource.COOKIE if kind == "cookie" else HashSource.QUERY, name)
    header = _of_request(variable)
    if not isinstance(header, RequestHeader):
        raise ValueError(f"${variable} is not a variable that it may use")
    return HashKey(HashSource.HEADER, header.name)
