"""Reads the objects for a one-shot command, from files or from a cluster."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from cyclopts import Parameter

from ferrule.cli.usage import (
    BAD_CONFIGURATION,
    CONTROLLER_NAME,
    NAMESPACE,
    USAGE_ERROR,
    Context,
    ControllerName,
    IngressFlags,
    Kubeconfig,
    Switch,
    WatchNamespaces,
    fail,
    may_be_terminal,
)

if TYPE_CHECKING:
    from ferrule.cli.snapshot import Snapshot
    from ferrule.kube.api import Api
    from ferrule.local.workspace import Workspace
    from ferrule.resources.base import Resource
    from ferrule.resources.kinds import Batch
    from ferrule.runtime.store import ObjectStore
    from ferrule.translate.base.inputs import Settings


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner if standard error is a terminal. Yields a function that sets its text."""
    if not may_be_terminal(sys.stderr):
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True, markup=False).status(doing) as status:
        yield status.update


T = TypeVar("T")


@Parameter(name="*")
@dataclass(frozen=True)
class SourceFlags:
    cluster: Annotated[Switch, Parameter(help="Read a cluster instead of files.")] = False
    kubeconfig: Kubeconfig = None
    context: Context = None
    controller_name: ControllerName = CONTROLLER_NAME
    watch_namespace: WatchNamespaces = ()
    ingress: IngressFlags = IngressFlags()

    def settings(self, http_port: int = 8080, https_port: int = 8443) -> "Settings":
        from ferrule.translate.base.inputs import Settings

        if not self.cluster:
            ingress = self.ingress.settings(http_port=http_port, https_port=https_port)
            return Settings(self.controller_name, ingress=ingress)
        ingress = self.ingress.in_cluster(NAMESPACE)
        return Settings(
            self.controller_name,
            in_cluster=True,
            bind="0.0.0.0",
            log_format="json",
            ingress=ingress,
            watched_namespaces=tuple(self.watch_namespace),
        )

    def require_paths_or_cluster(self, paths: Sequence[Path]) -> None:
        if self.cluster == bool(paths):
            fail("Give either PATH or --cluster.", USAGE_ERROR)
        if paths and (self.kubeconfig or self.context or self.watch_namespace):
            fail("--kubeconfig, --context and --watch-namespace go with --cluster.", USAGE_ERROR)

    def store(self) -> "ObjectStore":
        from ferrule.runtime.store import ObjectStore

        return ObjectStore(self.settings())

    def translated(
        self,
        paths: Sequence[Path],
        store: "ObjectStore | None" = None,
        *,
        with_old_controllers: bool = False,
    ) -> "Workspace | Snapshot":
        self.require_paths_or_cluster(paths)
        if self.cluster:
            return self.snapshot(store, with_old_controllers=with_old_controllers)
        from ferrule.local.workspace import Workspace

        with progress("Reading the manifests"):
            workspace = Workspace(paths, store or self.store())
            workspace.build()
        return workspace

    def snapshot(
        self,
        store: "ObjectStore | None" = None,
        overlay: "Batch | None" = None,
        kinds: "Sequence[type[Resource]] | None" = None,
        *,
        with_old_controllers: bool = False,
    ) -> "Snapshot":
        """Reads the cluster once, with the objects of `overlay` in place of the live ones."""
        from ferrule.cli.printing import warn
        from ferrule.cli.snapshot import Snapshot
        from ferrule.inspect.words import listed
        from ferrule.kube.accepted_record import AcceptedRecord
        from ferrule.kube.source import SERVED_KINDS, ClusterSource

        async def read(api: "Api") -> ClusterSource:
            source = ClusterSource(
                api, store or self.store(), self.watch_namespace, kinds=kinds or SERVED_KINDS
            )
            restore = source.store.last_accepted.restore
            await AcceptedRecord(api, NAMESPACE, "ferrule", restore).read_if_allowed()
            if with_old_controllers:
                await source.old_controllers.list()
            await source.snapshot(overlay or {})
            return source

        source = self.ask_cluster("Reading the cluster", read)
        if stand_ins := source.stand_ins:
            warn(
                f"You may not read {listed(['GatewayClasses', *sorted(stand_ins.gateways)])}. "
                "Their own settings and policies are left out, and may restrict more."
            )
        return Snapshot(source.store, stand_ins.reported if stand_ins else {})

    def ask_cluster(self, doing: str, ask: "Callable[[Api], Awaitable[T]]") -> T:
        """Runs `ask` behind a spinner. Exits if the cluster cannot be read."""
        import asyncio

        from ferrule.kube.access import AccessError, login_for
        from ferrule.kube.api import Api, ApiError

        async def answer() -> T:
            async with Api(login_for(self.kubeconfig, self.context)) as api:
                with progress(doing):  # after the login, or the spinner would draw over its prompt
                    return await ask(api)

        try:
            return asyncio.run(answer())
        except (AccessError, ApiError) as error:
            fail(f"Cannot read the cluster. {error}", BAD_CONFIGURATION)
