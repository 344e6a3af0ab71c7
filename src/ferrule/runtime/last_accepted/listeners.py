"""Compares an edit's listeners with the accepted ones, to find those it would stop or replace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ferrule.model.hostnames import ANY_HOST, covers
from ferrule.resources.gateway import Listener
from ferrule.resources.status import Problem
from ferrule.translate.listeners.conflicts import FAMILIES


def broken_listener(old: Sequence[Listener], new: Sequence[Listener]) -> Problem | None:
    """The problem of an edit that would break a listener which is served now.

    A mistake in a new listener alone does not count: it harms nobody, and its status says so.
    """
    working = {listener.name for listener in old} - _faults(old).keys()
    faults = _faults(new)
    for index, listener in enumerate(new):
        if listener.name in working and listener.name in faults:
            message = f"Listener {listener.name} {faults[listener.name]}."
            return Problem("Accepted", "ListenersNotValid", message, f"spec.listeners[{index}]")
    return None


def successors(old: Sequence[Listener], new: Sequence[Listener]) -> dict[str, Listener]:
    """For each old listener that the edit lacks, by name: a new one that takes its requests."""
    old_names, new_names = ({each.name for each in listeners} for listeners in (old, new))
    found = {}
    for gone in (each for each in old if each.name not in new_names):
        on_port = (each for each in new if each.port == gone.port)
        over = [each for each in on_port if covers(_hostname(each), _hostname(gone))]
        nearest = max(over, key=lambda each: len(_hostname(each).lstrip("*")), default=None)
        if nearest and nearest.name not in old_names:
            found[gone.name] = nearest
    return found


def carved_out(old: Sequence[Listener], new: Sequence[Listener]) -> Iterator[Listener]:
    """The new listeners that take some of an old one's hostnames, and not all."""
    names, claims = {each.name for each in old}, {*map(_claim, old)}
    for added in (each for each in new if each.name not in names and _claim(each) not in claims):
        alike = (each for each in old if (each.port, each.protocol) == (added.port, added.protocol))
        if any(covers(_hostname(each), _hostname(added)) for each in alike):
            yield added


def _hostname(listener: Listener) -> str:
    return listener.hostname or ANY_HOST


def _faults(listeners: Sequence[Listener]) -> dict[str, str]:
    """What is wrong with each listener, by its name."""
    families: defaultdict[int, set[str]] = defaultdict(set)
    for listener in listeners:
        if listener.protocol in FAMILIES and listener.protocol != "UDP":
            families[listener.port].add(FAMILIES[listener.protocol])
    claims = Counter(map(_claim, listeners))
    faults = {}
    for listener in listeners:
        if listener.protocol not in FAMILIES:
            faults[listener.name] = f"must be one of {', '.join(FAMILIES)}"
        elif listener.protocol == "HTTPS" and not (listener.tls and listener.tls.certificate_refs):
            faults[listener.name] = "needs `tls.certificateRefs`"
        elif listener.protocol != "UDP" and len(families[listener.port]) > 1:
            faults[listener.name] = f"would share port {listener.port} with another protocol"
        elif claims[_claim(listener)] > 1:
            faults[listener.name] = "would share its port and hostname with another"
    return faults


def _claim(listener: Listener) -> tuple[int, str | None, str | None]:
    return listener.port, FAMILIES.get(listener.protocol), listener.hostname
