"""What the page and the metrics look at. Nothing is computed or kept until they ask."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from operator import itemgetter
from typing import NamedTuple

from ferrule.incremental import World
from ferrule.ref import Ref
from ferrule.resources.status import Problem
from ferrule.translate.inputs import flaws
from ferrule.translate.reports import reports

# A gateway, the proxy's address, whether it is in sync, and how many resources it refused.
Proxy = tuple[Ref, str, bool, int]
# A file and a line where there are any, the object, and its problem.
Located = tuple[str, int, Ref | None, Problem]


class Live(NamedTuple):
    world: World
    proxies: Callable[[], Sequence[Proxy]]
    findings: Callable[[], Iterable[Located]] | None = None  # where files have more to say
    # The metrics of a gateway's proxy, where it has no address of its own at which to serve them.
    proxy_metrics: Callable[[Ref], Awaitable[str]] | None = None
    # To be held while the world is read, where its translation takes turns with other work.
    whole: AbstractAsyncContextManager[object] = nullcontext()

    def problems(self) -> list[Located]:
        if self.findings:
            return [*self.findings()]
        found = [*flaws.items(self.world)]
        found += [(ref, p) for ref, (report,) in reports.items(self.world) for p in report.problems]
        return [("", 0, *each) for each in sorted(dict.fromkeys(found), key=itemgetter(0))]
