"""Keeps a listener's policies in force when an edit of the listener is refused.

One change often edits a listener and the policy that names it in `sectionName`. Only the listener's
edit can be refused, and the policy would then guard nothing.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Output, Table, World, for_each
from ferrule.resources.gateway import Gateway, Listener
from ferrule.resources.kinds import Batch, in_force
from ferrule.resources.listener_set import ListenerSet, PlaceholderListener
from ferrule.runtime.last_accepted.listeners import carved_out, successors
from ferrule.runtime.last_accepted.repair import readable_part
from ferrule.runtime.last_accepted.verdicts import Verdict, verdicts, written
from ferrule.translate.base.policy_targets import attachments_of

_Section = tuple[Ref, str]

_sections_of: Table[Ref, frozenset[_Section]] = Table("sections_of")  # by AuthPolicy
_guarded: Index[_Section, bool] = Index("guarded")
final_verdicts: Output[Ref, Verdict] = Output("final_verdicts")


def put_policies(world: World, batch: Batch) -> None:
    for ref in (ref for ref in batch if ref.kind == "AuthPolicy"):
        policy = in_force(batch[ref])
        sections = frozenset(
            (each.target, each.section)
            for each in (attachments_of(policy) if policy else ())
            if each.section and each.target.kind in ("Gateway", "ListenerSet")
        )
        world.put(_sections_of, ref, sections or None)


@for_each(_sections_of, writes=[_guarded])
def _note_guarded(world: World, ref: Ref) -> Iterator[Entry]:
    for section in _sections_of.get(world, ref) or ():
        yield _guarded.entry(section, True)


def _with_placeholders(
    world: World, kept: Gateway | ListenerSet, edited: Sequence[Listener]
) -> Gateway | ListenerSet:
    """Closes the hostname of each guarded new listener, which a wider one would serve unguarded."""
    placeholders = {
        (new.port, new.hostname): PlaceholderListener(
            new.name, new.port, new.protocol, new.hostname
        )
        for new in carved_out(kept.spec.listeners, edited)
        if new.filters or _guarded.get(world, (kept.ref, new.name))
    }
    listeners = (*kept.spec.listeners, *placeholders.values())
    return replace(kept, spec=replace(kept.spec, listeners=listeners))


def _with_policies(world: World, ref: Ref, verdict: Verdict) -> Verdict:
    kept, refused = verdict.served, verdict.refused
    if not (verdict.is_kept and refused and isinstance(kept, Gateway | ListenerSet)):
        return verdict
    edit = readable_part(written.get(world, ref), verdict.accepted or kept)
    if not isinstance(edit, Gateway | ListenerSet):
        return verdict
    edited = edit.spec.listeners
    renamed = ((name, new.name) for name, new in successors(kept.spec.listeners, edited).items())
    served = _with_placeholders(world, kept, edited)
    return replace(verdict, served=served, refused=replace(refused, renamed=(*renamed,)))


@for_each(verdicts, writes=[final_verdicts])
def _finish_verdict(world: World, ref: Ref) -> Iterator[Entry]:
    for verdict in verdicts.get(world, ref):
        yield final_verdicts.entry(ref, _with_policies(world, ref, verdict))
