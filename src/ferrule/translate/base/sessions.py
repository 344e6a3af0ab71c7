"""Gateway API's `sessionPersistence`, which a rule, an XBackend or a backend's policy can have."""

import re

from ferrule.model.actions import Session
from ferrule.model.headers import never_arrives
from ferrule.resources.http_route import SessionPersistence
from ferrule.resources.strings import HEADER_NAME, milliseconds
from ferrule.translate.base.diagnostics import unsupported
from ferrule.translate.base.headers import editable

_COOKIE_PATH = r"/[!-:<-~]*"


def session_of(session: SessionPersistence, digest: str, backends: int = 1) -> Session:
    """The model of `sessionPersistence`. `digest` makes the default name unique to its owner."""
    name = session.name or f"session-{digest[:12]}"
    if not re.fullmatch(HEADER_NAME, name):
        raise unsupported(f"{name!r} cannot name a cookie or a header.")
    if session.type == "Header":
        if never_arrives(editable(name.lower())):
            raise unsupported(f"The proxy removes the header {name} from requests.")
        if session.absolute_timeout or backends > 1:
            raise unsupported("A session in a header takes one backend and no timeout.")
    path = session.cookie.path if session.cookie else "/"
    if not re.fullmatch(_COOKIE_PATH, path):
        raise unsupported(f"The cookie path {path!r} must start with /, and have no ; or space.")
    lifetime = milliseconds(session.absolute_timeout) or None
    return Session(name, session.type == "Header", lifetime, path)
