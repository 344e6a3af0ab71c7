"""What `run` prints as things change. Envoy writes its access log to the same stream."""

import time
from collections.abc import Iterable
from typing import Any

from ferrule.cli.printing import (
    Part,
    Terminal,
    counted,
    finding_data,
    finding_parts,
    ref_data,
    status_data,
    summary,
)
from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.local.manifest import Finding
from ferrule.local.workspace import Workspace
from ferrule.model.hops import Address
from ferrule.resources.status import GatewayStatus, Problem, Report
from ferrule.translate.assembly.ports import ports_of
from ferrule.translate.base.inputs import IMPLICIT_GATEWAY, Settings

_MAX_LISTED = 20  # in a larger batch, healthy objects are counted instead of listed
_MAX_PROBLEMS = 100  # of one object. Every other change waits while their lines are looked up


def _truncated(items: list[str]) -> str:
    more = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")


class Journal:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace = workspace
        self._as_json = settings.log_format == "json"
        self._terminal = Terminal()
        self._printed_status: dict[Ref, str] = {}
        self._printed_problems: dict[Ref, set[Problem]] = {}
        self._printed_files: dict[str, Finding] = {}
        self._printed_waiting = ""

    def started(self) -> None:
        self.news_of([*self._workspace.refs(), IMPLICIT_GATEWAY.ref])
        if not any(ref.kind == "Gateway" for ref in self._printed_status):
            self.notice("There is no Gateway of class ferrule yet. Waiting for one.")

    def notice(self, message: str, about: Ref | None = None) -> None:
        subject = (f"{about}  " if about else "", "bold")
        self._print_event(
            {"event": "notice", **ref_data(about), "message": message}, subject, message
        )
        self._terminal.flush()

    def news_of(self, refs: Iterable[Ref]) -> None:
        self._print_bad_files()
        reports = {ref: self._workspace.store.report_of(ref) for ref in sorted(refs)}
        brief = not self._as_json and sum(map(bool, reports.values())) > _MAX_LISTED
        unlisted = 0
        for ref, report in reports.items():
            unlisted += self._print_status(ref, report, brief)
            self._print_problems(ref)
        if unlisted:
            self.notice(f"{counted(unlisted, 'more object')} accepted.")
        self._print_waiting()
        self._terminal.flush()

    def _print_status(self, ref: Ref, report: Report | None, brief: bool) -> bool:
        """Returns whether the status changed and was left out for brevity."""
        subject = (f"{ref}  ", "bold")
        if report is None:
            if self._printed_status.pop(ref, None) is not None:
                self._print_event(
                    {"event": "removed", **ref_data(ref)}, subject, "is no longer served"
                )
            return False
        text, style = summary(report.status)
        is_gateway = isinstance(report.status, GatewayStatus)
        urls = self._urls(ref) if is_gateway and style == "green" else ""
        if self._printed_status.get(ref) == text + urls:
            return False
        self._printed_status[ref] = one_copy(text + urls)
        if brief and style == "green" and not is_gateway:
            return True
        data = {"event": "status", **ref_data(ref), "status": status_data(report)}
        self._print_event(data, subject, (text, style), urls)
        return False

    def _urls(self, gateway: Ref) -> str:
        return "".join(
            f"  {port.scheme}://{Address(ip, port.socket.port + port.socket.offset).authority}"
            for port in ports_of(self._workspace.world, gateway)
            for ip in port.addresses
        )

    def _print_problems(self, ref: Ref) -> None:
        findings = self._workspace.findings_of(ref, _MAX_PROBLEMS)
        printed = self._printed_problems.pop(ref, set())
        for finding in findings:
            if finding.problem not in printed:
                self._print_finding(finding)
        if len(findings) >= _MAX_PROBLEMS > len(printed):
            self.notice("Any further problems are left out. `ferrule check` lists all.", ref)
        if findings:
            self._printed_problems[ref] = {finding.problem for finding in findings}

    def _print_bad_files(self) -> None:
        bad = {finding.file: finding for finding in self._workspace.folder.bad_files.values()}
        for file, finding in bad.items():
            if self._printed_files.get(file) != finding:
                self._print_finding(finding)
                self.notice(f"{file} is not applied. Its last good content keeps serving.")
        for file in self._printed_files.keys() - bad.keys():
            self.notice(f"{file} is no longer at fault.")
        self._printed_files = bad

    def _print_waiting(self) -> None:
        folder = self._workspace.folder
        waiting = [
            str(ref) if ref in folder.catalogue else f"the removal of {ref}"
            for ref in sorted(folder.catalogue.waiting)
        ]
        causes = [
            *(f"{bad.file} is unreadable" for bad in folder.bad_files.values()),
            *(f"{ref} is defined twice" for ref in sorted(folder.catalogue.ambiguous)),
        ] or [f"{path} is still being written" for path in folder.unfinished]
        if not waiting:
            if self._printed_waiting:
                self.notice("No change is waiting any more.")
            self._printed_waiting = ""
        elif causes:
            message = (
                f"Waiting, because {_truncated(causes)}: {_truncated(waiting)}. "
                "Endpoints, renewals and revocations still apply, and deleted routes answer 500."
            )
            if message != self._printed_waiting:
                self.notice(message)
            self._printed_waiting = message

    def _print_finding(self, finding: Finding) -> None:
        self._print_event({"event": "problem", **finding_data(finding)}, *finding_parts(finding))

    def _print_event(self, data: dict[str, Any], *parts: Part) -> None:
        if self._as_json:
            self._terminal.json(data)
        else:
            self._terminal.line((time.strftime("%H:%M:%S  "), "dim"), *parts)
