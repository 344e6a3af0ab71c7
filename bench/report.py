"""Results as Markdown tables."""

from typing import get_type_hints

from bench.scenarios import PEERS, SCENARIOS


def columns_of(kind):
    """By the name of each field."""
    hints = get_type_hints(kind, include_extras=True)
    return {field: hint.__metadata__[0] for field, hint in hints.items()}


def line(*cells):
    return f"| {' | '.join(cells)} |"


def row(result):
    columns = columns_of(type(result.figures)).values()
    cells = (column.text(value) for column, value in zip(columns, result.figures, strict=True))
    size = "" if result.size is None else f"{result.size:,}"
    return line(f"`{result.scenario}`", size, result.controller, *cells)


def in_order(results):
    """As one run would give them, although they may come from several."""
    kinds = list(dict.fromkeys(getattr(each.figures, "traffic", None) for each in results))

    def place(result):
        traffic = kinds.index(getattr(result.figures, "traffic", None))
        peer = PEERS.index(result.controller) if result.controller in PEERS else -1
        return list(SCENARIOS).index(result.scenario), result.size or 0, traffic, peer

    return sorted(results, key=place)


def tables(results):
    """One for each type of figures, with its rows in the order given."""
    for kind in dict.fromkeys(type(result.figures) for result in results):
        titles = [column.title for column in columns_of(kind).values()]
        lines = (
            f"### {kind.__doc__}\n",
            line("Scenario", "Size", "Controller", *titles),
            "|---|--:|---|" + "--:|" * len(titles),
            *(row(result) for result in results if type(result.figures) is kind),
        )
        yield "\n".join(lines)
