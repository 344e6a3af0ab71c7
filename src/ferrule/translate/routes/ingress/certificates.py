"""The routes by which an Ingress checks the client certificates of all requests to its host."""

from collections.abc import Iterator

from msgspec.structs import replace

from ferrule.model.actions import Respond
from ferrule.model.edits import UNEDITED, Edits, HeaderEdits
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Route
from ferrule.resources.ingress import Ingress
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.annotations.variables import text_of
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.listeners.ingress_hosts import has_error_page
from ferrule.translate.listeners.ingress_paths import on_host
from ferrule.translate.routes.ingress.headers import constants_of

FIRST = Precedence(path_type=-2)  # before a server's snippet too


def certificate_routes(
    ingress: Ingress, annotations: Annotations, hostname: str
) -> Iterator[Route]:
    """Routes that refuse or redirect a client whose certificate fails the `auth-tls-*` checks.

    They test headers that the proxy sets from the certificate, and that no client can send.
    """

    def unless(rule: str, header: str, test: Pattern, action: Respond, edits: Edits) -> Route:
        match = on_host(hostname, EVERYTHING.path)
        fails = header, replace(test, negated=True, missing_is_empty=True)
        match = replace(match, headers=(*match.headers, fails))
        return Route(ingress.ref, rule, FIRST, match, (), action, edits)

    page = annotations.get(nginx.AUTH_TLS_ERROR_PAGE)
    if page and has_error_page(annotations, (rule.host or ANY_HOST for rule in ingress.spec.rules)):
        url = text_of(page, constants_of(ingress.ref, hostname))
        edits = Edits(response=HeaderEdits(set=(("location", url),)))
        verified = Pattern(Compare.EXACT, "SUCCESS")
        yield unless("auth-tls-error-page", "ssl-client-verify", verified, Respond(302), edits)
    if regex := annotations.get(nginx.AUTH_TLS_MATCH_CN):
        subject, refusal = (
            Pattern(Compare.REGEX, regex),
            Respond(403, "client certificate unauthorized"),
        )
        yield unless("auth-tls-match-cn", "ssl-client-subject-dn", subject, refusal, UNEDITED)
