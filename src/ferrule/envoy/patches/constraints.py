"""Checks the constraints that Envoy's API states beside its fields: presence, sizes and ranges.

These are the common mistakes, found without a proxy. Envoy itself finds the others.
"""

import operator
from collections.abc import Container
from functools import cache
from typing import Any

from validate import validate_pb2

_BOUNDS = {
    "gt": (operator.gt, "above"),
    "gte": (operator.ge, "at least"),
    "lt": (operator.lt, "below"),
    "lte": (operator.le, "at most"),
}
_LEAST_SIZES = ("min_len", "min_bytes", "min_items", "min_pairs")
_MOST_SIZES = ("max_len", "max_bytes", "max_items", "max_pairs")


def check(message: Any, only: Container[str] | None = None) -> None:
    """Raises `ValueError` for the first of the message's own fields that breaks a constraint."""
    descriptor = message.DESCRIPTOR
    for oneof in _required_oneofs(descriptor):
        if not message.WhichOneof(oneof.name) and (only is None or oneof.fields[0].name in only):
            names = ", ".join(field.name for field in oneof.fields)
            raise ValueError(f"{descriptor.name} needs one of {names}")
    for field, limits in _limits_by_field(descriptor):
        if (only is None or field.name in only) and (fault := _fault(message, field, limits)):
            raise ValueError(f"{descriptor.name}.{field.name} {fault}")
    if descriptor.full_name == "envoy.config.cluster.v3.CircuitBreakers":
        priorities = [threshold.priority for threshold in message.thresholds]
        if len({*priorities}) < len(priorities):
            raise ValueError(
                "Envoy reads only the first threshold of a priority, "
                "so edit /circuit_breakers/thresholds/0"
            )


@cache
def _required_oneofs(descriptor: Any) -> list[Any]:
    return [it for it in descriptor.oneofs if it.GetOptions().Extensions[validate_pb2.required]]


@cache
def _limits_by_field(descriptor: Any) -> list[tuple[Any, dict[str, Any]]]:
    """Only the fields that have a constraint."""
    return [(field, limits) for field in descriptor.fields if (limits := _limits(field))]


def _limits(field: Any) -> dict[str, Any]:
    rules: Any = field.GetOptions().Extensions[validate_pb2.rules]
    kind = rules.WhichOneof("type")
    limits = {rule.name: limit for rule, limit in getattr(rules, kind).ListFields()} if kind else {}
    return limits | {"required": True} if rules.message.required else limits


def _fault(message: Any, field: Any, limits: dict[str, Any]) -> str | None:
    if field.has_presence and not message.HasField(field.name):
        return "is required" if limits.get("required") and not field.containing_oneof else None
    value = _plain(getattr(message, field.name))
    if limits.get("ignore_empty") and not value:
        return None
    for name, limit in limits.items():
        if name in _BOUNDS and not _BOUNDS[name][0](value, _plain(limit)):
            return f"must be {_BOUNDS[name][1]} {_plain(limit)}"
        if name in _LEAST_SIZES and len(value) < limit:
            return f"must have a length of at least {limit}"
        if name in _MOST_SIZES and len(value) > limit:
            return f"must have a length of at most {limit}"
    return None


def _plain(value: Any) -> Any:
    """A Duration as seconds, and a wrapper such as UInt32Value as what it holds."""
    name = value.DESCRIPTOR.full_name if hasattr(value, "DESCRIPTOR") else ""
    if name == "google.protobuf.Duration":
        return value.ToNanoseconds() / 1e9
    is_wrapper = name and value.DESCRIPTOR.file.name == "google/protobuf/wrappers.proto"
    return value.value if is_wrapper else value
