"""Reports problems as Events.

An Ingress gets them because it has no conditions. A class, a Gateway, a ListenerSet or a
GatewayConfig gets one when it is not accepted, since there may be no failed request to show that.
"""

import hashlib
from collections.abc import Mapping
from http import HTTPStatus

from ferrule.core.ref import Ref
from ferrule.kube.api import Api, ApiError, Collection, Json, timestamp
from ferrule.kube.work import WorkQueue
from ferrule.resources.kept import KEPT_KINDS
from ferrule.resources.kinds import KINDS
from ferrule.resources.status import Problem, Report, condition

_EVENTS = Collection("v1", "Event", "events")
_REPEAT_SECONDS = 1800  # the API server forgets an Event after an hour
_MAX_EVENTS_PER_OBJECT = 50
_KINDS = ("Ingress", *KEPT_KINDS)


def _worth_events(ref: Ref, report: Report | None) -> tuple[Problem, ...]:
    if report is None or ref.kind not in _KINDS:
        return ()
    if ref.kind == "Ingress":
        return report.problems
    accepted = condition("Accepted", report.problems)
    is_refused = accepted.status == "False"
    return (Problem("Accepted", accepted.reason, accepted.message),) if is_refused else ()


class EventWriter:
    """Writes the Events. Every replica tracks the problems, and only the leader calls `run`."""

    def __init__(self, api: Api, controller_name: str) -> None:
        self._api = api
        self._controller_name = controller_name
        self._problems: dict[Ref, tuple[Problem, ...]] = {}
        self._uids: dict[Ref, str] = {}
        self._queue: WorkQueue | None = None  # while it runs

    def see(self, ref: Ref, raw: Json | None) -> None:
        if raw is None:
            self._uids.pop(ref, None)
        elif ref.kind in _KINDS and self._uids.get(ref) != raw["metadata"]["uid"]:
            self._uids[ref] = raw["metadata"]["uid"]
            self._enqueue(ref)

    def take(self, reports: Mapping[Ref, Report | None]) -> None:
        for ref, report in reports.items():
            if not (problems := _worth_events(ref, report)):
                self._problems.pop(ref, None)
            elif self._problems.get(ref) != problems:
                self._problems[ref] = problems
                self._enqueue(ref)

    async def run(self) -> None:
        self._queue = WorkQueue("write an Event", self._write)
        self._queue.extend(self._problems)
        try:
            await self._queue.run(workers=1)
        finally:
            self._queue = None

    def _enqueue(self, ref: Ref) -> None:
        if self._queue and ref in self._problems:
            self._queue.add(ref)

    async def _write(self, ref: Ref) -> None:
        if ref not in self._problems or ref not in self._uids:
            return
        api_version = Collection.of(KINDS[ref.kind])[0].api_version
        subject = {"apiVersion": api_version, **ref._asdict(), "uid": self._uids[ref]}
        for problem in self._problems[ref][:_MAX_EVENTS_PER_OBJECT]:
            await self._send(subject, problem)
        if self._queue:
            self._queue.add_later(ref, _REPEAT_SECONDS)

    async def _send(self, subject: Json, problem: Problem) -> None:
        # Named by its content, so that a repeat or a new leader updates the same Event.
        hashed = hashlib.sha256(ascii((subject["uid"], problem.message)).encode()).hexdigest()[:16]
        name = f"{subject['name'][:200].rstrip('.-')}.{hashed}"
        namespace = subject["namespace"] or "default"  # as the API server requires for a class
        now = timestamp()
        event = {
            "metadata": {"name": name},
            "involvedObject": subject,
            "type": "Warning",
            "reason": problem.reason,
            "message": problem.message[:1024],
            "source": {"component": self._controller_name},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        try:
            await self._api.send("POST", _EVENTS.path(namespace), event)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            await self._api.merge(_EVENTS.path(namespace, name), {"lastTimestamp": now})
