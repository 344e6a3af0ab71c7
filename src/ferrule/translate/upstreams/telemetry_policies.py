"""The XTelemetryPolicy of a Gateway, and the tracing that it asks for."""

import re
from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, for_each
from ferrule.model.headers import CONTROL_HEADERS
from ferrule.model.hops import Hop
from ferrule.model.tracing import SPAN_ATTRIBUTES, SpanAttribute, Tracing
from ferrule.resources.base import GATEWAY_GROUP, Age
from ferrule.resources.filters import Fraction
from ferrule.resources.gateway import Gateway
from ferrule.resources.references import LocalRef
from ferrule.resources.status import Problem
from ferrule.resources.telemetry_policy import (
    Attribute,
    ExportHeader,
    TracingSettings,
    XTelemetryPolicy,
)
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.inputs import settings_of, table

_by_gateway: Index[Ref, tuple[Age, Ref]] = Index("telemetry_policies")
_HEADER_KEY = re.compile(r"http\.(request|response)\.header\.(.+)")


def gateway_named(target: LocalRef, namespace: str) -> Ref | None:
    is_gateway = (target.group, target.kind) == (GATEWAY_GROUP, "Gateway")
    return Gateway.named(namespace, target.name) if is_gateway else None


@for_each(table(XTelemetryPolicy), writes=[_by_gateway])
def _index_policy(world: World, ref: Ref) -> Iterator[Entry]:
    policy = table(XTelemetryPolicy).require(world, ref)
    for gateway in {gateway_named(target, ref.namespace) for target in policy.spec.target_refs}:
        if gateway:
            yield _by_gateway.entry(gateway, (policy.age, ref))


def telemetry_policy_of(world: World, gateway: Ref) -> XTelemetryPolicy | None:
    """Only the oldest applies. In a cluster, none does if the Gateway's class has `tracing`."""
    rivals = _by_gateway.get(world, gateway)
    if not rivals:
        return None
    of_class = configs_of(world, gateway).of_class
    if of_class and of_class.spec.tracing and settings_of(world).in_cluster:
        return None
    return table(XTelemetryPolicy).get(world, min(rivals)[1])


def tracing_of(settings: TracingSettings, hop: Hop, proxy_name: str) -> Tracing:
    parent = settings.parent_based_sampling
    headers = filter(_can_send, settings.provider.headers if settings.provider else ())
    return Tracing(
        hop,
        settings.service_name or proxy_name,
        _percent(settings.sampling_rate),
        follows_parent=not (parent and parent.mode == "Disabled"),
        span_name=settings.span_name or "",
        attributes=tuple(filter(None, map(_span_attribute, settings.attributes))),
        export_headers=tuple((header.name.lower(), header.value) for header in headers),
    )


def ignored_settings(settings: TracingSettings) -> Iterator[Problem]:
    """Reports unsupported settings. Tracing protects nothing, so it goes on without them."""
    parent = settings.parent_based_sampling
    if parent and _percent(parent.sampling_rate) < 100:
        message = "Envoy cannot thin out the traces that a parent sampled, so it keeps them all."
        field = "spec.tracing.parentBasedSampling.samplingRate"
        yield Problem("ResolvedRefs", "UnsupportedValue", message, field)
    for index, header in enumerate(settings.provider.headers if settings.provider else ()):
        if not _can_send(header):
            message = f"Header {header.name} is left out: Envoy cannot send it to a collector."
            field = f"spec.tracing.provider.headers[{index}]"
            yield Problem("ResolvedRefs", "UnsupportedValue", message, field)
    for index, attribute in enumerate(settings.attributes):
        if _span_attribute(attribute) is None:
            message = f"Attribute {attribute.name} is left out: Ferrule cannot read its source."
            field = f"spec.tracing.attributes[{index}]"
            yield Problem("ResolvedRefs", "UnsupportedValue", message, field)


def _can_send(header: ExportHeader) -> bool:
    """Whether Envoy can send the header.

    It parses a value with a % as a format string, but then sends it with its escapes.
    """
    return "%" not in header.value and header.name.lower() not in CONTROL_HEADERS


def _percent(rate: Fraction | None) -> float:
    return 100 * rate.numerator / rate.denominator if rate else 100


def _span_attribute(attribute: Attribute) -> SpanAttribute | None:
    name, key = attribute.name, attribute.attribute_key or ""
    if attribute.literal_value:
        is_text = attribute.literal_value.isprintable()
        return SpanAttribute(name, "literal", attribute.literal_value) if is_text else None
    if key in SPAN_ATTRIBUTES:
        return SpanAttribute(name, "standard", key)
    found = _HEADER_KEY.fullmatch(key)
    side, header = found.groups() if found else ("request", (attribute.header_name or "").lower())
    if not re.fullmatch("[-_.a-z0-9]+", header):  # any other character is syntax in a format string
        return None
    return SpanAttribute(name, "request" if side == "request" else "response", header)
