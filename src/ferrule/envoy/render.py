"""Resources as plain data for people to read, with private keys and credentials redacted.

Equal resources give equal output, so that two outputs can be compared.
"""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import any_pb2
from msgspec import Struct, structs

from ferrule.envoy.filters.newer_api import as_dict
from ferrule.envoy.resource import FCDS_WARMUP, INTERNAL_AUTHZ_PREFIX, XdsResource, XdsType, digest
from ferrule.model.guards import Credential, Guard

Data = dict[str, Any]

_SECTIONS = {
    XdsType.LISTENER: "listeners",
    XdsType.CHAIN: "chains",
    XdsType.ROUTES: "routes",
    XdsType.CLUSTER: "clusters",
    XdsType.ENDPOINTS: "endpoints",
    XdsType.SECRET: "secrets",
    XdsType.SCOPE: "scopes",
}
_INTERNAL_LISTENERS = "internalListeners"
_PUBLIC_PEM_FIELDS = ("certificate_chain", "trusted_ca", "crl")
# A running proxy's configuration has no `Credential` types, so secret fields are also recognised by
# name.
_SECRET_SOURCES = ("private_key", "secret", "users", "local_jwks")
# A manifest may hold a credential as the value of such a header, to be sent or to be matched.
_SECRET_HEADER = re.compile("authorization|^cookie$|api[-_]?key|token|secret|password", re.I)
_ONLY_COMMANDS = re.compile(r"(Bearer )?(%[A-Z_]+(\([^)]*\))?(:\d+)?%)*")
_REDACTED = "[redacted]"
# A shorter credential is redacted only as a whole string, since it occurs in others by chance.
_SHORTEST_SUBSTRING = 8
_DIGEST = re.compile(r"\b[0-9a-f]{24}\b")


def _credentials_in(value: object) -> Iterator[str]:
    if isinstance(value, Credential):
        yield value.text
    elif isinstance(value, Struct | tuple | frozenset):
        for member in structs.astuple(value) if isinstance(value, Struct) else value:
            yield from _credentials_in(member)


def _is_secret_header(name: str, value: str) -> bool:
    return bool(_SECRET_HEADER.search(name)) and not _ONLY_COMMANDS.fullmatch(value)


def as_data(resource: XdsResource) -> Data:
    """The resource in its JSON form, with nothing redacted."""
    return as_dict(any_pb2.Any(type_url=resource.kind, value=resource.body))


def _name(resource: Data) -> str:
    return str(resource.get("name") or resource.get("cluster_name", ""))


def _section(resource: Data) -> str:
    is_internal = "internal_listener" in resource and _name(resource) != FCDS_WARMUP
    return _INTERNAL_LISTENERS if is_internal else _SECTIONS[resource["@type"]]


def _named_by_content(value: Any) -> Iterator[tuple[str, Data]]:
    """The internal listeners and JWT providers, each with the digest in its name."""
    match value:
        case {"internal_listener": _, "name": str(name)} if name.startswith(INTERNAL_AUTHZ_PREFIX):
            yield name.rpartition("/")[2], value
        case {"local_jwks": _, "payload_in_metadata": str(name)}:
            yield name, value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _named_by_content(member)


def _without_digests_of_credentials(resources: list[Data]) -> list[Data]:
    """Renames resources whose name hashes a credential, as guesses could be tested against it."""
    texts = {name: json.dumps(each, sort_keys=True) for name, each in _named_by_content(resources)}
    direct = {name for name, text in texts.items() if _REDACTED in text}
    if not direct:
        return resources
    callers = {name for name, text in texts.items() if direct & {*_DIGEST.findall(text)}}
    aliases = {name: digest(_DIGEST.sub("", texts[name]).encode()) for name in direct | callers}
    text = _DIGEST.sub(lambda found: aliases.get(found[0], found[0]), json.dumps(resources))
    return list(json.loads(text))


def _in_order(value: Any) -> Any:
    """Protobuf yields a map's keys in an order that differs from run to run."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (key not in ("@type", "name"), key))
        return {key: _in_order(value[key]) for key in keys}
    return list(map(_in_order, value)) if isinstance(value, list) else value


class Renderer:
    """Redacts every `Credential` of these guards, and all inline bytes except certificates."""

    def __init__(self, guards: Iterable[Guard] = ()) -> None:
        self._credentials = set(_credentials_in(frozenset(guards)))
        self._by_prefix: dict[str, list[str]] = defaultdict(list)
        for text in self._credentials:
            if len(text) >= _SHORTEST_SUBSTRING:
                self._by_prefix[text[:_SHORTEST_SUBSTRING]].append(text)

    def sections(self, resources: Iterable[Data]) -> dict[str, list[Data]]:
        """One proxy's resources, by kind."""
        safe = _without_digests_of_credentials([self._redacted(each) for each in resources])
        sections: dict[str, list[Data]] = {section: [] for section in _SECTIONS.values()}
        for resource in sorted(_in_order(safe), key=lambda each: (_name(each), json.dumps(each))):
            sections.setdefault(_section(resource), []).append(resource)
        return sections

    def _redacted(self, value: Any, field: str = "") -> Any:
        match value:
            case str() if self._holds_credential(value):
                return _REDACTED
            case list():
                return [self._redacted(item, field) for item in value]
            case {"inline_bytes": encoded} if field in _PUBLIC_PEM_FIELDS:
                return {"inline_string": base64.b64decode(encoded).decode()}
            case {"inline_bytes": _}:
                return {"inline_string": _REDACTED}
            case {"inline_string": _} if field in _SECRET_SOURCES:
                return {"inline_string": _REDACTED}
            case {"key": _} if field == "credentials":
                return value | {"key": _REDACTED}
            case {"key": str(name), "value": str(text)} if _is_secret_header(name, text):
                return value | {"value": _REDACTED}
            case {"name": str(name), "string_match": {"exact": str(text)} as test} if (
                _is_secret_header(name, text)
            ):
                return value | {"string_match": test | {"exact": _REDACTED}}
            case dict():
                return {name: self._redacted(item, name) for name, item in value.items()}
        return value

    def _holds_credential(self, text: str) -> bool:
        return text in self._credentials or any(
            text.startswith(credential, start)
            for start in range(len(text) if self._by_prefix else 0)
            for credential in self._by_prefix.get(text[start : start + _SHORTEST_SUBSTRING], ())
        )
