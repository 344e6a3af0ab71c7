"""cert-manager's HTTP-01 solvers. They have no TLS, so they are exempt from `require.backendTLS`.

Anyone can give a route the solver's label. So an exempt route gets only the requests that a
certificate authority sends, and is of no use for serving anything else in plaintext.
"""

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Forward
from ferrule.model.edits import Edits, HeaderEdits
from ferrule.model.guards import CREDENTIAL_HEADERS
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Route
from ferrule.resources.base import SOLVER_LABEL, Resource
from ferrule.translate.base.gateway_config import restrictions_of

_CHALLENGE_REQUEST = (
    (":method", Pattern(Compare.EXACT, "GET")),
    (":path", Pattern(Compare.REGEX, r"/\.well-known/acme-challenge/[-\w]+")),  # with no query
    ("upgrade", Pattern(Compare.PRESENT, negated=True)),
)
_NO_CREDENTIALS = Edits(HeaderEdits(remove=CREDENTIAL_HEADERS))


def has_solver_label(resource: Resource) -> bool:
    return (resource.metadata.labels or {}).get(SOLVER_LABEL) == "true"


def only_for_challenges(world: World, gateway: Ref, route: Route) -> Route:
    """A solver's route, as a Gateway that requires backend TLS serves it."""
    action = route.action
    if not (isinstance(action, Forward) and restrictions_of(world, gateway).require.backend_tls):
        return route
    match = replace(route.match, headers=route.match.headers + _CHALLENGE_REQUEST)
    forwarding = replace(action.forwarding, max_body_bytes=1)  # 0 would mean no limit
    action = replace(action, path=None, forwarding=forwarding)
    return replace(route, match=match, action=action, edits=_NO_CREDENTIALS)
