"""Results as Markdown tables."""

from typing import get_type_hints


def _columns(kind):
    return [hint.__metadata__[0] for hint in get_type_hints(kind, include_extras=True).values()]


def _line(*cells):
    return f"| {' | '.join(cells)} |"


def row(result):
    columns = _columns(type(result.figures))
    cells = (column.text(value) for column, value in zip(columns, result.figures, strict=True))
    size = "" if result.size is None else f"{result.size:,}"
    return _line(f"`{result.scenario}`", size, result.controller, *cells)


def tables(results):
    """One for each type of figures, with its rows in the order given."""
    for kind in dict.fromkeys(type(result.figures) for result in results):
        titles = [column.title for column in _columns(kind)]
        lines = (
            f"### {kind.__doc__}\n",
            _line("Scenario", "Size", "Controller", *titles),
            "|---|--:|---|" + "--:|" * len(titles),
            *(row(result) for result in results if type(result.figures) is kind),
        )
        yield "\n".join(lines)
