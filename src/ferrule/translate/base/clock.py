"""Lets translation depend on the time, at a cost that does not grow with the cluster.

Translation never reads the time itself. It asks whether a moment has passed, such as the end of a
certificate, and only the values that asked about that moment are recomputed when it does.
"""

from bisect import bisect_left, bisect_right
from datetime import datetime

from ferrule.incremental import Table, World
from ferrule.translate.base import inputs

# For each moment, when the clock last passed it. A write invalidates that moment's readers.
_crossings: Table[datetime, datetime] = Table("crossings")


def has_passed(world: World, moment: datetime) -> bool:
    _crossings.get(world, moment)
    # An untracked read, or every reader would be recomputed whenever the time is set.
    ((_, now),) = inputs.clock.items(world)
    return moment <= now


def date_error(world: World, start: datetime, end: datetime | None) -> str | None:
    """If now is outside the validity period, the end of a message such as `expired on DATE`."""
    if end and has_passed(world, end):
        return f"expired on {end:%Y-%m-%d at %H:%M} UTC"
    if not has_passed(world, start):
        return f"is not valid until {start:%Y-%m-%d at %H:%M} UTC"
    return None


class Clock:
    """Sets the time of a world. Make it before the world's first commit."""

    def __init__(self, world: World, now: datetime) -> None:
        self._world, self._now = world, now
        self._moments: list[datetime] = []  # those that translation depends on, in order
        world.track_demand(_crossings)
        world.put(inputs.clock, None, now)

    def set(self, now: datetime) -> None:
        """Moves the clock. It may also go back, as when a machine's clock is corrected."""
        self._update_moments()
        first, last = sorted(bisect_right(self._moments, time) for time in (self._now, now))
        for moment in self._moments[first:last]:
            self._world.put(_crossings, moment, now)
        self._now = now
        self._world.put(inputs.clock, None, now)

    def next_change(self) -> datetime | None:
        """The next moment at which something in use expires or becomes valid."""
        self._update_moments()
        position = bisect_right(self._moments, self._now)
        return self._moments[position] if position < len(self._moments) else None

    def _update_moments(self) -> None:
        for moment, is_read in self._world.take_demand(_crossings).items():
            position = bisect_left(self._moments, moment)
            is_listed = self._moments[position : position + 1] == [moment]
            if is_read and not is_listed:
                self._moments.insert(position, moment)
            elif is_listed and not is_read:
                del self._moments[position]
                self._world.put(_crossings, moment, None)
