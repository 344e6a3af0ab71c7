"""Splits and filters the updates that a stream sends. No I/O."""

from collections.abc import Iterator

from ferrule.envoy.resource import Key, XdsResource
from ferrule.xds.ledger import Update


def batches(update: Update, most_bytes: int, most: int | None = None) -> Iterator[Update]:
    """A batch ends once it has `most_bytes`, or `most` resources."""
    batch: dict[str, XdsResource | None] = {}
    size = 0
    for name, resource in update.items():
        batch[name] = resource
        size += resource.size if resource else 0
        if size >= most_bytes or len(batch) == most:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def present(update: Update) -> Update:
    """The update without its removals."""
    return {name: resource for name, resource in update.items() if resource}


def needs_of(update: Update) -> list[Key]:
    return [need for resource in update.values() if resource for need in resource.needs]
