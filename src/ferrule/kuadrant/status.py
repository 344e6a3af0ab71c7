"""The status of the TLS policies that cover a hop to one of Kuadrant's servers."""

from collections.abc import Iterator
from typing import NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Output, World, for_each
from ferrule.resources.status import Problem, Report
from ferrule.translate.status.policies import policy_report
from ferrule.translate.status.tls_policies import tls_target_problems
from ferrule.translate.upstreams.tls.policies import TlsTarget, find_policy, tls_of_policy


class Use(NamedTuple):
    gateway: Ref
    target: TlsTarget
    problems: tuple[Problem, ...]  # the policy's problems that arise only on this Gateway


policy_uses: Index[Ref, Use] = Index("kuadrant_policy_uses")
policy_reports: Output[Ref, Report] = Output("kuadrant_policy_reports")


@for_each(policy_uses, writes=[policy_reports])
def _report_policy(world: World, ref: Ref) -> Iterator[Entry]:
    if policy := find_policy(world, ref):
        results = (
            ([use.gateway], [*tls_target_problems(world, use.target), *use.problems])
            for use in sorted(policy_uses.get(world, ref), key=lambda use: use.target.field)
        )
        common = tls_of_policy(world, ref).problems
        yield policy_reports.entry(ref, policy_report(world, policy, common, results))
