"""Describes the settings of TrafficPolicies in words."""

from collections.abc import Iterator
from enum import Enum

from ferrule.inspect import words
from ferrule.inspect.views import SettingView
from ferrule.model.actions import Forward, HashKey, Session
from ferrule.model.edits import HeaderEdits
from ferrule.model.pools import HealthCheck, OutlierDetection, RetryBudget, SlowStart
from ferrule.model.routes import Route
from ferrule.model.traffic import Compression, ErrorPage, Setting, Traffic

_UNITS = (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))


def _duration(milliseconds: int) -> str:
    return next(f"{milliseconds // size}{unit}" for unit, size in _UNITS if not milliseconds % size)


def _number_words(field: str, number: int) -> str:
    if field.startswith("timeouts.") or field == "retry.backoff":
        return _duration(number) if number else "off"
    if field == "maxRequestBodySize":
        return f"{number:,} bytes" if number else "no limit"
    return f"V{number}" if field == "proxyProtocol" else str(number)


def _check_words(check: HealthCheck) -> str:
    kind = "TCP" if check.grpc_service is None else f"gRPC {check.grpc_service}".rstrip()
    port = f" on port {check.port[0]}" if check.port else ""
    return f"{f'GET {check.path}' if check.path else kind}{port} every {_duration(check.interval)}"


def _group_words(value: object) -> str:
    match value:
        case HashKey(source, name):
            return f"{source.value} {name}".rstrip()
        case SlowStart(window):
            return f"over {_duration(window)}"
        case HealthCheck():
            return _check_words(value)
        case OutlierDetection(errors, time):
            return f"ejects for {_duration(time)} after {errors} errors in a row"
        case RetryBudget(percent, minimum, interval):
            return f"{percent}% of the requests in {_duration(interval)}, or {minimum} at once"
        case Session(name, in_header):
            return f"{'header' if in_header else 'cookie'} {name}"
        case Compression(encodings):
            return ", ".join(encoding.value for encoding in encodings)
        case ErrorPage(content_type, body):
            return f"{len(body.encode()):,} bytes of {content_type}"
        case _:
            return str(value.value if isinstance(value, Enum) else value)


def _value_words(setting: Setting) -> str:
    match value := setting.value:
        case None if setting.field == "upgrades":
            return "the usual protocols"
        case None | bool():
            return "on" if value else "off"
        case int():
            return _number_words(setting.field, value)
        case tuple():
            return ", ".join(map(_group_words, value)) or "none"
        case HeaderEdits():
            return "; ".join(words.header_words(setting.field.removesuffix("Headers"), value))
        case _:
            return _group_words(value)


def setting_views(traffic: Traffic | None) -> Iterator[SettingView]:
    for setting in traffic.settings if traffic else ():
        text = _value_words(setting)
        if traffic and isinstance(setting.value, HeaderEdits) and setting.field == "requestHeaders":
            forged = sorted(setting.value.written.intersection(traffic.forgeries))
            text += f", but not the identity in {', '.join(forged)}" if forged else ""
        backend = str(setting.backend) if setting.backend else None
        yield SettingView(setting.field, text, str(setting.set_by), backend)


def _by_field(traffic: Traffic | None) -> dict[str, list[Setting]]:
    by_field: dict[str, list[Setting]] = {}
    for setting in traffic.settings if traffic else ():
        by_field.setdefault(setting.field, []).append(setting)
    return by_field


def changed_settings(old: Traffic | None, new: Traffic | None) -> Iterator[str]:
    """A setting that only moves to another policy changes no request."""
    before, now = _by_field(old), _by_field(new)
    for field in sorted(before.keys() | now.keys()):
        sides = (before.get(field, []), now.get(field, []))
        if [(s.value, s.backend) for s in sides[0]] != [(s.value, s.backend) for s in sides[1]]:
            was, becomes = ("; ".join(map(_value_words, side)) or "unset" for side in sides)
            yield f"{field}: {becomes}, not {was}" if was != becomes else f"{field} changes"


def lost_protections(old: Route, new: Route) -> Iterator[str]:
    """Describes a policy's body limit that is lifted, and the headers that it no longer removes."""
    if not (old.traffic and isinstance(old.action, Forward) and isinstance(new.action, Forward)):
        return
    if old.action.forwarding.max_body_bytes and not new.action.forwarding.max_body_bytes:
        yield "loses its limit on the size of a request's body"
    before, now = old.traffic, new.traffic or Traffic()
    sides = (
        ("request", before.request_headers, now.request_headers.then(new.edits.request)),
        ("response", before.response_headers, now.response_headers.then(new.edits.response)),
    )
    for side, was, becomes in sides:
        if passing := sorted({*was.remove} - becomes.names):
            yield f"no longer removes the {side} header {words.listed(passing)}"
