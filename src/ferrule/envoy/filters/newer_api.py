"""The parts of Envoy's API that are newer than the bindings in `xds-protos`."""

import pkgutil
import re
from importlib import import_module
from typing import Any

from google.protobuf import any_pb2, descriptor_pool, json_format, message_factory, text_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from xds.type.v3.typed_struct_pb2 import TypedStruct

from ferrule.envoy.resource import varint

# These messages hold serialised filters, which a TypedStruct could only hold as JSON.
_FILTER_CHAIN = """
name: "filter_chain.proto" syntax: "proto3" dependency: "google/protobuf/any.proto"
package: "envoy.extensions.filters.http.filter_chain.v3"
message_type { name: "Filter"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "typed_config" number: 2 type_name: ".google.protobuf.Any" } }
message_type { name: "FilterChain"
  field { name: "filters" number: 1 type_name: "Filter" label: LABEL_REPEATED } }
message_type { name: "FilterChainConfig" }
message_type { name: "FilterChainConfigPerRoute"
  field { name: "filter_chain" number: 1 type_name: "FilterChain" } }
"""
# Not the default pool, where they would collide with a later release of `xds-protos`.
_POOL = descriptor_pool.DescriptorPool()
_POOL.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
_FILE = _POOL.AddSerializedFile(
    text_format.Parse(_FILTER_CHAIN, FileDescriptorProto()).SerializeToString()
)
_TYPES = _FILE.message_types_by_name
FilterChainConfig: Any = message_factory.GetMessageClass(_TYPES["FilterChainConfig"])
FilterChainPerRoute: Any = message_factory.GetMessageClass(_TYPES["FilterChainConfigPerRoute"])


def _import_package(full_name: str) -> None:
    """Loads the bindings of one type's package.

    A patch may name any type of Envoy's API, and loading them all would take seconds.
    """
    if found := re.fullmatch(r"((?:envoy|udpa|xds)(?:\.[a-z]\w*)+)(?:\.[A-Z]\w*)+", full_name):
        try:
            package = import_module(found[1])
        except ImportError:
            return  # the pool then reports the unknown type
        for module in pkgutil.iter_modules(getattr(package, "__path__", ())):
            if module.name.endswith("_pb2"):
                import_module(f"{found[1]}.{module.name}")


class _BothPools:
    def FindMessageTypeByName(self, name: str) -> Descriptor:  # noqa: N802
        pool = _POOL if name.startswith(_FILE.package) else descriptor_pool.Default()
        try:
            descriptor: Descriptor = pool.FindMessageTypeByName(name)
        except KeyError:
            _import_package(name)
            descriptor = pool.FindMessageTypeByName(name)
        return descriptor


def message_class(full_name: str) -> type[Message]:
    return message_factory.GetMessageClass(_BothPools().FindMessageTypeByName(full_name))


def parse_dict(fields: dict[str, Any], into: Message) -> None:
    pools: Any = _BothPools()
    json_format.ParseDict(fields, into, descriptor_pool=pools)


def as_dict(message: Message) -> dict[str, Any]:
    """The JSON form of a message, which may hold those that are declared here."""
    pools: Any = _BothPools()
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, descriptor_pool=pools
    )


def new_message(full_name: str, **fields: Any) -> Message:
    """A message in its JSON form, which only Envoy can check."""
    message: Message = TypedStruct(type_url=f"type.googleapis.com/{full_name}", value=fields)
    return message


def with_new_fields(message: Message, **fields: Any) -> Message:
    """Adds fields that the bindings lack. Nested dictionaries are merged into nested messages."""
    return new_message(message.DESCRIPTOR.full_name, **_merged(as_dict(message), fields))


def add_budget_interval(retry_budget: Message, milliseconds: int) -> None:
    """Sets a retry budget's interval, which the bindings lack.

    A cluster is not an extension, so it cannot be a `TypedStruct`. The field is added as bytes.
    """
    interval = Duration()
    interval.FromMilliseconds(milliseconds)
    tag = b"\x1a"  # protobuf's tag of RetryBudget.budget_interval
    retry_budget.MergeFromString(_as_field(tag, interval))


def stats_matcher_field(matcher: Message) -> bytes:
    """To be merged into a serialised Cluster."""
    return _as_field(b"\xea\x03", matcher)  # protobuf's tag of Cluster.stats_matcher


def _as_field(tag: bytes, message: Message) -> bytes:
    encoded = message.SerializeToString()
    return tag + varint(len(encoded)) + encoded


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    nested = {name: _merged(old[name], value) for name, value in new.items() if name in old}
    return old | new | nested
