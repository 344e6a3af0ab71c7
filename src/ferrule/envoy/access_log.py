"""One line a request on the proxy's standard output. No query string: it may hold credentials."""

from typing import Any

from envoy.extensions.access_loggers.stream.v3.stream_pb2 import StdoutAccessLog
from google.protobuf.struct_pb2 import Struct

from ferrule.envoy.headers import literal
from ferrule.envoy.resource import extension
from ferrule.model.ports import LogFormat

_PATH = "%PATH(NQ:PATH)%"
_LINE = (
    "%START_TIME_LOCAL(%H:%M:%S)%  %RESPONSE_CODE% %REQ(:METHOD)% "
    f"%REQ(X-FORWARDED-HOST?:AUTHORITY)%{_PATH}  %DURATION% ms  %ROUTE_NAME%"
)
_CAUSE = "%RESPONSE_CODE_DETAILS%"
_FIELDS = {
    "event": "request",
    "time": "%START_TIME%",
    "client": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
    "method": "%REQ(:METHOD)%",
    "host": "%REQ(X-FORWARDED-HOST?:AUTHORITY)%",
    "path": _PATH,
    "status": "%RESPONSE_CODE%",
    "milliseconds": "%DURATION%",
    "route": "%ROUTE_NAME%",
    "backend": "%UPSTREAM_HOST%",
    "cause": _CAUSE,
    "tlsFailure": "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
}


def _stdout(log_format: dict[str, Any]) -> dict[str, Any]:
    return extension("envoy.access_loggers.stdout", StdoutAccessLog(log_format=log_format))


def _text(line: str) -> dict[str, Any]:
    return _stdout(
        {"text_format_source": {"inline_string": f"{line}\n"}, "omit_empty_values": True}
    )


def _json(values: dict[str, str]) -> dict[str, Any]:
    fields = Struct()
    fields.update(values)
    return _stdout({"json_format": fields})


def _status_is(comparison: str, status: int) -> dict[str, Any]:
    value = {"default_value": status, "runtime_key": f"ferrule.log_status_{status}"}
    return {"filter": {"status_code_filter": {"comparison": {"op": comparison, "value": value}}}}


def access_logs(log_format: LogFormat) -> list[dict[str, Any]]:
    if log_format == "json":
        return [_json(_FIELDS)]
    return [
        _text(_LINE) | _status_is("LE", 399),
        _text(f"{_LINE}  {_CAUSE}") | _status_is("GE", 400),
    ]


def stream_logs(log_format: LogFormat, route: str) -> list[dict[str, Any]]:
    """One line for each TCP connection, when it ends."""
    route = literal(route)
    if log_format == "json":
        shared = ("time", "client", "milliseconds", "backend", "tlsFailure")
        own = {"event": "connection", "host": "%REQUESTED_SERVER_NAME%", "route": route}
        return [_json(own | {name: _FIELDS[name] for name in shared})]
    traffic = "%START_TIME_LOCAL(%H:%M:%S)%  TCP %BYTES_RECEIVED% B in, %BYTES_SENT% B out"
    return [_text(f"{traffic}  %DURATION% ms  {route}  {_FIELDS['tlsFailure']}")]
