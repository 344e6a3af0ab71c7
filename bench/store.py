"""Results, kept in a file as they come, so that several runs add up and a crash loses nothing."""

import json

from bench import results
from bench.results import Result


def _key(result):
    return result.scenario, result.size, result.controller


def _from_json(row):
    figures = getattr(results, row.pop("table"))(**row.pop("figures"))
    return Result(**row, figures=figures)


def _as_json(result):
    figures = result.figures
    return result._asdict() | {"table": type(figures).__name__, "figures": figures._asdict()}


class Store:
    def __init__(self, file=None):
        self._file = file
        saved = json.loads(file.read_text()) if file and file.exists() else []
        self._earlier, self._new = list(map(_from_json, saved)), []

    @property
    def results(self):
        return [*self._earlier, *self._new]

    def add(self, result):
        """It replaces what earlier runs found for its scenario, size and controller."""
        self._earlier = [each for each in self._earlier if _key(each) != _key(result)]
        self._new.append(result)
        if self._file:
            draft = self._file.with_name(f"{self._file.name}.new")
            draft.write_text(json.dumps(list(map(_as_json, self.results)), indent=1))
            draft.replace(self._file)
