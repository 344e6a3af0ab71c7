"""Contour's settings for requests: header policies, timeouts, compression and circuit breakers."""

from ferrule.migrate.contour import names
from ferrule.migrate.contour.controller import Controller
from ferrule.migrate.contour.names import Name
from ferrule.migrate.inventory import MigrationError
from ferrule.migrate.plan import Json, Plan
from ferrule.resources.contour.durations import go_milliseconds
from ferrule.resources.traffic_policy import TrafficPolicy

_CLIENT_TIMEOUTS = {
    "request-timeout": "requestReceived",
    "stream-idle-timeout": "streamIdle",
    "connection-idle-timeout": "connectionIdle",
    "max-connection-duration": "maxConnectionDuration",
}
_BREAKERS = {
    "max-connections": "maxConnections",
    "max-pending-requests": "maxPendingRequests",
    "max-requests": "maxRequests",
    "max-retries": "maxRetries",
    "per-host-max-connections": "maxConnectionsPerEndpoint",
}


def carry_over(controller: Controller, plan: Plan) -> None:
    _headers(controller, plan)
    for key, field in _CLIENT_TIMEOUTS.items():
        if duration := _duration(controller, names.TIMEOUTS / key):
            plan.configure(f"http.timeouts.{field}", duration)
            controller.carried("http.timeouts", names.TIMEOUTS / key)

    spec: Json = {"targetRefs": [{"kind": "Gateway", "name": plan.gateway.name}], "grpcWeb": True}
    connect = names.TIMEOUTS / "connect-timeout"
    if (duration := _duration(controller, connect) or "2s") != "0s":
        spec["timeouts"] = {"connect": duration}
        controller.carried("a TrafficPolicy", connect)
    if (algorithm := controller.get(names.COMPRESSION, str, "gzip")) != "disabled":
        spec["compression"] = {"algorithms": [algorithm.capitalize()], "minLength": 30}
    limits = {it: controller.get(names.BREAKERS / key, int, 0) for key, it in _BREAKERS.items()}
    if stated := {field: limit for field, limit in limits.items() if limit}:
        spec["circuitBreakers"] = stated
    controller.carried("a TrafficPolicy", names.COMPRESSION, names.BREAKERS)
    comment = "How Contour forwarded every request."
    plan.add_beside_gateway(TrafficPolicy, f"{plan.gateway.name}-contour", spec, comment)


def _duration(controller: Controller, name: Name) -> str | None:
    """A setting of Contour's as a Gateway API duration.

    Contour reads zero as its default, and `infinity` as no limit.
    """
    text = controller.get(name, str, "0")
    if text in ("infinity", "infinite"):
        return "0s"
    if (rest := go_milliseconds(text)) is None:
        raise MigrationError(f"{controller.source}: the timeout {text!r} is not a Go duration.")
    parts = []
    for unit, length in (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)):
        count, rest = divmod(rest, length)
        parts += [f"{count}{unit}"] * bool(count)
    return "".join(parts) or None


def _headers(controller: Controller, plan: Plan) -> None:
    for side in ("request", "response"):
        group, field = names.POLICY / f"{side}-headers", f"contour.{side}HeadersPolicy"
        to_set: Json = controller.get(group / "set", dict, {})
        if pairs := [{"name": name, "value": _text(value)} for name, value in to_set.items()]:
            plan.configure(f"{field}.set", pairs)
        if to_remove := controller.get(group / "remove", list, []):
            plan.configure(f"{field}.remove", to_remove)
        controller.carried(field, group)
    if controller.get(names.POLICY / "applyToIngress", bool, False):
        plan.configure("contour.applyHeadersToIngress", True)
        controller.carried("contour.applyHeadersToIngress", names.POLICY / "applyToIngress")


def _text(value: object) -> str:
    """Contour reads an unquoted number or boolean as its text."""
    return str(value).lower() if isinstance(value, bool) else str(value)
