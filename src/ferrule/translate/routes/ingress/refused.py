"""An Ingress that would take too long to translate, and the closed routes that replace it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed
from ferrule.model.patterns import Compare
from ferrule.model.routes import Route
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import IngressStatus, Problem, Report, condition
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.reader import annotations_of, is_for_nginx
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.base.placement import Placement, Translation
from ferrule.translate.base.quotas import past_regex_work
from ferrule.translate.base.regex_work import regex_work
from ferrule.translate.listeners.ingress_hosts import claim_on, our_ingress, tls_plan_of
from ferrule.translate.listeners.ingress_limits import ingress_quotas
from ferrule.translate.listeners.ingress_paths import (
    Path,
    on_host,
    paths_of,
    regex_of,
    unchecked_match,
    uses_regexes,
)
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.listeners.load_balancer import load_balancer
from ferrule.translate.routes.host_placement import host_conflict, place_routes
from ferrule.translate.routes.ingress.certificates import FIRST
from ferrule.translate.routes.ingress.neighbours import (
    count_refusal,
    has_regexes,
    hosts_with_checks,
)
from ferrule.translate.routes.refusals import condensed
from ferrule.urls.percent_encoding import PATH


def _paths(world: World, ingress: Ingress) -> Iterator[tuple[Path, bool, bool]]:
    """Each path, whether it is for nginx, and whether nginx would read it as a regex.

    A canary has none, since it adds no match of its own.
    """
    for_nginx, namespace = is_for_nginx(ingress), ingress.metadata.namespace
    annotations = annotations_of(world, ingress)
    says_so = uses_regexes(annotations)
    paths = () if annotations.get(nginx.CANARY) else paths_of(ingress)
    for hostname, of_host in groupby(paths, key=attrgetter("host")):
        as_regexes = says_so or (for_nginx and has_regexes(world, hostname, namespace))
        yield from ((path, for_nginx, as_regexes) for path in of_host)


def ingress_refusal(world: World, ref: Ref) -> Problem | None:
    """The problem of an Ingress with too many hosts or paths, or with too costly regexes."""
    ingress = our_ingress(world, ref)
    if not (ingress and isinstance(ingress_ports_of(world), IngressPorts)):
        return None
    if refusal := count_refusal(world, ingress):
        return refusal
    quotas = ingress_quotas(world, None)
    regexes = ((regex, PATH) for path in _paths(world, ingress) if (regex := regex_of(*path)))
    return past_regex_work(regex_work(regexes, quotas.regex_work), quotas)


def _closed_paths(world: World, ingress: Ingress, closed: Closed) -> dict[str, list[Route]]:
    """A closed route for each path, by host."""
    ref, age, by_host = ingress.ref, ingress.age, defaultdict(list)
    for path, for_nginx, nginx_regex in _paths(world, ingress):
        pattern, precedence = unchecked_match(path, for_nginx, nginx_regex)
        if nginx_regex and pattern.compare is Compare.REGEX:
            pattern = replace(pattern, value=f"(?i){pattern.value}")
        ranked = replace(precedence, age=age, match=-1)
        route = Route(ref, "refused", ranked, on_host(path.host, pattern), (), closed)
        by_host[path.host].append(route)
    return by_host


def refused_ingress(world: World, ref: Ref, problem: Problem) -> Translation:
    """A few closed routes on each of the Ingress's hosts, which cover all its paths."""
    ingress, ports = our_ingress(world, ref), ingress_ports_of(world)
    assert ingress
    assert isinstance(ports, IngressPorts)
    closed, age = Closed.by(problem), ingress.age
    by_host = _closed_paths(world, ingress, closed)
    # The host's other Ingresses rely on this one's routes to refuse some of their requests.
    annotations = annotations_of(world, ingress)
    is_canary = annotations.get(nginx.CANARY)
    for hostname in () if is_canary else hosts_with_checks(ingress, annotations):
        everything, first = on_host(hostname, EVERYTHING.path), replace(FIRST, age=age, match=-1)
        by_host[hostname] = [Route(ref, "refused", first, everything, (), closed)]
    placements: list[Placement] = []
    tls = tls_plan_of(world, ingress).by_host
    for hostname, routes in by_host.items():
        claim = claim_on(ingress, hostname, tls)
        if not host_conflict(world, claim, ""):
            placed = place_routes(world, ports, claim, condensed(routes), lambda _: None)
            placements += placed.placements
    conditions = tuple(condition(type, [problem]) for type in ("Accepted", "ResolvedRefs"))
    status = IngressStatus(load_balancer(world), conditions)
    return Translation(placements, (), Report(ingress.metadata.generation, status, (problem,)))
