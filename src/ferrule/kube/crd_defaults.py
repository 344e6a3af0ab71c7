"""Drops the fields that Ferrule does not know and that only have their CRD's default.

A newer CRD may add a field with a default, which the API server then fills in on every object.
Nobody asked for that field, so it must not make the objects invalid. An unknown field with any
other value may be a guard, and stays an error.
"""

import copy
import re
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from http import HTTPStatus
from typing import Any

from ferrule.core.ref import Ref
from ferrule.kube.api import CRDS, Api, ApiError, Json
from ferrule.kube.logs import log
from ferrule.kube.reading import read_object
from ferrule.resources.decode import is_unknown_field
from ferrule.resources.kinds import KINDS, Decoded, Invalid

_Decode = Callable[[], Decoded | None]


async def _at_once(decode: _Decode) -> Decoded | None:
    return decode()


def unknown_field(decoded: Decoded | None) -> str | None:
    """The path of the unknown field that makes an object invalid, if that is the reason."""
    if isinstance(decoded, Invalid) and is_unknown_field(decoded.problem):
        return decoded.problem.field
    return None


class CrdDefaults:
    """The defaults of each CRD.

    A CRD is fetched only once one of its objects has an unknown field.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._schemas: dict[tuple[str, str], Json] = {}  # by kind and API version

    async def read_object(
        self, ref: Ref, raw: Json, run: Callable[[_Decode], Awaitable[Decoded | None]] = _at_once
    ) -> Decoded | None:
        """Raises `ApiError` where trying again may help."""
        key = ref.kind, raw["apiVersion"]
        schema = self._schemas.get(key, {})
        decoded = await run(partial(_read_without_defaults, ref, raw, schema))
        if unknown_field(decoded):  # the CRD may have changed since it was fetched
            schema = self._schemas[key] = await self._fetch_schema(*key)
            decoded = await run(partial(_read_without_defaults, ref, raw, schema))
        return decoded

    async def _fetch_schema(self, kind: str, api_version: str) -> Json:
        group, _, version = api_version.rpartition("/")
        try:
            crd = await self._api.find(CRDS.path(name=f"{KINDS[kind].plural}.{group}"))
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            log.warning("Cannot read a CRD's defaults.", extra={"kind": kind, "error": error})
            return {}
        versions = crd["spec"]["versions"] if crd else ()
        return next((v["schema"]["openAPIV3Schema"] for v in versions if v["name"] == version), {})


def _read_without_defaults(ref: Ref, raw: Json, schema: Json) -> Decoded | None:
    raw = copy.deepcopy(raw)
    while field := unknown_field(decoded := read_object(ref, raw)):
        # The same field is dropped from every item of a list, to decode once for each field.
        *parents, name = re.sub(r"\[\d+\]", "", field).split(".")
        defaulted = [
            parent
            for parent, properties in _objects_at(raw, schema, parents)
            if name in parent and _is_default(parent[name], properties.get(name, {}))
        ]
        if not defaulted:
            break
        for parent in defaulted:
            del parent[name]
    return decoded


def _objects_at(value: Any, schema: Json, path: list[str]) -> Iterator[tuple[Json, Json]]:
    """Each object at a path, through any lists on the way, with the schemas of its fields."""
    if isinstance(value, list):
        for item in value:
            yield from _objects_at(item, schema.get("items", {}), path)
    elif isinstance(value, dict):
        properties = schema.get("properties", {})
        if path:
            yield from _objects_at(value.get(path[0]), properties.get(path[0], {}), path[1:])
        else:
            yield value, properties


def _is_default(value: Any, schema: Json) -> bool:
    return "default" in schema and value == _with_defaults(schema["default"], schema)


def _with_defaults(value: Any, schema: Json) -> Any:
    """The API server also fills in the defaults of the fields inside a default."""
    if isinstance(value, list):
        return [_with_defaults(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    defaults = {name: field["default"] for name, field in properties.items() if "default" in field}
    filled = (defaults | value).items()
    return {name: _with_defaults(field, properties.get(name, {})) for name, field in filled}
