"""The hosts that an Ingress claims, and the TLS that it asks for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.certificates import Identity
from ferrule.model.hops import Refused
from ferrule.model.hostnames import ANY_HOST, is_wildcard
from ferrule.model.ports import (
    ClientValidation,
    DownstreamTls,
    HeaderDetail,
)
from ferrule.model.tls_parameters import TLS_VERSIONS, TlsParameters, TlsVersion
from ferrule.resources.core import Secret
from ferrule.resources.ingress import Ingress, IngressTls
from ferrule.resources.status import Problem
from ferrule.translate.base.acme import has_solver_label
from ferrule.translate.base.annotations import contour, nginx
from ferrule.translate.base.annotations.defaults import with_defaults
from ferrule.translate.base.annotations.reader import annotations_of
from ferrule.translate.base.annotations.table import UNSUPPORTED, Annotations
from ferrule.translate.base.grants import delegated, missing_grant
from ferrule.translate.base.host_claims import BROKEN_TLS, HostClaim, HostTls
from ferrule.translate.base.ingress_classes import class_of, is_served
from ferrule.translate.base.inputs import table
from ferrule.translate.listeners.ingress_aliases import served_aliases, with_aliases
from ferrule.translate.listeners.ingress_limits import (
    Trimmed,
    hostnames_of,
    ingress_quotas,
    within_host_quota,
)
from ferrule.translate.listeners.ingress_paths import paths_of
from ferrule.translate.upstreams.tls.client_validation import CrlRef, host_validation
from ferrule.translate.upstreams.tls.key_pairs import date_problems, stored_identity
from ferrule.translate.upstreams.tls.trust import stored_roots

# By namespace and host. An Ingress must not make one of another namespace claim a name.
_aliases: Index[tuple[str, str], tuple[str, ...]] = Index("aliases", sparse_by=lambda key: key[0])


def _is_ours(world: World, ingress: Ingress) -> bool:
    return is_served(world, class_of(ingress.annotations, ingress.spec.ingress_class_name))


@for_each(table(Ingress), writes=[_aliases])
def _index_aliases(world: World, ref: Ref) -> Iterator[Entry]:
    ingress = table(Ingress).require(world, ref)
    if nginx.SERVER_ALIAS.key in ingress.annotations and _is_ours(world, ingress):
        annotations = annotations_of(world, ingress)
        aliases = () if annotations.get(nginx.CANARY) else annotations.get(nginx.SERVER_ALIAS)
        if names := served_aliases(aliases or ()):
            kept = hostnames_of(ingress)[: ingress_quotas(world, None).object_hosts]
            for host in {rule.host for rule in ingress.spec.rules}.intersection(kept):
                yield _aliases.entry((ref.namespace, host), names)


def has_aliases(world: World, namespace: str) -> bool:
    return _aliases.has_group(world, namespace)


def aliases_of(world: World, namespace: str, hostname: str) -> Sequence[str]:
    return served_aliases(chain(*_aliases.get(world, (namespace, hostname))))


@derived
def _prepared(world: World, ref: Ref) -> Ingress | Trimmed | None:
    ingress = table(Ingress).get(world, ref)
    if ingress is None or not _is_ours(world, ingress):
        return None
    quotas = ingress_quotas(world, None)
    found = within_host_quota(ingress, quotas)
    if isinstance(found, Ingress) and has_aliases(world, ref.namespace):
        found = with_aliases(found, partial(aliases_of, world, ref.namespace), quotas)
    if isinstance(found, Trimmed):
        return found._replace(ingress=with_defaults(world, found.ingress))
    return with_defaults(world, found)


def our_ingress(world: World, ref: Ref) -> Ingress | None:
    """The Ingress with the Gateway's default annotations, and rules for its hosts' aliases.

    One that is past a quota may lack some of its hosts. See `trimmed_ingress`.
    """
    found = _prepared(world, ref)
    return found.ingress if isinstance(found, Trimmed) else found


def trimmed_ingress(world: World, ref: Ref) -> Trimmed | None:
    """`None` unless a quota has taken hosts from the Ingress."""
    found = _prepared(world, ref)
    return found if isinstance(found, Trimmed) else None


def is_solver(ingress: Ingress) -> bool:
    """Whether the Ingress is a solver of ACME challenges.

    Anyone can set cert-manager's label, so it counts only where all paths are challenges.
    """
    return (
        has_solver_label(ingress)
        and not (ingress.spec.default_backend or ingress.spec.tls)
        and all(path.is_challenge for path in paths_of(ingress))
    )


def claim_on(ingress: Ingress, hostname: str, tls: Mapping[str, HostTls]) -> HostClaim:
    return HostClaim(hostname, ingress.ref, ingress.age, tls=tls.get(hostname))


def ingress_claims(world: World, ref: Ref) -> list[HostClaim] | None:
    """`None` for an Ingress of another class. Solvers and canaries claim no host of their own."""
    ingress = our_ingress(world, ref)
    if ingress is None:
        return None
    if is_solver(ingress) or annotations_of(world, ingress).get(nginx.CANARY):
        return []
    tls = tls_plan_of(world, ingress).by_host
    rule_hosts = {rule.host or ANY_HOST for rule in ingress.spec.rules}
    # A wildcard that is only under `tls` describes a certificate, which many namespaces may have.
    ownable = {*rule_hosts, *(host for host in tls if not is_wildcard(host))} - {ANY_HOST}
    return [
        claim_on(ingress, host, tls)._replace(can_own=host in ownable)
        for host in {*rule_hosts, *tls}
    ]


PASSTHROUGH = HostTls("stream")

_CLIENT_HEADERS: tuple[tuple[str, HeaderDetail], ...] = (
    ("ssl-client-verify", "verdict"),
    ("ssl-client-subject-dn", "subject"),
    ("ssl-client-issuer-dn", "issuer"),
)
_TLS_SETTINGS = (
    contour.TLS_CERT_NAMESPACE,
    contour.TLS_MINIMUM_VERSION,
    contour.TLS_MAXIMUM_VERSION,
)


class TlsPlan(NamedTuple):
    by_host: Mapping[str, HostTls]
    hosts_without_secret: tuple[str, ...] = ()  # these rely on the Gateway's certificate
    problems: tuple[Problem, ...] = ()


_NO_TLS = TlsPlan({})


def tls_plan_of(world: World, ingress: Ingress) -> TlsPlan:
    return _tls_plan(world, ingress.ref) if ingress.spec.tls or ingress.annotations else _NO_TLS


@derived
def _tls_plan(world: World, ref: Ref) -> TlsPlan:
    ingress = our_ingress(world, ref)
    if ingress is None:
        return _NO_TLS
    annotations = annotations_of(world, ingress)
    hosts = [*dict.fromkeys(rule.host or ANY_HOST for rule in ingress.spec.rules)] or [ANY_HOST]
    problems: list[Problem] = []
    if annotations.get(nginx.SSL_PASSTHROUGH):
        if ANY_HOST in hosts:
            complaint = "needs a host in every rule"
            problems.append(nginx.SSL_PASSTHROUGH.problem(complaint, UNSUPPORTED))
        return TlsPlan({host: PASSTHROUGH for host in hosts if host != ANY_HOST}, (), (*problems,))

    versions = _versions(annotations, problems)
    validation = _client_validation(world, ref, annotations, problems)
    if isinstance(validation, ClientValidation) and has_error_page(annotations, hosts):
        validation = replace(validation, optional=True)  # a route redirects those with none
    ciphers = annotations.get(nginx.SSL_CIPHERS) or ()
    settings = DownstreamTls((), validation, TlsParameters(versions or TLS_VERSIONS, ciphers))
    is_usable = bool(versions) and not any(row.key in annotations.problems for row in _TLS_SETTINGS)
    by_host = _tls_by_host(world, ingress, hosts, settings, is_usable, problems)
    if not by_host.keys() >= set(hosts):
        complaint = "needs a `tls` entry with a Secret for every host"
        if validation:
            problems.append(nginx.AUTH_TLS_SECRET.problem(complaint, UNSUPPORTED))
        if settings.parameters.versions[0] != TLS_VERSIONS[0]:
            problems.append(contour.TLS_MINIMUM_VERSION.problem(complaint, UNSUPPORTED))
    entries = (entry for entry in ingress.spec.tls if not entry.secret_name)
    without_secret = tuple(host for entry in entries for host in _hosts_of(entry, hosts))
    plan = TlsPlan(by_host, without_secret, tuple(problems))
    return plan if any(plan) else _NO_TLS


def has_error_page(annotations: Annotations, hosts: Iterable[str]) -> bool:
    """Whether `auth-tls-error-page` applies. Not on a wildcard, where other routes come first."""
    is_required = annotations.get(nginx.AUTH_TLS_VERIFY_CLIENT) != "optional"
    has_page = bool(annotations.get(nginx.AUTH_TLS_ERROR_PAGE))
    return is_required and has_page and not any(map(is_wildcard, hosts))


def _tls_by_host(
    world: World,
    ingress: Ingress,
    rule_hosts: list[str],
    settings: DownstreamTls,
    is_usable: bool,
    problems: list[Problem],
) -> dict[str, HostTls]:
    """Gives each host the `settings`, with the certificate of the best `tls` entry for it."""
    namespace = annotations_of(world, ingress).get(contour.TLS_CERT_NAMESPACE)
    by_host: dict[str, HostTls] = {}
    out_of_date: set[str] = set()  # the hosts whose best certificate so far is not valid now
    named: set[str] = set()  # the hosts that earlier entries list
    for index, entry in enumerate(ingress.spec.tls):
        if not entry.secret_name:
            named.update(entry.hosts)
            continue
        secret = Secret.named(namespace or ingress.metadata.namespace, entry.secret_name)
        identity = _certificate(world, ingress.ref, secret)
        # Without a certificate, the settings still close plaintext or apply to the default one.
        tls = HostTls(None, settings) if is_usable or settings.client_validation else BROKEN_TLS
        field, is_valid, date_errors = f"spec.tls[{index}].secretName", False, []
        if isinstance(identity, Problem):
            problems.append(replace(identity, field=field))
        elif is_usable:
            tls = HostTls("http", replace(settings, certificates=((secret, identity),)))
            date_errors = date_problems(world, secret, field, for_server=True)
            problems += date_errors
            is_valid = not date_errors
        first_named = {*entry.hosts} - named
        for host in _hosts_of(entry, rule_hosts):
            # The first entry for a host wins, but one that names it beats a wildcard's.
            # A certificate outside its dates gives way to any that is valid.
            if (
                host not in by_host
                or (host in first_named and not date_errors)
                or (is_valid and host in out_of_date)
            ):
                by_host[host] = tls
                out_of_date.discard(host)
                if date_errors:
                    out_of_date.add(host)
        named.update(entry.hosts)
    return by_host


def _hosts_of(entry: IngressTls, rule_hosts: list[str]) -> Iterator[str]:
    """The hosts that a `tls` entry covers.

    A wildcard stands for the rules' hosts under it, so that Ingresses can share one.
    """
    if not entry.hosts:
        yield from rule_hosts
    for name in dict.fromkeys(entry.hosts):
        candidates = rule_hosts if is_wildcard(name) else ()
        yield from [host for host in candidates if host.partition(".")[2] == name[2:]] or [name]


def _certificate(world: World, owner: Ref, secret: Ref) -> Identity | Problem:
    if delegated(world, secret, owner.namespace) or not missing_grant(world, owner, secret):
        return stored_identity(world, secret)
    message = f"{secret} is in another namespace. Add a TLSCertificateDelegation there."
    return Problem("ResolvedRefs", "RefNotPermitted", message)


def _versions(annotations: Annotations, problems: list[Problem]) -> tuple[TlsVersion, ...]:
    lowest = annotations.get(contour.TLS_MINIMUM_VERSION)
    highest = annotations.get(contour.TLS_MAXIMUM_VERSION)
    versions = TLS_VERSIONS[lowest : None if highest is None else highest + 1]
    if not versions:
        problems.append(contour.TLS_MAXIMUM_VERSION.problem("is below the minimum"))
    return versions


def _client_validation(
    world: World, owner: Ref, annotations: Annotations, problems: list[Problem]
) -> ClientValidation | Refused | None:
    mode, validation = annotations.get(nginx.AUTH_TLS_VERIFY_CLIENT), None
    failures = [
        problem
        for key, problem in annotations.problems.items()
        if key.startswith(nginx.CLIENT_TLS_PREFIX)
    ]
    if secret := annotations.get(nginx.AUTH_TLS_SECRET):
        ref = secret.seen_from(owner.namespace)
        try:
            validation = _stored_validation(world, owner, ref, problems)
        except ValueError as error:
            failures.append(nginx.AUTH_TLS_SECRET.unusable(error, "InvalidCACertificateRef"))
    elif mode and not failures:
        failures.append(nginx.AUTH_TLS_VERIFY_CLIENT.problem("needs auth-tls-secret"))
    if failures:
        problems += failures
        return Refused(owner, failures[0].reason, failures[0].message, Cause.AUTH)
    headers = _CLIENT_HEADERS
    if annotations.get(nginx.AUTH_TLS_PASS_CERTIFICATE):
        headers += (("ssl-client-cert", "certificate"),)
    # nginx counts only the intermediate CAs, and Envoy the root too.
    max_depth = (annotations.get(nginx.AUTH_TLS_VERIFY_DEPTH) or 1) + 1
    return validation and replace(
        validation, optional=mode == "optional", max_depth=max_depth, headers=headers
    )


def _stored_validation(
    world: World, owner: Ref, ref: Ref, problems: list[Problem]
) -> ClientValidation:
    if message := missing_grant(world, owner, ref):
        raise ValueError(message)
    roots, root_problems = stored_roots(world, ref, nginx.AUTH_TLS_SECRET.field)
    problems += root_problems if roots else ()
    secret = table(Secret).get(world, ref)
    crl = CrlRef(ref) if secret and secret.read("ca.crl") is not None else None
    return host_validation(world, ref.path, ref, (roots, root_problems), crl)
