"""How translation reports what is wrong with an object, in every API.

Code that cannot go on raises `ProblemError`. Its caller catches that with `Diagnostics.attempt`,
which records the problem for status, and then closes the route with `Route.closed_by`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ferrule.core.causes import Cause, Role
from ferrule.core.ref import Ref
from ferrule.model.actions import Closed, Forward
from ferrule.model.hops import Hop, Refused
from ferrule.resources.contour.durations import go_milliseconds
from ferrule.resources.status import Problem

T = TypeVar("T")

# The status condition that is false while an object is served with an annotation ignored.
ANNOTATIONS_HONOURED = "AnnotationsHonoured"


class ProblemError(ValueError):
    """The route, host or guard that is being translated cannot be built, and must be closed."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


def unsupported(message: str, field: str = "") -> ProblemError:
    """The error for a value that the API server accepts, but that Envoy cannot honour."""
    return ProblemError(Problem("Accepted", "UnsupportedValue", message, field))


def unresolved(reason: str, message: str, field: str = "") -> ProblemError:
    """The error for a reference to an object that is missing, forbidden or unusable."""
    return ProblemError(Problem("ResolvedRefs", reason, message, field))


@contextmanager
def reported_as(**fields: object) -> Iterator[None]:
    """Overrides these fields of any problem raised inside. It also works as a decorator."""
    try:
        yield
    except ProblemError as error:
        error.problem = replace(error.problem, **fields)
        raise


@dataclass(slots=True)
class Diagnostics:
    """What translating one object finds, besides its routes."""

    problems: list[Problem]
    referenced: set[Ref]  # the Services and other objects that it refers to

    def __init__(self) -> None:
        self.problems, self.referenced = [], set()

    def attempt(self, build: Callable[[], T], **fields: object) -> T | Problem:
        """Returns what `build` returns, or records and returns the problem that it raises.

        `fields` override those of the problem, for a helper that does not know where it is used.
        """
        try:
            return build()
        except ProblemError as error:
            self.problems.append(problem := replace(error.problem, **fields))
            return problem


def hop_problem(refusal: Refused, field: str, role: Role) -> Problem:
    """A refused hop, as the status of the object that refers to the server reports it."""
    return Problem("ResolvedRefs", refusal.reason, refusal.message, field, refusal.cause, role)


def usable(hop: Hop | Refused, role: Role = "auth", field: str = "") -> Hop:
    """Returns the hop, or raises if it was refused."""
    if isinstance(hop, Refused):
        raise ProblemError(hop_problem(hop, field, role))
    return hop


def forward_or_closed(forward: Forward) -> Forward | Closed:
    """Closes a route that has no backend, or whose backends were all refused."""
    status = forward.forwarding.refusal_status
    refusals = [backend.hop for backend in forward.backends if isinstance(backend.hop, Refused)]
    if len(refusals) < len(forward.backends):
        return forward
    if refusals:
        return Closed.by(*refusals, status=status)
    return Closed("NoBackends", Cause.NO_BACKENDS, status)


# The rest of this file reports on HTTPProxies and ExtensionServices, with Contour's types and
# reasons.
IGNORED = "IgnoredField"
STALE = "CertificateNotValid"  # traffic is still served, but `ferrule check` fails
WARNINGS = (IGNORED, STALE)  # the reasons that leave an object's status valid


class FieldCheck(NamedTuple):
    """Validates one field, and raises its problems with one Contour error type and reason."""

    kind: str
    reason: str
    field: str

    def error(self, message: str) -> ProblemError:
        return ProblemError(Problem(self.kind, self.reason, message, self.field))

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise self.error(message)

    def matching(self, pattern: str, text: str, what: str) -> str:
        self.require(re.fullmatch(pattern, text), f"{text!r} is not {what}.")
        return text

    def duration(self, text: str) -> int | None:
        """Milliseconds, or 0 for infinity. As in Contour, "" and "0s" mean the default: None."""
        found = go_milliseconds(text or "0")
        if found is None:
            raise self.error(f"{text!r} is not a duration like 500ms, 1m30s or infinity.")
        return found if found or text.startswith("infinit") else None

    def reporting(self) -> AbstractContextManager[None]:
        """Reports under this field any problem that a validator shared with other APIs raises."""
        return reported_as(condition=self.kind, reason=self.reason, field=self.field)


def warn_ignored(diagnostics: Diagnostics, message: str, field: str) -> None:
    diagnostics.problems.append(Problem("SpecError", IGNORED, message, field))


def warn_stale(diagnostics: Diagnostics, problems: Iterable[Problem]) -> None:
    """Reports certificates or CAs that are expired or not valid yet, where the host is served."""
    for problem in problems:
        diagnostics.problems.append(Problem("TLSError", STALE, problem.message, problem.field))
