"""The changes that are timed. Each is made to objects of its own, named by a new number."""

from collections.abc import Callable
from typing import NamedTuple

import trustme

from bench import workload
from bench.cluster import api, backends
from bench.cluster.backends import FIRST, FIRST_BY_TLS, SECOND
from bench.cluster.populations import ISSUER, ROUTES
from bench.cluster.proxy import ProxyClient, Request
from bench.workload import DOMAIN, hostname, name, slug
from tests.support import builders as b
from tests.support.auth.builders import auth_policy
from tests.support.running import trusting_client

_NEXT_CA = trustme.CA()
_NEXT_TRUST = trusting_client(_NEXT_CA)


class Change(NamedTuple):
    given: list  # objects that are created beforehand
    write: api.Write
    probe: Callable[[ProxyClient], object]
    before: tuple  # the probe's answer before the write, and any others that are no error
    after: object


def _asking(request):
    return lambda client: client.outcome(request)


def addition(population, number):
    *given, last = population.member(number)
    request = population.request(number)
    before = (None, 404) if request.tls else (404,)
    return Change(given, api.create(last), _asking(request), before, FIRST)


def _wildcard(number, domain, under=""):
    route = workload.route(number, f"*.{domain}", under)
    probe = _asking(Request(f"any.{domain}{under}"))
    return Change(backends.service(name(number)), api.create(route), probe, (404,), FIRST)


def wildcard(number):
    return _wildcard(number, f"{slug(number)}.wild.test")


def wildcard_over_all(number):
    return _wildcard(number, DOMAIN, under=f"/{slug(number)}")


def _to_a_route(number, write, after, given=()):
    probe = _asking(ROUTES.request(number))
    return Change([*ROUTES.member(number), *given], write, probe, (FIRST,), after)


def endpoint(number):
    return _to_a_route(number, api.edit(backends.endpoints(number, SECOND)), SECOND)


def deletion(number):
    return _to_a_route(number, api.delete(workload.route(number)), 404)


def tls_policy(number):
    bundle, policy = backends.verified(name(number))
    return _to_a_route(number, api.create(policy), FIRST_BY_TLS, [bundle])


def guard(number):
    policy = auth_policy(name(number), f"HTTPRoute/{name(number)}", jwt=ISSUER.required())
    return _to_a_route(number, api.create(policy), 401)


def certificate(hosts, number):
    """The answer is the CA of a new connection's certificate. `hosts` is a population."""
    old = hosts.request(number)
    new = old._replace(tls=_NEXT_TRUST)

    def issuer(client):
        # Asked twice, in case the certificate changes between the other two questions.
        for answer, request in (("new", new), ("old", old), ("new", new)):
            if client.outcome(request) == FIRST:
                return answer
        return None

    secret = b.tls_secret(name(number), _NEXT_CA.issue_cert(hostname(number)))
    return Change(hosts.member(number), api.edit(secret), issuer, ("old",), "new")
