"""The access log: an entry for each request and for each TCP connection.

Credentials travel in headers and query strings, so an entry holds only those that are asked for.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from envoy.config.core.v3.substitution_format_string_pb2 import SubstitutionFormatString
from envoy.extensions.access_loggers.grpc.v3 import als_pb2
from envoy.extensions.access_loggers.stream.v3.stream_pb2 import StdoutAccessLog

from ferrule.envoy import telemetry
from ferrule.envoy.filters.newer_api import new_message
from ferrule.envoy.headers import literal
from ferrule.envoy.matchers import header_matchers
from ferrule.envoy.resource import extension, millionths
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.proxy_options import LogCollector, LogEntries, LogFormat, Logs, Sampling

_REPLY_OWNER = "envoy.filters.network.http_connection_manager.local_reply_owner"


def _first_of(*commands: str) -> str:
    """A format string for the first command, `NAME` or `NAME(parameter)`, that has a value."""
    parts = (command.removesuffix(")").partition("(") for command in commands)
    operators = [{"command": name, "param": param} if param else name for name, _, param in parts]
    return f"%COALESCE({json.dumps({'operators': operators})})%"


_REFUSING_FILTER = f"FILTER_STATE({_REPLY_OWNER}:PLAIN)"
REFUSED_BY = f"%{_REFUSING_FILTER}%"
_BACKEND_TLS_FAILURE = "UPSTREAM_TRANSPORT_FAILURE_REASON"
_REQUEST = {
    "event": "request",
    "time": "%START_TIME%",
    "client": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
    "clientSubject": "%DOWNSTREAM_PEER_SUBJECT%",
    "method": "%REQ(:METHOD)%",
    "host": "%REQ(X-FORWARDED-HOST?:AUTHORITY)%",
    "path": "%PATH(NQ:PATH)%",
    "status": "%RESPONSE_CODE%",
    "milliseconds": "%DURATION%",
    "route": "%ROUTE_NAME%",
    "backend": "%UPSTREAM_HOST%",
    "cause": "%RESPONSE_CODE_DETAILS%",
    "refusedBy": REFUSED_BY,
    "tlsFailure": f"%{_BACKEND_TLS_FAILURE}%",
    "requestId": "%REQ(X-REQUEST-ID)%",
    "traceId": "%TRACE_ID%",
}
_ON_REQUEST = {
    "attempts": "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
    "backendMilliseconds": "%COMMON_DURATION(US_TX_BEG:US_RX_BEG)%",
    "bytesReceived": "%BYTES_RECEIVED%",
    "bytesSent": "%BYTES_SENT%",
    "flags": "%RESPONSE_FLAGS%",
    "grpcStatus": "%GRPC_STATUS%",
    "pod": "%UPSTREAM_HOST_NAME%",
    "protocol": "%PROTOCOL%",
    "query": "%QUERY_PARAMS(ORIG)%",
    "service": "%UPSTREAM_CLUSTER%",
    "sni": "%REQUESTED_SERVER_NAME%",
    "tlsVersion": "%DOWNSTREAM_TLS_VERSION%",
}
_OF_CONNECTIONS = (
    *("time", "client", "milliseconds", "backend", "tlsFailure"),
    *("bytesReceived", "bytesSent", "flags", "pod", "service", "sni", "tlsVersion"),
)
_CLOCK = "%START_TIME_LOCAL(%H:%M:%S)%"
_LINE = _CLOCK + "  {status} {method} {host}{path}  {milliseconds} ms  {route}".format(**_REQUEST)
# A text format cannot omit the space before an empty field, so these fields have fallbacks.
_WHO_ANSWERED = _first_of(_REFUSING_FILTER, "UPSTREAM_HOST")
_FAILED_LINE = f"{_LINE}  {_WHO_ANSWERED}  %RESPONSE_CODE_DETAILS%"  # with any TLS failure
_CONNECTION_OUTCOME = _first_of(_BACKEND_TLS_FAILURE, "UPSTREAM_HOST", "RESPONSE_FLAGS_LONG")

SPAN_TAGS = {name: _REQUEST[name] for name in ("route", "cause", "refusedBy", "tlsFailure")} | {
    # Replaces Envoy's own tag, which includes the query string.
    "http.url": "%REQ(X-FORWARDED-PROTO)%://{host}{path}".format(**_REQUEST)
}


def _stdout(log_format: SubstitutionFormatString) -> dict[str, Any]:
    return extension("envoy.access_loggers.stdout", StdoutAccessLog(log_format=log_format))


def _text(line: str) -> dict[str, Any]:
    source = {"inline_string": f"{line}\n"}
    return _stdout(SubstitutionFormatString(text_format_source=source, omit_empty_values=True))


def _json(values: Mapping[str, str]) -> dict[str, Any]:
    return _stdout(SubstitutionFormatString(json_format=dict(values)))


def status_is(comparison: str, status: int) -> dict[str, Any]:
    value = {"default_value": status}
    return {"status_code_filter": {"comparison": {"op": comparison, "value": value}}}


def _joined(kind: str, filters: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {f"{kind}_filter": {"filters": filters}} if filters[1:] else filters[0]


def _only_if(logger: dict[str, Any], *filters: dict[str, Any]) -> dict[str, Any]:
    return logger | {"filter": _joined("and", filters)} if filters else logger


def _in_sample(sample: Sampling) -> dict[str, Any]:
    tests = [status_is("GE", sample.first), status_is("LE", sample.last)]
    if sample.percent < 100:
        chance = {
            "runtime_key": "ferrule.log_sample",
            "percent_sampled": millionths(round(sample.percent * 10_000))["default_value"],
            "use_independent_randomness": True,  # or a client's request ID could decide
        }
        tests.append({"runtime_filter": chance})
    return _joined("and", tests)


def _sampled(entries: LogEntries) -> list[dict[str, Any]]:
    if entries.sampling is None:
        return []
    return [_joined("or", [*map(_in_sample, entries.sampling)] or [_NEVER])]


_NEVER = status_is("GE", 1000)


def _chosen(entries: LogEntries) -> dict[str, str]:
    if entries.fields is None:
        return _REQUEST
    known = _REQUEST | _ON_REQUEST
    return {name: known[name] for name in ("event", *entries.fields)}


def _headers(entries: LogEntries) -> dict[str, str]:
    return {f"request.{name}": f"%REQ({name})%" for name in entries.request_headers} | {
        f"response.{name}": f"%RESP({name})%" for name in entries.response_headers
    }


def _quoted(fields: Mapping[str, str]) -> list[str]:
    return [f'{name}="{value}"' for name, value in fields.items() if name != "event"]


def _pairs(values: Mapping[str, str]) -> dict[str, Any]:
    return {"values": [{"key": k, "value": {"string_value": v}} for k, v in values.items()]}


def _common(collector: LogCollector, tags: Mapping[str, str]) -> als_pb2.CommonGrpcAccessLogConfig:
    return als_pb2.CommonGrpcAccessLogConfig(
        log_name=collector.source,
        grpc_service=telemetry.grpc_service(collector.hop),
        custom_tags=telemetry.custom_tags(tags),
    )


def _otlp(collector: LogCollector, fields: Mapping[str, str], line: str) -> dict[str, Any]:
    config = new_message(
        "envoy.extensions.access_loggers.open_telemetry.v3.OpenTelemetryAccessLogConfig",
        log_name=collector.source,
        grpc_service=telemetry.grpc_service(collector.hop),
        disable_builtin_labels=True,
        resource_attributes=_pairs({"service.name": collector.source}),
        body={"string_value": line},
        attributes=_pairs(fields),
    )
    return extension("envoy.access_loggers.open_telemetry", config)


def _tcp_entries(collector: LogCollector, fields: Mapping[str, str]) -> dict[str, Any]:
    config = als_pb2.TcpGrpcAccessLogConfig(common_config=_common(collector, fields))
    return extension("envoy.access_loggers.tcp_grpc", config)


def _with_query(header: str, inverted: bool) -> dict[str, Any]:
    has_query = Pattern(Compare.CONTAINS, "?", negated=inverted, missing_is_empty=True)
    return {"header_filter": {"header": header_matchers([(header, has_query)])[0]}}


def _to_collector(collector: LogCollector) -> list[dict[str, Any]]:
    entries = collector.entries
    fields, sampled = _chosen(entries) | _headers(entries), _sampled(entries)
    if collector.protocol == "otlp":
        line = "{status} {method} {host}{path}".format_map(defaultdict(str, fields))
        return [_only_if(_otlp(collector, fields, line), *sampled)]
    config = als_pb2.HttpGrpcAccessLogConfig(common_config=_common(collector, fields))
    http_entries = extension("envoy.access_loggers.http_grpc", config)
    if collector.takes_queries:
        return [_only_if(http_entries, *sampled)]
    # Envoy's HTTP entries always include the path and the Referer with their query strings.
    # So a request with a query is logged as a TCP entry, which has only our tags.
    urls = (":path", "referer")
    neither = _joined("and", [_with_query(url, inverted=True) for url in urls])
    either = _joined("or", [_with_query(url, inverted=False) for url in urls])
    tcp_entries = _tcp_entries(collector, fields)
    return [_only_if(http_entries, neither, *sampled), _only_if(tcp_entries, either, *sampled)]


def _to_stdout(log_format: LogFormat, entries: LogEntries) -> list[dict[str, Any]]:
    headers, sampled = _headers(entries), _sampled(entries)
    if log_format == "json":
        return [_only_if(_json(_chosen(entries) | headers), *sampled)]
    if entries.fields is not None:
        return [_only_if(_text(" ".join(_quoted(_chosen(entries) | headers))), *sampled)]
    return [
        _only_if(_text("  ".join([line, *_quoted(headers)])), statuses, *sampled)
        for line, statuses in ((_LINE, status_is("LE", 399)), (_FAILED_LINE, status_is("GE", 400)))
    ]


@lru_cache(maxsize=16)  # each TLS host of a Gateway has a chain with the same logs
def request_logs(logs: Logs) -> list[dict[str, Any]]:
    loggers = [log for collector in logs.collectors for log in _to_collector(collector)]
    return loggers + (_to_stdout(logs.stdout, logs.stdout_entries) if logs.stdout else [])


def _connection_fields(entries: LogEntries, route: str) -> dict[str, str]:
    own = {"event": "connection", "host": "%REQUESTED_SERVER_NAME%", "route": literal(route)}
    chosen = _chosen(entries).items()
    return {name: own.get(name, text) for name, text in chosen if name in (*own, *_OF_CONNECTIONS)}


def stream_logs(logs: Logs, route: str) -> list[dict[str, Any]]:
    """One entry for each TCP connection, when it ends. It has no status to be sampled by."""
    traffic = "TCP %BYTES_RECEIVED% B in, %BYTES_SENT% B out"
    loggers = []
    for sink in logs.collectors:
        fields = _connection_fields(sink.entries, route)
        is_otlp = sink.protocol == "otlp"
        loggers.append(_otlp(sink, fields, traffic) if is_otlp else _tcp_entries(sink, fields))
    fields = _connection_fields(logs.stdout_entries, route)
    if logs.stdout == "json":
        loggers.append(_json(fields))
    elif logs.stdout and logs.stdout_entries.fields is not None:
        loggers.append(_text(" ".join(_quoted(fields))))
    elif logs.stdout:
        timing = "{milliseconds} ms  {route}".format(**fields)
        loggers.append(_text(f"{_CLOCK}  {traffic}  {timing}  {_CONNECTION_OUTCOME}"))
    return loggers
