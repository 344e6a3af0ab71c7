"""The demo's output."""

import re
import shutil
import textwrap
import time
from collections.abc import Callable, Sequence
from http.client import responses
from pathlib import Path

from ferrule.demo.example import LOOPBACK, Ports
from ferrule.demo.gateway import Event, Notice, Problem, Removed, Request, StatusEvent
from ferrule.demo.tour import STEPS, Outcome, Step

_MAX_WIDTH = 100
_TLS_FRAMING = re.compile(r"TLS_error:|\|\d+:SSL_routines:OPENSSL_internal|:TLS_error_end")


class Narrator:
    def __init__(self, line: Callable[..., None]) -> None:
        """`line` prints its arguments as one line. Each is text, or text and its style."""
        self._line = line

    def opening(self, folder: Path, ports: Ports, kept: Sequence[Path]) -> None:
        self._line(("Ferrule demo", "bold"), ": a real Envoy, a backend and an auth server")
        self._line()
        self._row("manifests", str(folder))
        for path in kept:
            self._row("", f"Your edited file is kept as {path.relative_to(folder)}.", "yellow")
        self._row("gateway", f"http://{LOOPBACK}:{ports.gateway}")
        self._row("backend", f"{LOOPBACK}:{ports.backend}  HTTPS, demands a client certificate")
        self._row("auth", f"{LOOPBACK}:{ports.auth}  gRPC, demands a client certificate")

    def step(self, number: int, step: Step, seen: Outcome, mismatches: Sequence[str]) -> None:
        self._line()
        self._line((f"{number}. {step.title}", "bold"))
        headers = "".join(f"  {name}: {value}" for name, value in step.headers.items())
        self._row("request", f"GET {step.path}{headers}", "cyan")
        self._row("answer", f"{seen.status} {responses.get(seen.status, '')}", _colour(seen.status))
        if seen.tls_failure:
            self._row("reason", _readable(seen.tls_failure))
        else:
            self._row("", seen.body)
        auth = f"{seen.decision} it" if seen.decision else "was not asked"
        backend = "got the request" if seen.visit else "got nothing"
        self._row("servers", f"The auth server {auth}. The backend {backend}.")
        if mismatches:
            self._row("FAILED", f"Expected {'; '.join(mismatches)}.", "bold red")
        else:
            self._row("why", step.why)

    def success(self) -> None:
        self._line()
        self._line((f"All {len(STEPS)} steps went as expected.", "bold green"))

    def failure(self, message: str, events: Sequence[Event]) -> None:
        self._line()
        for event in events:
            if isinstance(event, Problem | Notice):
                self.event(event)
        self._line((message, "bold red"))

    def invitation(self, folder: Path, url: str, page_url: str) -> None:
        self._line()
        self._line(("Page: ", "bold"), (page_url, "cyan"))
        self._line()
        self._line(("Try it from another terminal:", "bold"))
        self._line()
        for step in STEPS:
            self._line("   ", (step.curl(url), "cyan"))
        admin = f"--admin-address {page_url.removeprefix('http://')}"
        self._line("   ", (f"ferrule proxy endpoints demo {admin}", "cyan"))
        self._line()
        self._line(("Then edit ", "bold"), (str(folder / "overrides.yaml"), "cyan"))
        self._line("Change wrong-ca to demo-ca and save: /legacy opens, with no restart.")
        self._line()
        self._line(("Requests and status changes appear below. Press Ctrl-C to stop.", "dim"))

    def event(self, event: Event) -> None:
        self._wrapped(time.strftime("%H:%M:%S  "), *_describe(event))

    def stopping(self) -> None:
        self._line()
        self._line("Stopping.")

    def _row(self, label: str, text: str, style: str = "") -> None:
        self._wrapped(f"   {label:11}", text, style)

    def _wrapped(self, margin: str, text: str, style: str) -> None:
        width = min(shutil.get_terminal_size().columns, _MAX_WIDTH) - len(margin)
        # Paths and URLs stay whole, so that they can be copied.
        for piece in textwrap.wrap(
            text, max(width, 20), break_long_words=False, break_on_hyphens=False
        ):
            self._line((margin, "dim"), (piece, style))
            margin = " " * len(margin)


def _describe(event: Event) -> tuple[str, str]:
    """The text, and its style."""
    match event:
        case Request(status=status):
            text = f"{status} {event.method or '-'} {event.path or '-'}"
            cause = _readable(event.tls_failure) if event.tls_failure else event.cause
            return f"{text}  {cause}" if cause and status >= 400 else text, _colour(status)
        case StatusEvent():
            bad = ", ".join(dict.fromkeys(event.bad_conditions()))
            return f"{event.subject}  {bad or 'is accepted'}", "yellow" if bad else "green"
        case Problem():
            place = f"{Path(event.file).name}:{event.line}"
            return "  ".join(filter(None, (place, event.subject, event.message))), "red"
        case Removed():
            return f"{event.subject}  is no longer served", ""
        case Notice():
            return f"{event.subject}  {event.message}".strip(), ""


def _colour(status: int) -> str:
    return "green" if status < 400 else "yellow" if status < 500 else "red"


def _readable(tls_failure: str) -> str:
    """The reason for a TLS failure, as plain text.

    Envoy frames the reason with the TLS library's codes, and logs spaces as underscores.
    """
    clauses = _TLS_FRAMING.sub("", tls_failure).split(":")
    return ": ".join(
        clause if clause.isupper() else clause.replace("_", " ").strip()
        for clause in clauses
        if clause
    )
