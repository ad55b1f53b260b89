"""A matplotlib plot of your own, in the style of the other pictures."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fusedlab.workbook import output
from fusedlab.workbook.pictures.drawing.canvas import Canvas
from fusedlab.workbook.pictures.drawing.picture import Picture, encode
from fusedlab.workbook.pictures.drawing.style import DENSITY, IDLE, INK, MARGIN, MUTED, PAPER, RULE, SERIES, WIDTH

_INCH = 100  # in the pixels of a page
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.labelcolor": MUTED,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "figure.facecolor": PAPER,
    "font.size": 8.5,
    "grid.color": IDLE,
    "image.cmap": "cividis",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "text.color": INK,
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.color": RULE,
    "ytick.labelcolor": MUTED,
}


@contextlib.contextmanager
def plot(title: str, *, rows: int = 1, columns: int = 1, height: float = 2.8, **options: Any) -> Iterator[Any]:
    """Gives the axes of `Figure.subplots(rows, columns, **options)`, and displays the plot when the block ends.

    `height` is in inches. Labelled lines get a legend, beneath the plot.
    """
    import matplotlib.style
    from cycler import cycler
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    with matplotlib.style.context(["default", _STYLE | {"axes.prop_cycle": cycler(color=SERIES)}]):
        figure = Figure(((WIDTH + MARGIN) / _INCH, height), dpi=_INCH * DENSITY, layout="constrained")
        yield figure.subplots(rows, columns, **options)
        _add_legend(figure)
        renderer = FigureCanvasAgg(figure)
        renderer.draw()
        body = Image.frombytes("RGBA", renderer.get_width_height(), bytes(renderer.buffer_rgba()))

    canvas = Canvas(title)
    top = round((canvas.bottom + 10 + MARGIN) * DENSITY)
    canvas.bottom += height * _INCH
    page = canvas.image()
    page.paste(body, (round(MARGIN * DENSITY / 2), top))
    output.show(Picture("a plot", title, {}, encode(page)))


def _add_legend(figure: Any) -> None:
    """One for the whole figure, where it covers no data. Axes whose lines differ keep theirs apart."""
    entries = {axes: axes.get_legend_handles_labels() for axes in figure.axes if not axes.get_legend()}
    entries = {axes: (handles, labels) for axes, (handles, labels) in entries.items() if labels}
    if figure.legends or not entries:
        return
    if len({tuple(labels) for _, labels in entries.values()}) == 1:
        handles, labels = next(iter(entries.values()))
        per_row = max(1, 110 // (8 + max(map(len, labels))))
        figure.legend(handles, labels, loc="outside lower center", ncols=per_row)
    else:
        for axes in entries:
            axes.legend(frameon=True, edgecolor="none", framealpha=0.9)
