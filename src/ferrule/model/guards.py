"""What a request must pass before its route's action."""

from enum import Enum

from ferrule.model.base import Value
from ferrule.model.edits import NO_EDITS, HeaderEdits
from ferrule.model.hops import Hop


class AuthProtocol(Enum):
    GRPC = "grpc"
    HTTP = "http"


class ExternalAuth(Value, frozen=True):
    hop: Hop
    protocol: AuthProtocol
    headers_to_auth: tuple[str, ...] = ()  # none: all for gRPC, the protocol's few for HTTP
    headers_to_backend: tuple[str, ...] = ()  # none: all that the server sets
    path_prefix: str = ""
    max_body_bytes: int = 0  # 0: the body is not sent
    edits_before: HeaderEdits = NO_EDITS

    @property
    def hops(self) -> tuple[Hop, ...]:
        return (self.hop,)


Guard = ExternalAuth
