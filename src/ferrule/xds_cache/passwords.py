"""The password files that each Gateway's proxies may ask the verifier about."""

from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Output, World, for_each
from ferrule.model.guards import BasicAuth, Guard
from ferrule.model.passwords import PasswordFile, file_to_verify
from ferrule.translate.policies.stubs import full_guards
from ferrule.translate.routes.index import guard_users

# By gateway and file ID.
password_files: Output[tuple[Ref, str], PasswordFile] = Output("password_files")


@for_each(guard_users, writes=[password_files])
def _list_password_files(world: World, key: tuple[Ref, tuple[Guard, ...]]) -> Iterator[Entry]:
    gateway, guards = key
    for guard in full_guards(world, guards):
        if isinstance(guard, BasicAuth) and (file := file_to_verify(guard)):
            yield password_files.entry((gateway, file.id), file)
