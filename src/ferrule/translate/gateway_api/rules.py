"""One rule of an HTTPRoute, as one gateway serves it."""

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.hops import Hop, Protocol, Refused
from ferrule.model.routes import (
    NO_EDITS,
    UNEDITED,
    Action,
    Backend,
    Closed,
    Edits,
    Forward,
    Guard,
    Match,
    Route,
)
from ferrule.ref import Ref
from ferrule.resources.filters import Filters
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.references import BackendRef
from ferrule.resources.status import Problem
from ferrule.translate.gateway_api import filters, matches
from ferrule.translate.hops import resolve_hop
from ferrule.translate.tls.resolver import Consumer

_BACKEND_FILTERS = ("RequestHeaderModifier", "ResponseHeaderModifier")
_RULE_FILTERS = (*_BACKEND_FILTERS, "RequestRedirect", "URLRewrite", "ExternalAuth")

# The condition of a problem that makes a rule invalid. With every rule invalid, so is the route.
INVALID_RULE = "PartiallyInvalid"


class _ClosedError(Exception):
    """Ends the translation of a rule whose problem has been noted."""


class RuleTranslation:
    def __init__(self, world: World, route: HTTPRoute, index: int, gateway: Ref) -> None:
        self._world = world
        self._route = route
        self._index = index
        self._rule = route.spec.rules[index]
        self._field = f"spec.rules[{index}]"
        self._consumer = Consumer(route.ref, self._rule.name, gateway)
        self.problems: list[Problem] = []
        self.services: set[Ref] = set()
        self.routes = self._routes()

    @property
    def is_invalid(self) -> bool:
        return any(problem.condition == INVALID_RULE for problem in self.problems)

    def _routes(self) -> list[Route]:
        try:
            guards, action, edits = self._behaviour()
        except filters.UnsupportedError as error:
            self._note_invalid(str(error), self._field)
            guards, action, edits = (), Closed("UnsupportedValue"), UNEDITED
        except _ClosedError:
            guards, action, edits = (), Closed(self.problems[-1].reason), UNEDITED

        routes = []
        for number, stated in enumerate(self._rule.effective_matches):
            match = matches.translate_match(stated)
            precedence = (*matches.specificity(match), *self._route.age, self._index, number)
            route = Route(
                self._consumer.owner, self._name, precedence, match, guards, action, edits
            )
            if fault := matches.match_fault(match):
                self._note_invalid(fault, f"{self._field}.matches[{number}]")
                routes += self._placeholder(route, match)
            else:
                routes.append(route)
        return routes

    @property
    def _name(self) -> str:
        return self._rule.name or str(self._index)

    def _placeholder(self, route: Route, unusable: Match) -> list[Route]:
        """If a guard's match cannot be used, all that it might have meant is closed."""
        if not any(each.external_auth or each.extension_ref for each in self._rule.all_filters):
            return []
        match = matches.widened(unusable)
        return [replace(route, match=match, guards=(), action=Closed("UnsupportedValue"))]

    def _note_invalid(self, message: str, field: str) -> None:
        self.problems.append(Problem(INVALID_RULE, "UnsupportedValue", message, field))

    def _behaviour(self) -> tuple[tuple[Guard, ...], Action, Edits]:
        rule = self._rule
        self._require_supported(rule.filters, _RULE_FILTERS, self._field)
        for name, value in (
            ("timeouts", rule.timeouts),
            ("retry", rule.retry),
            ("sessionPersistence", rule.session_persistence),
        ):
            if value:
                raise filters.UnsupportedError(f"Ferrule does not support `{name}`.")
        action = self._action()
        guards, edits = self._guards(filters.edits_of(rule.filters))
        if isinstance(action, Closed):
            return (), action, UNEDITED
        return guards, action, edits

    def _require_supported(self, stated: Filters, supported: tuple[str, ...], field: str) -> None:
        for number, each in enumerate(stated):
            if each.extension_ref:
                message = f"Ferrule has no filter of kind {each.extension_ref.kind}."
                where = f"{field}.filters[{number}]"
                self.problems.append(Problem("ResolvedRefs", "InvalidKind", message, where))
                raise _ClosedError
            if each.type not in supported:
                place = "a rule" if field == self._field else "a backend"
                raise filters.UnsupportedError(f"Ferrule does not support {each.type} on {place}.")

    def _guards(self, edits: Edits) -> tuple[tuple[Guard, ...], Edits]:
        """Filters run in their order, so header edits that precede a guard move in front of it."""
        guards, pending = [], NO_EDITS
        for number, each in enumerate(self._rule.filters):
            if each.request_header_modifier:
                pending = edits.request
            if auth := each.external_auth:
                hop = self._hop(
                    self._consumer._replace(side_service="auth server"),
                    auth.backend_ref,
                    f"{self._field}.filters[{number}].externalAuth.backendRef",
                    Protocol.HTTP2 if auth.protocol == "GRPC" else None,
                )
                if isinstance(hop, Refused):
                    raise _ClosedError
                guards.append(filters.external_auth_of(auth, hop, pending))
                if pending:
                    edits, pending = replace(edits, request=NO_EDITS), NO_EDITS
        return tuple(guards), edits

    def _action(self) -> Action:
        path = None
        for each in self._rule.filters:
            if each.request_redirect:
                return filters.redirect_of(each.request_redirect)
            if each.url_rewrite:
                path = filters.replacement_of(each.url_rewrite.path)
        backends = []
        for number, stated in enumerate(self._rule.backend_refs):
            field = f"{self._field}.backendRefs[{number}]"
            self._require_supported(stated.filters, _BACKEND_FILTERS, field)
            hop = self._hop(self._consumer, stated, field)
            if stated.weight:
                backends.append(Backend(hop, stated.weight, filters.edits_of(stated.filters)))
        refusals = [each.hop for each in backends if isinstance(each.hop, Refused)]
        if len(refusals) == len(backends):
            return Closed(refusals[0].reason if refusals else "NoBackends")
        return Forward(tuple(backends), path)

    def _hop(
        self, consumer: Consumer, backend: BackendRef, field: str, protocol: Protocol | None = None
    ) -> Hop | Refused:
        self.services.add(backend.seen_from(consumer.owner.namespace))
        hop = resolve_hop(self._world, consumer, backend, protocol)
        if isinstance(hop, Refused):
            self.problems.append(Problem("ResolvedRefs", hop.reason, hop.message, field))
        return hop
