"""The lines of `ferrule run -o json`, as far as the demo reads them."""

from collections.abc import Iterator
from typing import Any

import msgspec


class _Event(msgspec.Struct, frozen=True, tag_field="event", tag=str.lower, rename="camel"):
    pass


class Request(_Event, frozen=True):
    status: int
    method: str | None = None
    path: str | None = None
    cause: str | None = None
    tls_failure: str | None = None


class _AboutObject(_Event, frozen=True, kw_only=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.kind else ""


class Status(_AboutObject, frozen=True):
    status: dict[str, Any]

    def faults(self) -> Iterator[str]:
        holders = self.status.get("parents") or self.status.get("ancestors") or [self.status]
        for holder in holders:
            for each in holder.get("conditions", ()):
                if (each["status"] == "True") == (each["type"] == "PartiallyInvalid"):
                    yield f"{each['type']}={each['status']} ({each['reason']})"


class Problem(_AboutObject, frozen=True):
    file: str
    line: int
    message: str


class Removed(_AboutObject, frozen=True):
    pass


class Notice(_AboutObject, frozen=True):
    message: str


Event = Request | Status | Problem | Removed | Notice


def parse_event(line: bytes) -> Event:
    """A line of any other form is passed on as it is."""
    try:
        event: Event = msgspec.json.decode(line, type=Event)
    except msgspec.DecodeError:
        return Notice(line.decode(errors="replace").strip())
    return event
