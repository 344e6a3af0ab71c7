"""What one Ingress must know of the others on its hosts.

ingress-nginx applies some annotations to a whole host, whichever Ingress has them. Where Ferrule
cannot honour one, it closes every Ingress on that host.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.hostnames import ANY_HOST
from ferrule.resources.base import Age
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.reader import TABLE, annotations_of
from ferrule.translate.base.annotations.snippets.blocks import Block
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.inputs import table
from ferrule.translate.base.quotas import past_matches
from ferrule.translate.listeners.host_owners import claims, is_admitted, may_serve
from ferrule.translate.listeners.index import secure_plan
from ferrule.translate.listeners.ingress_hosts import (
    aliases_of,
    claim_on,
    has_aliases,
    is_solver,
    our_ingress,
    trimmed_ingress,
)
from ferrule.translate.listeners.ingress_limits import DroppedHosts, ingress_quotas
from ferrule.translate.listeners.ingress_paths import Path, paths_of, uses_regexes

_Place = tuple[str, str, str]
_ScopedPlace = tuple[tuple[str, str], _Place]  # a `host_scope` and a `Path.place`

_owners: Index[_ScopedPlace, tuple[Age, Ref]] = Index("owners")
# Keyed by namespace too, so that a canary cannot take another tenant's traffic.
_canaries: Index[tuple[str, _Place], tuple[Age, Ref]] = Index("canaries")
# Where one Ingress uses regexes, nginx reads every path of the host as one.
_regex_hosts: Index[tuple[str, str], bool] = Index("regex_hosts")
# By namespace: each Ingress from which a quota has taken hosts.
dropped_hosts: Index[str, tuple[Ref, DroppedHosts]] = Index("dropped_hosts")


def host_scope(hostname: str, namespace: str) -> tuple[str, str]:
    """An index key for a host. Rules with no host affect each other only within a namespace."""
    return hostname, namespace if hostname == ANY_HOST else ""


def _scoped(path: Path, namespace: str) -> _ScopedPlace:
    return host_scope(path.host, namespace), path.place


def count_refusal(world: World, ingress: Ingress) -> Problem | None:
    """The problem of an Ingress that has more hosts or paths than its quotas allow."""
    if trimmed := trimmed_ingress(world, ingress.ref):
        return trimmed.refusal
    count = sum(len(rule.http.paths) if rule.http else 1 for rule in ingress.spec.rules)
    return past_matches(count, ingress_quotas(world, None))


@for_each(table(Ingress), writes=[_canaries, _owners, _regex_hosts, dropped_hosts])
def _index_paths(world: World, ref: Ref) -> Iterator[Entry]:
    ingress = our_ingress(world, ref)
    if ingress is None:
        return
    annotations, member = annotations_of(world, ingress), (ingress.age, ref)
    own = () if count_refusal(world, ingress) else paths_of(ingress)
    paths = [path for path in own if may_serve(world, path.host, ref)]
    if annotations.get(nginx.CANARY):
        yield from (_canaries.entry((ref.namespace, path.place), member) for path in paths)
        return
    yield from (_owners.entry(_scoped(path, ref.namespace), member) for path in paths)
    if trimmed := trimmed_ingress(world, ref):
        yield dropped_hosts.entry(ref.namespace, (ref, trimmed.dropped))
    if uses_regexes(annotations):
        for hostname in {rule.host or ANY_HOST for rule in ingress.spec.rules if rule.http}:
            if may_serve(world, hostname, ref):
                yield _regex_hosts.entry(host_scope(hostname, ref.namespace), True)


def has_regexes(world: World, hostname: str, namespace: str) -> bool:
    return bool(_regex_hosts.get(world, host_scope(hostname, namespace)))


@derived
def _oldest_at(world: World, place: _ScopedPlace) -> Ref | None:
    owners = _owners.get(world, place)
    return min(owners)[1] if owners else None


def owner_of(world: World, namespace: str, path: Path) -> Ref | None:
    """The oldest Ingress with this path. For a rule with no host, in this namespace only."""
    return _oldest_at(world, _scoped(path, namespace))


def canary_of(world: World, namespace: str, path: Path) -> Ref | None:
    """The oldest canary for this path. A path uses one canary at most."""
    canaries = _canaries.get(world, (namespace, path.place))
    return min(canaries)[1] if canaries else None


def paths_on(world: World, hostname: str) -> Iterator[tuple[Ref, Path]]:
    """The paths of all the Ingresses that claim the host."""
    owners = sorted({claim.owner for claim in claims.get(world, hostname)})
    for ref in owners:
        if ref.kind == "Ingress" and may_serve(world, hostname, ref):
            ingress = our_ingress(world, ref)
            paths = paths_of(ingress) if ingress else ()
            yield from ((ref, path) for path in paths if path.host == hostname)


def alias_conflict(world: World, ref: Ref, hostname: str) -> Problem | None:
    """Refuses an alias under which some path would lack the guards that it has in nginx."""
    if not has_aliases(world, ref.namespace):
        return None
    own = _written_hosts(world, ref)
    if hostname in own or hostname == ANY_HOST:
        return None
    originals = [host for host in own if hostname in aliases_of(world, ref.namespace, host)]
    if not originals:
        return None
    guests = ((host, claim.owner) for host in originals for claim in claims.get(world, host))
    rivals = (claim.owner for claim in claims.get(world, hostname))
    if any(
        guest.namespace != ref.namespace and may_serve(world, host, guest) for host, guest in guests
    ):
        why = "its host is shared with another namespace"
    elif any(
        rival.kind == "Ingress" and hostname in _written_hosts(world, rival) for rival in rivals
    ):
        why = "an Ingress has a rule for that name"
    else:
        return None
    return nginx.SERVER_ALIAS.remark(f"has {hostname}, and {why}")


def _written_hosts(world: World, ref: Ref) -> set[str]:
    return {rule.host for rule in table(Ingress).require(world, ref).spec.rules}


_CLIENT_CA = nginx.AUTH_TLS_SECRET.key
_CIPHERS = nginx.SSL_CIPHERS.key
_CAUSES = {
    key: row.on_failure.cause
    for key, row in TABLE.items()
    if row.on_failure and row.on_failure.scope == "host"
}


class HostWideGuard(NamedTuple):
    ingress: Ref
    annotation: str

    @property
    def cause(self) -> Cause:
        return _CAUSES[self.annotation]

    def problem(self, hostname: str, affected: Ref, field: str) -> Problem:
        """The problem of another Ingress on the host. It names no object of another namespace."""
        is_same_namespace = self.ingress.namespace == affected.namespace
        culprit = self.ingress if is_same_namespace else "An Ingress in another namespace"
        where = "the rules with no host" if hostname == ANY_HOST else hostname
        complaint = "is not supported"
        if self.annotation in (_CLIENT_CA, _CIPHERS):
            complaint = "must be on the oldest Ingress with TLS for the host"
        message = (
            f"{culprit} has {self.annotation}, which {complaint}. "
            f"It covers all of {where}, so these paths are closed too."
        )
        return Problem("Accepted", "HostClosed", message, field, self.cause)


_guards: Index[tuple[str, str], HostWideGuard] = Index("guards")
_snippets: Index[tuple[str, str], tuple[Age, Ref]] = Index("server_snippets")


def _host_wide_annotations(annotations: Annotations) -> list[str]:
    """The annotations that affect the whole host: failed guards, ciphers and the client CA."""
    failed = (key for key in annotations.problems if key not in annotations.values)
    keys = [key for key in failed if key in _CAUSES and key != _CLIENT_CA]
    keys += [_CIPHERS] if _CIPHERS in annotations.values else []
    mode = annotations.text(nginx.AUTH_TLS_VERIFY_CLIENT)
    if mode not in ("off", "optional", "optional_no_ca"):
        keys.append(_CLIENT_CA)
    return [key for key in keys if annotations.text(TABLE[key])]


def guarded_hosts(ingress: Ingress, annotations: Annotations) -> list[str]:
    """The hosts on which the Ingress has a host-wide annotation. nginx ignores a canary's."""
    has_any = bool(_host_wide_annotations(annotations)) or annotations.has(nginx.SERVER_SNIPPET)
    if not has_any or is_solver(ingress) or annotations.get(nginx.CANARY):
        return []
    return [rule.host or ANY_HOST for rule in ingress.spec.rules]


def hosts_with_checks(ingress: Ingress, annotations: Annotations) -> list[str]:
    """The hosts on which this Ingress's own routes guard the paths of the others."""
    snippet = annotations.get(nginx.SERVER_SNIPPET)
    checks_certificates = annotations.has(nginx.AUTH_TLS_MATCH_CN, nginx.AUTH_TLS_ERROR_PAGE)
    if not (checks_certificates or (snippet and snippet.may_refuse)):
        return []
    return [rule.host or ANY_HOST for rule in ingress.spec.rules]


@for_each(table(Ingress), writes=[_guards, _snippets])
def _index_guards(world: World, ref: Ref) -> Iterator[Entry]:
    ingress = our_ingress(world, ref)
    if ingress is None or _CAUSES.keys().isdisjoint(ingress.annotations):
        return
    annotations = annotations_of(world, ingress)
    for hostname in guarded_hosts(ingress, annotations):
        # Without this test, any tenant could close a host by naming it.
        if is_admitted(world, claim_on(ingress, hostname, {})):
            for key in _host_wide_annotations(annotations):
                yield _guards.entry(host_scope(hostname, ref.namespace), HostWideGuard(ref, key))
            if annotations.get(nginx.SERVER_SNIPPET):
                yield _snippets.entry(host_scope(hostname, ref.namespace), (ingress.age, ref))


def server_snippets(world: World, hostname: str, namespace: str) -> list[Block]:
    """The `server-snippet`s of the host's Ingresses, the oldest first.

    nginx would use only the oldest, but a later one may be a guard.
    """
    found: list[tuple[str, Block]] = []
    for _, ref in sorted(_snippets.get(world, host_scope(hostname, namespace))):
        ingress = our_ingress(world, ref)
        if block := ingress and annotations_of(world, ingress).get(nginx.SERVER_SNIPPET):
            found.append((ref.namespace, block))
    own = [block for owner, block in found if owner == namespace]
    return [
        block if index == 0 and block in own else _untrusted(block)
        for index, (_, block) in enumerate(found)
    ]


def _untrusted(block: Block) -> Block:
    """The snippet, limited to refusing requests, for the paths of Ingresses that do not own it.

    The request headers that it would set are removed, or else a client could send them.
    """
    return replace(block, incoming=[(name, "") for name, _ in block.incoming], only_refuses=True)


def unmet_guard(world: World, hostname: str, namespace: str) -> HostWideGuard | None:
    guards = sorted(_guards.get(world, host_scope(hostname, namespace)))
    return next((guard for guard in guards if not _is_met(world, hostname, guard)), None)


def _is_met(world: World, hostname: str, guard: HostWideGuard) -> bool:
    """Whether the host's TLS has the client CA or the ciphers that the annotation asks for.

    They may come from another Ingress: nginx too takes a host's from the oldest.
    """
    if guard.annotation not in (_CLIENT_CA, _CIPHERS):
        return False
    plan = secure_plan(world, hostname)
    tls = plan.claim.tls if plan else None
    if guard.annotation == _CLIENT_CA:
        return bool(tls and tls.client_validation)
    ingress = our_ingress(world, guard.ingress)
    is_valid = bool(ingress and annotations_of(world, ingress).get(nginx.SSL_CIPHERS))
    settings = tls.downstream_tls if tls else None
    return is_valid and (settings is None or bool(settings.parameters.ciphers))
