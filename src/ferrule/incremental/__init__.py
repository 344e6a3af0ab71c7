"""Keyed tables and pure functions over them, recomputed only where their inputs changed.

A `Table` holds inputs. A `@derived` function is cached for as long as something reads it. A
`@for_each` rule runs for every key of its sources, and yields entries of the indexes that it
declares in `writes`. These are only declarations. A `Pipeline` puts them in order, and a `World`
holds their values and records every read, including reads of keys that are missing.

One law makes a single pass enough: a function reads a derived value only if that comes earlier in
the pipeline, and an index only if all the rules that write it do. Stale values are then recomputed
in pipeline order, each at most once, and the work stops wherever a value comes out equal. Breaking
the law raises `PipelineError`.
"""

from ferrule.incremental.budget import Claim
from ferrule.incremental.nodes import (
    Budget,
    Entry,
    Index,
    Output,
    Table,
    Tally,
    derived,
    evict_when_stale,
    for_each,
)
from ferrule.incremental.pipeline import Pipeline, PipelineError
from ferrule.incremental.world import Changes, World

__all__ = [
    "Budget",
    "Changes",
    "Claim",
    "Entry",
    "Index",
    "Output",
    "Pipeline",
    "PipelineError",
    "Table",
    "Tally",
    "World",
    "derived",
    "evict_when_stale",
    "for_each",
]
