"""Gives Helm the schema of `gatewayClass.config`, so that a bad value changes nothing at all.

The API server would refuse it too, but only after Helm had applied the chart's other objects, and
it would drop a misspelt field with a mere warning.
"""

import json
import re

from ferrule.crds.definitions import root_schema
from ferrule.crds.schema import Schema
from ferrule.resources.gateway_config import GatewayConfig

SCHEMA_FILE = "deploy/chart/values.schema.json"
_CONFIG_LINE = re.compile(r'(?m)^( +"config": )\{.*\}$')
_OPENAPI_ONLY = ("description", "default", "format", "exclusiveMinimum", "exclusiveMaximum")


def with_config_schema(text: str) -> str:
    """Rewrites one line. The rest of the file is written by hand."""
    schema = _json_schema(root_schema(GatewayConfig)["properties"]["spec"])
    return _CONFIG_LINE.sub(lambda line: line[1] + json.dumps(schema), text)


def _json_schema(openapi: Schema) -> Schema:
    schema = {
        keyword: value
        for keyword, value in openapi.items()
        if keyword not in _OPENAPI_ONLY and not keyword.startswith("x-")
    }
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            schema[keyword] = _json_schema(schema[keyword])
    if "properties" in schema:
        fields = schema["properties"].items()
        schema["properties"] = {name: _nullable(_json_schema(field)) for name, field in fields}
        schema["additionalProperties"] = "x-kubernetes-preserve-unknown-fields" in openapi
    return schema


def _nullable(schema: Schema) -> Schema:
    """Lets the schema take null too. `--set name=null` is how a value is removed."""
    if "type" in schema:
        schema["type"] = [schema["type"], "null"]
    if "enum" in schema:
        schema["enum"] = [*schema["enum"], None]
    return schema
