"""Follows one request through the model, as the proxy would."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, assert_never

from ferrule.incremental import World
from ferrule.inspect import Steps, run_to_end, words
from ferrule.inspect.arrival import Arrival, NotRoutedError, arrivals
from ferrule.inspect.describing import Describer
from ferrule.inspect.matching import Matcher, rewritten
from ferrule.inspect.paging import in_order, those
from ferrule.inspect.requests import DEFAULT_PORTS, Request
from ferrule.inspect.sharing import sharing_words
from ferrule.inspect.verdicts import Client, Verdict, verdicts
from ferrule.inspect.views import ListenerView, RuleView, View
from ferrule.model.actions import MILLION, Closed, Forward, Redirect, Respond
from ferrule.model.hops import Refused
from ferrule.model.hostnames import ANY_HOST, covering
from ferrule.model.ports import Host, Socket, StreamRoute
from ferrule.model.precedence import Tier
from ferrule.model.routes import Route
from ferrule.translate.assembly.ambiguous_requests import AMBIGUOUS
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.index import served_hostname
from ferrule.translate.routes.index import routes_at
from ferrule.urls.dot_segments import is_unsafe_rewrite, may_make_dot_segment

Outcome = Literal["forwarded", "redirected", "answered", "closed", "unmatched", "rejected"]

_MOST_NEAR_MISSES = 5
_UNKNOWN_CLIENT = Client()


class Rival(View):
    """A rule that does not get the request, and why."""

    route: str
    rule: str
    match: str
    why: str


class Winner(View):
    share: float
    rule: RuleView
    sent_as: str | None = None  # the host, path and query that the backend gets
    location: str | None = None
    verdicts: tuple[Verdict, ...] = ()  # of the AuthPolicy rules that match the request


class Explanation(View):
    request: str
    outcome: Outcome = "unmatched"
    status: int | None = None  # set if the proxy itself answers, after any guards
    summary: str = ""
    advice: tuple[str, ...] = ()
    listener: ListenerView | None = None
    host: str | None = None
    path: str | None = None
    winners: tuple[Winner, ...] = ()  # several if the requests are split among rules
    beaten: tuple[Rival, ...] = ()
    missed: tuple[Rival, ...] = ()
    other_gateways: tuple[str, ...] = ()


def explain(
    world: World, request: Request, gateway: str | None = None, client: Client = _UNKNOWN_CLIENT
) -> Explanation:
    return run_to_end(explaining(world, request, gateway, client))


def explaining(
    world: World, request: Request, gateway: str | None, client: Client
) -> Steps[Explanation]:
    """If several gateways have the request's port, explains the first with a route for it."""
    title = f"{request.method} {request.url}" if request.is_http else request.url
    try:
        found = yield from arrivals(world, request, gateway)
    except NotRoutedError as error:
        return Explanation(title, error.outcome, error.status, error.summary, error.advice)
    answers = [Explanation(title) for _ in found]
    for arrival, answer in zip(found, answers, strict=True):
        yield from _follow(arrival, client, answer)
        yield
    best = min(answers, key=lambda answer: (not answer.winners, answer.listener is None))
    rivals = (
        at.gateway_port.gateway for at, answer in zip(found, answers, strict=True) if answer.winners
    )
    best.other_gateways = tuple(map(str, dict.fromkeys(rivals)))[1:]
    return best


def _follow(arrival: Arrival, client: Client, answer: Explanation) -> Steps[None]:
    describer = Describer(arrival.world)
    try:
        id, listener = yield from arrival.listener()
        answer.listener = describer.listener(id, arrival.port.socket, listener)
        if isinstance(listener.serves, StreamRoute):
            rule = describer.rule(id, listener.serves)
            host = arrival.request.host
            rule.shared_hosts = yield from sharing_words(arrival.world, host, [listener.serves])
            answer.winners, answer.advice = (Winner(1, rule),), rule.closed
            answer.outcome = "closed" if rule.closed else "forwarded"
            answer.summary = f"The connection is {rule.action}."
        else:
            virtual_host = yield from arrival.host(listener)
            yield from _route(arrival, client, id, virtual_host, describer, answer)
    except NotRoutedError as error:
        answer.summary, answer.advice = error.summary, error.advice
        answer.outcome, answer.status = error.outcome, error.status


def _route(
    arrival: Arrival,
    client: Client,
    id: ListenerId,
    host: Host,
    describer: Describer,
    answer: Explanation,
) -> Steps[None]:
    """Fills in the rules that get the request, those that lose to them, and the near misses."""
    world, request = arrival.world, arrival.request
    answer.path, matcher = request.path, Matcher(request)
    matching = yield from those(host.routes, lambda route: bool(matcher.variant_taking(route)))
    last = next((n for n, route in enumerate(matching, 1) if route.match.share == MILLION), None)
    winners, reached = matching[:last], 0
    patterns = {}
    for pattern in reversed(covering(request.host)):
        for route in [*routes_at.get(world, (id, pattern))]:
            patterns[route.origin, route.precedence] = pattern
            yield
    if not winners:
        answer.status, answer.summary = 404, f"No rule matches on {request.host}."
        answer.missed = yield from _near_misses(matcher, request, host.routes)
        answer.advice = yield from arrival.routing_advice(id, has_routes=bool(host.routes))
        return
    for route in winners:
        share, reached = max(route.match.share - reached, 0), max(route.match.share, reached)
        winner = Winner(share / MILLION, describer.rule(id, route, request.path, host.patches))
        winner.rule.shared_hosts = yield from sharing_words(world, request.host, host.routes)
        if not isinstance(route.action, Closed):
            winner.verdicts = tuple(verdicts(route, request, client))
        variant = matcher.variant_taking(route) or route
        answer.winners += (_with_destination(winner, variant, request, arrival.port.socket),)
    first = winners[0]
    answer.host = served_hostname(id, patterns.get((first.origin, first.precedence), host.name))
    answer.beaten = tuple(
        _rival(route, _why_beaten(first, route, patterns))
        for route in matching[len(winners) :]
        if route.action != AMBIGUOUS
    )
    ahead = host.routes[: host.routes.index(first)]
    near = yield from those(ahead, lambda route: matcher.takes_path(route.match))
    answer.missed = yield from _near_misses(matcher, request, near)
    _conclude(answer, matcher.variant_taking(first) or first, request)
    if isinstance(check := host.sni_binding.client_validation, Refused):
        answer.advice = (check.message,)


def _conclude(answer: Explanation, route: Route, request: Request) -> None:
    winner, action = answer.winners[0], route.action
    needs_certificate = answer.listener is not None and answer.listener.requires_certificate
    is_guarded = needs_certificate or any(not guard.skipped for guard in winner.rule.guards)
    subject = "If it passes the guards, the request" if is_guarded else "The request"
    answer.summary = f"{subject} is {' or '.join(one.rule.action for one in answer.winners)}."
    is_preflight = {"origin", "access-control-request-method"} <= request.headers.keys()
    refusal = next((verdict for verdict in winner.verdicts if verdict.holds is False), None)
    match action:
        case Closed():
            answer.outcome = "closed" if action.status >= 500 else "rejected"
            answer.status, answer.advice = action.status, winner.rule.closed
        case _ if route.cors and request.method == "OPTIONS" and is_preflight:
            answer.outcome, answer.status = "answered", 200
            answer.summary = "The proxy answers this CORS preflight itself, before any guard."
        case Forward() if may_make_dot_segment(route) and is_unsafe_rewrite(
            path := rewritten(request.path, route.match, action.path)
        ):
            answer.outcome, answer.status = "rejected", 400
            answer.summary = (
                f"The rewrite would make {path!r}, which is empty, too long or has a dot segment."
            )
        case _ if refusal:
            answer.outcome, answer.status = "rejected", 403
            answer.summary = (
                f"{refusal.policy} refuses it by rules[{refusal.rule}]: {refusal.asks}."
            )
        case Redirect():
            answer.outcome, answer.status = "redirected", action.status
            answer.summary = f"{subject} is redirected with {action.status} to {winner.location}"
        case Respond():
            answer.outcome, answer.status = "answered", action.status
        case Forward():
            answer.outcome = "forwarded"
            answer.advice = tuple(_backend_problems(answer.winners))
        case _:
            assert_never(action)


def _backend_problems(winners: Sequence[Winner]) -> Iterator[str]:
    for hop in (backend.hop for winner in winners for backend in winner.rule.backends):
        if hop.refusal:
            yield hop.refusal
        elif not hop.endpoints:
            yield f"{hop.server} has no ready endpoint, so its requests get 503."


def _with_destination(winner: Winner, route: Route, request: Request, socket: Socket) -> Winner:
    action, query = route.action, f"?{request.query}" if request.query else ""
    if isinstance(action, Forward):
        edits = route.edits.then(action.backends[0].edits) if len(action.backends) == 1 else None
        host = (edits or route.edits).host
        host = host if host is None or isinstance(host, str) else request.headers.get(host.name)
        path = rewritten(request.path, route.match, action.path)
        winner.sent_as = f"{host or request.authority}{path}{query}"
    elif isinstance(action, Redirect):
        path = rewritten(request.path, route.match, action.path)
        query = query if action.keeps_query and "?" not in path else ""
        winner.location = f"{_redirect_origin(action, request, socket)}{path}{query}"
    return winner


def _redirect_origin(action: Redirect, request: Request, socket: Socket) -> str:
    scheme = action.scheme or request.scheme
    if not (action.infers_port or action.port):
        return f"{scheme}://{action.host or request.authority}"
    port = action.port or (DEFAULT_PORTS[scheme] if action.scheme else socket.port)
    is_implied = port == DEFAULT_PORTS[scheme] and request.host == request.authority.lower()
    if not (action.port or action.host or is_implied):
        port += socket.offset
    shown = "" if port == DEFAULT_PORTS[scheme] else f":{port}"
    return f"{scheme}://{action.host or request.host}{shown}"


def _rival(route: Route, why: str) -> Rival:
    return Rival(str(route.origin), route.rule, words.match_words(route.match), why)


def _near_misses(
    matcher: Matcher, request: Request, routes: Sequence[Route]
) -> Steps[tuple[Rival, ...]]:
    path = request.path

    def distance(route: Route) -> tuple[bool, float]:
        similarity = difflib.SequenceMatcher(None, route.match.path.value, path).quick_ratio()
        return not matcher.takes_path(route.match), -similarity

    ranked = []
    for position, route in enumerate(routes):
        if route.action != AMBIGUOUS:
            ranked.append((*distance(route), position))
        yield
    ranked = yield from in_order(ranked)
    nearest = (routes[position] for *_, position in ranked[:_MOST_NEAR_MISSES])
    return tuple(_rival(route, f"needs {matcher.miss(route.match)}") for route in nearest)


def _why_beaten(winner: Route, loser: Route, patterns: dict[Any, str]) -> str:
    """Why one route beats another.

    Hostnames are compared before precedence, except for an OIDC route that tests a cookie.
    """
    won_as, lost_as = (patterns.get((route.origin, route.precedence)) for route in (winner, loser))
    if won_as == lost_as and loser.precedence < winner.precedence:
        return "is past a quota, and has no path of its own here"
    if won_as == lost_as or winner.precedence.tier is Tier.LOGIN_WITH_COOKIE:
        return loser.precedence.why_after(winner.precedence)
    return "names no hostname" if lost_as == ANY_HOST else "a less specific hostname"
