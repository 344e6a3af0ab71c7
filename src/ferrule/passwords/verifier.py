"""The gRPC service. A proxy can ask only about the files that its own Gateway uses."""

import asyncio
import base64
import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from typing import Any

import grpc
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ferrule.core.ref import Ref
from ferrule.envoy.filters.passwords import METHOD, SERVICE
from ferrule.model.passwords import PasswordFile
from ferrule.passwords.hasher import Hasher
from ferrule.passwords.scheduler import Scheduler
from ferrule.xds.server import XdsTransport
from ferrule.xds.store import LINGER_SECONDS

# A proxy may get its routes from one replica and ask another, which has yet to see the same edit.
_REPLICA_LAG_SECONDS = 2


class _ServedFile:
    def __init__(self, file: PasswordFile) -> None:
        self.file = file
        self.gateways: set[Ref] = set()

    @cached_property
    def _hashes(self) -> dict[bytes, str]:
        lines = (line.partition(":") for line in self.file.users.text.splitlines())
        return {user.encode(): hashed for user, _, hashed in lines}

    @cached_property
    def _decoys(self) -> list[str]:
        return list(self._hashes.values())

    def find(self, user: bytes) -> tuple[str, bool]:
        """The hash to check a password against, and whether it is this user's own.

        An unknown name gets the hash of a real user, always the same one, so that it takes as long
        as a known name even if the file mixes cheap and costly hashes.
        """
        choice = int.from_bytes(hashlib.sha256(self.file.id.encode() + user).digest())
        decoy = self._decoys[choice % len(self._decoys)]
        return self._hashes.get(user, decoy), user in self._hashes


class Verifier:
    def __init__(self) -> None:
        self._files: dict[str, _ServedFile] = {}
        self._removals: dict[tuple[Ref, str], asyncio.TimerHandle] = {}
        self._file_added = asyncio.Event()
        self._hasher = Hasher()
        self._scheduler = Scheduler(self._hasher.matches)

    def publish(self, changes: Mapping[tuple[Ref, str], PasswordFile | None]) -> None:
        """A file outlives its routes briefly, since proxies may not have the new ones yet."""
        for (gateway, file_id), file in changes.items():
            if removal := self._removals.pop((gateway, file_id), None):
                removal.cancel()
            if file:
                self._files.setdefault(file_id, _ServedFile(file)).gateways.add(gateway)
                self._file_added.set()
                self._file_added.clear()
            elif file_id in self._files:
                self._removals[gateway, file_id] = asyncio.get_running_loop().call_later(
                    LINGER_SECONDS, self._remove, gateway, file_id
                )

    def _remove(self, gateway: Ref, file_id: str) -> None:
        del self._removals[gateway, file_id]
        if served := self._files.get(file_id):
            served.gateways.discard(gateway)
            if not served.gateways:
                del self._files[file_id]

    @asynccontextmanager
    async def service(self, transport: XdsTransport) -> AsyncIterator[grpc.GenericRpcHandler]:
        handler: Any = grpc.unary_unary_rpc_method_handler(partial(self._verify, transport))
        try:
            yield grpc.method_handlers_generic_handler(SERVICE, {METHOD: handler})
        finally:
            await self._hasher.stop()

    async def _verify(self, transport: XdsTransport, request: bytes, context: Any) -> bytes:
        client, _, login = request.partition(b"\n")
        file_id, _, credential = login.partition(b"\n")
        user, _, password = credential.partition(b":")
        served = await self._file_for(transport, context, file_id.decode("latin-1"))
        if served is None:
            return b"unavailable  "
        hashed, is_known = served.find(user)
        matches = await self._scheduler.check(served.file, client, user, password, hashed)
        if matches is None:
            return b"unavailable  "
        return b"allowed " + self._receipt(login) if matches and is_known else b"denied  "

    async def _file_for(
        self, transport: XdsTransport, context: Any, file_id: str
    ) -> _ServedFile | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLICA_LAG_SECONDS):
                while True:
                    if served := self._files.get(file_id):
                        # A transport that trusts node IDs needs one, so name any of the owners.
                        claimed = next(iter(served.gateways)).path
                        if transport.identify(context, claimed)() in served.gateways:
                            return served
                    await self._file_added.wait()
        return None

    @cached_property
    def _key(self) -> rsa.RSAPrivateKey:
        """The key that signs the receipt of a login.

        A signature stands in for a salted hash, which Envoy's Lua cannot compute.

        Proxies take receipts only from this service, so a forged one would be of no use. The key is
        therefore the smallest allowed, which is the quickest to verify with.
        """
        return rsa.generate_private_key(public_exponent=3, key_size=1024)

    def _receipt(self, login: bytes) -> bytes:
        public_key = self._key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        signature = self._key.sign(login, padding.PKCS1v15(), hashes.SHA256())
        return b" ".join(map(base64.b64encode, (public_key, signature)))
