"""The form of the annotation table, whose rows are in `nginx.py` and `contour.py`.

To support an annotation, add its row there and read it with `Annotations.get`. The row also
appears in docs/reference/annotations.md.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from ferrule.core.causes import Cause
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import ANNOTATIONS_HONOURED

T = TypeVar("T")
R = TypeVar("R")

INVALID = "InvalidAnnotation"
UNSUPPORTED = "UnsupportedAnnotation"


class Closes(NamedTuple):
    """What an annotation closes when it cannot be honoured."""

    cause: Cause
    # The Ingress's own paths, also its hosts' TLS, or also the other Ingresses on its hosts.
    scope: Literal["paths", "tls", "host"] = "paths"


IGNORED = None  # the failure is reported, and the Ingress is served without the annotation
CLOSES = Closes(Cause.OTHER)
CLOSES_AUTH = Closes(Cause.AUTH)
CLOSES_BACKEND_TLS = Closes(Cause.TLS)


@dataclass(frozen=True)
class Annotation(Generic[T]):
    key: str
    parse: Callable[[str], T]  # raises `ValueError` for a value that cannot be honoured
    on_failure: Closes | None
    description: str
    has_effect: bool = True  # false if no valid value changes what is served

    @property
    def field(self) -> str:
        return f"metadata.annotations.{self.key}"

    def problem(self, complaint: str, reason: str = INVALID) -> Problem:
        """`complaint` continues a sentence that starts with the annotation's name."""
        sentence = f"{self.key} {complaint}."
        if self.on_failure is None:
            return Problem(ANNOTATIONS_HONOURED, reason, f"{sentence} It is ignored.", self.field)
        message = f"{sentence} Its paths are closed."
        return Problem("Accepted", reason, message, self.field, self.on_failure.cause)

    def remark(self, complaint: str) -> Problem:
        """The problem for a part of the value that protects nothing, and is left out."""
        message = f"{self.key} {complaint}. That is ignored."
        return Problem(ANNOTATIONS_HONOURED, UNSUPPORTED, message, self.field)

    def unusable(self, error: ValueError, reason: str = INVALID) -> Problem:
        return self.problem(f"cannot be used: {str(error).rstrip('.')}", reason)


@dataclass(frozen=True)
class Rows:
    """Makes the rows of the annotations that share a prefix."""

    prefix: str

    def __call__(
        self,
        name: str,
        parse: Callable[[str], T],
        on_failure: Closes | None,
        description: str,
        has_effect: bool = True,
    ) -> Annotation[T]:
        return Annotation(self.prefix + name, parse, on_failure, description, has_effect)


@dataclass(frozen=True, slots=True)
class Annotations:
    """The parsed annotations of an Ingress. Each mapping is keyed by the annotation's full name."""

    texts: Mapping[str, str]
    values: dict[str, Any] = field(default_factory=dict)
    problems: dict[str, Problem] = field(default_factory=dict)

    def has(self, *annotations: Annotation[Any]) -> bool:
        """Whether any of these annotations is present, even with an invalid value."""
        return any(annotation.key in self.texts for annotation in annotations)

    def text(self, annotation: Annotation[Any]) -> str:
        return self.texts.get(annotation.key, "").strip()

    def get(self, annotation: Annotation[T]) -> T | None:
        """`None` if the annotation is absent or invalid."""
        return self.values.get(annotation.key)

    def resolve(
        self, annotation: Annotation[T], resolver: Callable[[T], R], problems: list[Problem]
    ) -> R | None:
        """Applies `resolver` to a value that needs a host or an object.

        Its error goes to `problems`.
        """
        value = self.get(annotation)
        try:
            return None if value is None else resolver(value)
        except ValueError as error:
            problems.append(annotation.unusable(error))
            return None


class Dependency(NamedTuple):
    """The annotations whose names start with one of `prefixes` count only if `is_met`."""

    prefixes: tuple[str, ...]
    is_met: Callable[[Annotations], object]
    complaint: str | None = None  # `None` drops them silently: their feature is switched off
    closes: bool = True  # false: it is only reported, since nginx would not have applied it either
