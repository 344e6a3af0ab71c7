"""msgspec's types as the structural OpenAPI schemas that the API server takes."""

from typing import Any

from msgspec import inspect as types

from ferrule.crds.glossary import GLOSSARY
from ferrule.crds.rules import RULES
from ferrule.resources.status import Condition

Schema = dict[str, Any]

# The status writer adds these, so that translation needs no clock.
_STAMPS = {
    "lastTransitionTime": {
        "description": "When the status last changed.",
        "type": "string",
        "format": "date-time",
    },
    "observedGeneration": {
        "description": "The generation of the object that this condition is about.",
        "type": "integer",
        "format": "int64",
    },
}


def schema_of(shape: types.Type, field: str = "") -> Schema:
    """Described by the field's `Meta`, else by its type's docstring, else by the glossary."""
    schema = _shape_of(shape)
    description = schema.pop("description", None) or _docstring(shape) or GLOSSARY.get(field)
    return _present(description=description) | schema


def go_pattern(pattern: str) -> str:
    return pattern.replace(r"\Z", "$")


def _shape_of(shape: types.Type) -> Schema:
    match shape:
        case types.Metadata():
            return _shape_of(shape.type) | (shape.extra_json_schema or {})
        case types.UnionType():
            return _union([each for each in shape.types if not isinstance(each, types.NoneType)])
        case types.StructType():
            return _struct(shape)
        case types.VarTupleType() | types.ListType() | types.FrozenSetType():
            items = _shape_of(shape.item_type)
            return _present(
                type="array", minItems=shape.min_length, maxItems=shape.max_length, items=items
            )
        case types.DictType():
            return _present(
                type="object",
                minProperties=shape.min_length,
                maxProperties=shape.max_length,
                additionalProperties=_shape_of(shape.value_type),
            )
        case types.StrType():
            return _present(
                type="string",
                minLength=shape.min_length,
                maxLength=shape.max_length,
                pattern=shape.pattern and go_pattern(shape.pattern),
            )
        case types.IntType() | types.FloatType():
            return _number(shape)
        case types.LiteralType():
            kind = "string" if isinstance(shape.values[0], str) else "integer"
            return {"type": kind, "enum": list(shape.values)}
        case types.BoolType():
            return {"type": "boolean"}
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
        case types.AnyType():
            return {"x-kubernetes-preserve-unknown-fields": True}
    raise TypeError(f"A CRD cannot express {shape}")


def _union(members: list[types.Type]) -> Schema:
    schemas = [_shape_of(member) for member in members]
    if len(schemas) == 1:
        return schemas[0]
    if {schema["type"] for schema in schemas} != {"integer", "string"}:
        # Left to the controller, which reports a wrong value in the object's status.
        return {"x-kubernetes-preserve-unknown-fields": True}
    limits = {key: value for schema in schemas for key, value in schema.items() if key != "type"}
    return {"x-kubernetes-int-or-string": True} | limits


def _number(shape: types.IntType | types.FloatType) -> Schema:
    return _present(
        type="integer" if isinstance(shape, types.IntType) else "number",
        minimum=shape.ge if shape.gt is None else shape.gt,
        exclusiveMinimum=shape.gt is not None or None,
        maximum=shape.le if shape.lt is None else shape.lt,
        exclusiveMaximum=shape.lt is not None or None,
    )


def _struct(shape: types.StructType) -> Schema:
    properties = {field.encode_name: _field(field) for field in shape.fields}
    rules = [{"rule": rule, "message": message} for rule, message in RULES.get(shape.cls, ())]
    return _present(
        type="object",
        required=[field.encode_name for field in shape.fields if field.required] or None,
        properties=properties | (_STAMPS if shape.cls is Condition else {}),
        **{"x-kubernetes-validations": rules or None},
    )


def _field(field: types.Field) -> Schema:
    default = field.default if isinstance(field.default, str | int | float) else None
    return schema_of(field.type, field.encode_name) | _present(default=default)


def _docstring(shape: types.Type) -> str | None:
    match shape:
        case types.StructType(cls=struct) if struct.__doc__:
            return " ".join(struct.__doc__.split())
        case types.Metadata():
            return _docstring(shape.type)
        case types.VarTupleType():
            return _docstring(shape.item_type)
        case types.UnionType():
            return _docstring(shape.types[0])
    return None


def _present(**keywords: Any) -> Schema:
    return {keyword: value for keyword, value in keywords.items() if value is not None}
