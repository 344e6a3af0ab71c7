"""Propagation time against route count."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

_COLOURS = {
    "Ferrule": "#c2410c",
    "istiod": "#466bb0",
    "Envoy Gateway": "#9333ea",
    "Contour": "#15803d",
}
# So that equal figures give an equal, small file.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "ferrule"}


def _draw_controller(axes, name, results):
    sizes = [each.size for each in results]
    medians = [each.figures.median * 1e3 for each in results]
    p99s = [each.figures.p99 * 1e3 for each in results]
    colour = _COLOURS[name]
    axes.plot(sizes, medians, "o-", color=colour, label=name)
    axes.fill_between(sizes, medians, p99s, color=colour, alpha=0.15, linewidth=0)
    for point in zip(sizes, medians, strict=True):
        place = {"xytext": (0, -15), "textcoords": "offset points", "ha": "center"}
        axes.annotate(f"{point[1]:,.1f}", point, color=colour, **place)


def draw(results, file):
    """`results` are those of the scenario `create`."""
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(each.controller for each in results):
        _draw_controller(axes, name, [each for each in results if each.controller == name])
    sizes = sorted({each.size for each in results})
    floor = [min(each.figures.delivery for each in results if each.size == n) * 1e3 for n in sizes]
    axes.plot(sizes, floor, ":", color="grey", label="The API server alone")

    axes.set(xlabel="Routes", ylabel="Create to first 200 (ms, log scale)", yscale="log")
    axes.set_title("Median, shaded up to p99", loc="left", fontsize="medium")
    axes.set_xticks(sizes)
    axes.set_ylim(bottom=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=3, loc="lower right")
    with rc_context(_SVG):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
