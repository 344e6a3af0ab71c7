"""The objects of all manifests together: which definition of each is in force, and where it is."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.local.hold import version_on_hold
from ferrule.local.manifest import Definition, Edit, Finding, Manifest
from ferrule.local.weakening import GuardedRoutes
from ferrule.resources.base import UNDATED, FailClosedResource, Resource
from ferrule.resources.kinds import KINDS, Batch, Decoded, Invalid, in_force
from ferrule.resources.status import Problem

# An invalid edit of these leaves the last good version serving, as the API server would.
# Nothing here is a credential or a permission, whose stale version could be a leak.
_KEPT_WHEN_INVALID = ("Service", "EndpointSlice", "Namespace")
# The oldest object of these kinds wins a host. One that is added later must not win because its
# name sorts first.
_HOST_OWNING_KINDS = ("Ingress", "HTTPProxy", "ListenerSet")


class Catalogue:
    def __init__(self) -> None:
        # The first definition is the one in force.
        self._definitions: dict[Ref, list[Definition]] = {}
        self._served: dict[Ref, Decoded] = {}
        self._touched: set[Ref] = set()
        self._batches = 0
        self.suspects: set[Ref] = set()  # invalid, or defined twice, as of the last batch
        # Of two routes or policies with one name, the one left out may be the guarded one.
        self.ambiguous: set[Ref] = set()
        self.guarded = GuardedRoutes()
        self.is_on_hold = False
        self.waiting: set[Ref] = set()  # on hold: the objects whose edits have not been applied
        self._before_hold: dict[Ref, Decoded | None] = {}

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._definitions

    def __iter__(self) -> Iterator[Ref]:
        return iter(self._definitions)

    def apply(self, manifest: Manifest, edit: Edit) -> None:
        manifest.accept(edit)
        removed = {id(old) for old in edit.removed}
        for definition in edit.added:
            ref = definition.decoded.ref
            known = self._definitions.setdefault(ref, [])
            takes_over = known and id(known[0]) in removed
            known.insert(0 if takes_over else len(known), definition)
            self._touched.add(ref)
        for ref in {old.decoded.ref for old in edit.removed}:
            if left := [old for old in self._definitions[ref] if id(old) not in removed]:
                self._definitions[ref] = left
            else:
                del self._definitions[ref]
            self._touched.add(ref)
        self._note_guards(*edit.objects())

    def _note_guards(self, removed: list[Decoded], added: list[Decoded]) -> None:
        targets = self.guarded.count_policies(added, removed)
        for ref in targets | {item.ref for item in (*added, *removed)}:
            if issubclass(KINDS.get(ref.kind, object), FailClosedResource):
                (self.ambiguous.add if self._conflicting(ref) else self.ambiguous.discard)(ref)
                self.guarded.update(ref, self._choose(ref), is_retargeted=ref in targets)

    def take_batch(self) -> Batch:
        """What changed since the last batch."""
        if not self.is_on_hold:
            self._touched |= self.waiting
            self.waiting, self._before_hold = set(), {}
        batch = {ref: self._with_creation_time(ref, self._choose(ref)) for ref in self._touched}
        if self.is_on_hold:
            batch = {ref: self._hold(ref, wanted) for ref, wanted in batch.items()}
        self._batches += 1
        self._touched = set()
        for ref, decoded in batch.items():
            is_suspect = isinstance(decoded, Invalid) or len(self._definitions.get(ref, ())) > 1
            (self.suspects.add if is_suspect else self.suspects.discard)(ref)
            if decoded:
                self._served[ref] = decoded
            else:
                self._served.pop(ref, None)
        return batch

    def _hold(self, ref: Ref, wanted: Decoded | None) -> Decoded | None:
        served = self._served.get(ref)
        original = self._before_hold.setdefault(ref, served)
        # What was deleted during the hold may come back, but a revocation is never undone.
        serving = version_on_hold(served if isinstance(served, Resource) else original, wanted)
        (self.waiting.discard if serving == wanted else self.waiting.add)(ref)
        return serving

    def _choose(self, ref: Ref) -> Decoded | None:
        if ref not in self._definitions:
            return None
        decoded = self._definitions[ref][0].decoded
        if isinstance(decoded, Invalid) and ref.kind in _KEPT_WHEN_INVALID:
            return replace(
                decoded, placeholder=in_force(self._served.get(ref)) or decoded.placeholder
            )
        return decoded

    def _with_creation_time(self, ref: Ref, decoded: Decoded | None) -> Decoded | None:
        """Gives an object with no creationTimestamp one that follows the order of arrival."""
        resource = in_force(decoded) if ref.kind in _HOST_OWNING_KINDS else None
        if not resource or resource.metadata.creation_timestamp:
            return decoded
        served = in_force(self._served.get(ref))
        arrival = served.age[0] if served else UNDATED + self._batches
        if arrival == UNDATED:
            return decoded
        created = datetime.fromtimestamp(arrival, UTC)
        dated = replace(resource, metadata=replace(resource.metadata, creation_timestamp=created))
        return replace(decoded, placeholder=dated) if isinstance(decoded, Invalid) else dated

    def locate(self, ref: Ref, problem: Problem) -> Finding:
        return _finding(self._definitions[ref][0], problem)

    def file_of(self, ref: Ref) -> str:
        return self._definitions[ref][0].manifest.name

    def invalid_objects(self) -> Iterator[Finding]:
        return chain.from_iterable(map(_decode_errors, self._definitions.values()))

    def findings(self, ref: Ref) -> Iterator[Finding]:
        """The problems that need no translation: decode errors and duplicates."""
        yield from _decode_errors(self._definitions.get(ref, ()))
        if conflicting := self._conflicting(ref):
            place = f"{self.file_of(ref)}:{self._definitions[ref][0].line_of('')}"
            message = f"It is already defined, differently, at {place}. Remove one."
            problem = Problem("Accepted", "Duplicate", message)
            yield from (_finding(other, problem) for other in conflicting)

    def _conflicting(self, ref: Ref) -> list[Definition]:
        definitions = self._definitions.get(ref, [])
        return [other for other in definitions[1:] if other.decoded != definitions[0].decoded]


def _decode_errors(definitions: Iterable[Definition]) -> Iterator[Finding]:
    for definition in definitions:
        if isinstance(definition.decoded, Invalid):
            yield _finding(definition, definition.decoded.problem)


def _finding(definition: Definition, problem: Problem) -> Finding:
    line = definition.line_of(problem.field)
    return Finding(definition.manifest.name, line, definition.decoded.ref, problem)
