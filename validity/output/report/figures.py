"""The curves and the picture. They use no pyplot state and show no names, which a font may lack."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output.report.candidates import CandidateScores, candidates_of
from prefect_kscout.validity.output.report.document import Cell, Drawing
from prefect_kscout.validity.output.report.wording import algorithm_title, color, index_title
from prefect_kscout.validity.record import SelectionRecord

if TYPE_CHECKING:
    from prefect_kscout.validity.output.describing.density import Density

_INK, _GREY, _RULE, _PICK, _BAND = "#1f2933", "#5b6875", "#d5dae0", "#d1495b", "#fde9b5"
_DPI = 130
PANEL_HEIGHT, _LEGEND_HEIGHT = 2.3, 0.4  # inches
_RING: dict[str, Any] = {"ls": "", "marker": "o", "ms": 10, "mfc": "none", "mec": _PICK, "mew": 1.7}

# How each kind of value is marked: its legend, its marker, and that marker as a character.
_MARKS = {
    "exact": ("", "o", ""),
    "estimate": ("estimate \N{PLUS-MINUS SIGN} 2 s.e.", "o", "\N{WHITE CIRCLE}"),
    "lower_bound": ("at least", "^", "\N{WHITE UP-POINTING TRIANGLE}"),
    "upper_bound": ("at most", "v", "\N{WHITE DOWN-POINTING TRIANGLE}"),
    "overflow": ("infinite", "*", "\N{WHITE STAR}"),
    "zero": ("zero", "s", "\N{WHITE SQUARE}"),
    "undefined": ("undefined or infeasible", "x", "\N{MULTIPLICATION SIGN}"),
}


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=_DPI, facecolor="white")
        self.panels: list[tuple[slice, slice]] = []  # the rows and columns of pixels of each
        self.key: list[Cell] = []  # the legend as text

    def add_panel(self, across: int) -> Axes:
        """Return axes in the next cell of a grid, with room in the cell for titles and ticks."""
        (full_width, full_height), (row, column) = (
            self.get_size_inches(),
            divmod(len(self.panels), across),
        )
        width, height = full_width / across, PANEL_HEIGHT
        left, top = column * width, row * height
        x, y = np.rint(_DPI * np.array([[left, left + width], [top, top + height]])).astype(int)
        self.panels.append((slice(*y), slice(*x)))
        bottom = full_height - top - height
        inches = np.array([left + 0.55, bottom + 0.4, width - 0.8, height - 0.9])
        return self.add_axes(tuple(inches / np.tile([full_width, full_height], 2)))

    def drawing(self) -> Drawing:
        canvas = FigureCanvasAgg(self)
        canvas.draw()  # type: ignore[no-untyped-call]
        pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        return Drawing(_png(pixels), [_png(pixels[panel]) for panel in self.panels], self.key)

    def _repr_png_(self) -> bytes:
        return self.drawing().png


def _png(pixels: Array) -> bytes:
    buffer = io.BytesIO()
    imsave(buffer, np.ascontiguousarray(pixels), format="png", dpi=_DPI)
    return buffer.getvalue()


def curves(answer: SelectionRecord) -> Plot:
    """A panel for each index against c."""
    names = [*answer["directions"], "inertia"]
    figure = Plot(10.2, PANEL_HEIGHT * math.ceil(len(names) / 3) + _LEGEND_HEIGHT)
    algorithms: dict[str, list[CandidateScores]] = {}
    for row in candidates_of(answer):
        algorithms.setdefault(row.algorithm, []).append(row)
    kinds: set[str] = set()
    for name in names:
        kinds |= _panel(figure.add_panel(3), name, answer, list(algorithms.values()))
    figure.text(0.99, 0.02, "number of clusters \u2192", ha="right", size=9, color=_GREY)

    keys: list[Artist] = [Patch(color=_BAND, label=f"chosen: {answer['n_clusters']}")]
    keys.append(Line2D([], [], label="the index's pick", **_RING))
    if len(algorithms) > 1:
        keys += [
            Line2D([], [], color=color(i), label=algorithm_title(each))
            for i, each in enumerate(algorithms)
        ]
    keys += [
        Line2D([], [], label=label, **_style(kind, _GREY))
        for kind, (label, *_) in _MARKS.items()
        if label and kind in kinds
    ]
    figure.legend(
        handles=keys, loc="lower left", ncols=6, frameon=False, fontsize=9, columnspacing=1.2
    )
    figure.key = [
        Cell("Across: the number of clusters"),
        Cell(f"chosen: {answer['n_clusters']}", swatch=_BAND),
        Cell("red ring: the index's pick"),
        *(Cell(algorithm_title(each), swatch=color(i)) for i, each in enumerate(algorithms)),
        *(
            Cell(f"{sign} {label}")
            for kind, (label, _, sign) in _MARKS.items()
            if label and kind in kinds
        ),
    ]
    return figure


def _style(kind: str, ink: str) -> dict[str, Any]:
    size, fill = (3, ink) if kind == "exact" else (4.5, "white")
    return {"ls": "", "marker": _MARKS[kind][1], "ms": size, "color": ink, "mfc": fill}


def _point(score: Score, as_log: bool) -> tuple[str, float, float]:
    """A score's kind of mark, its height and its standard error."""
    value, error = score.value, score.error or 0.0
    if as_log and score.log is not None:
        return score.status, score.log / math.log(10), value and error / value / math.log(10)
    if as_log and value == 0:
        return "zero" if score.status == "exact" else score.status, -math.inf, 0.0
    return "overflow" if math.isinf(value) else score.status, value, error


def _panel(
    axes: Axes, name: str, answer: SelectionRecord, lines: Sequence[Sequence[CandidateScores]]
) -> set[str]:
    """Draw one index with a line for each algorithm, and return the kinds of mark used."""
    pick, higher = answer["picks"].get(name), answer["directions"].get(name)
    kinds, at_pick = set(), []
    for i, rows in enumerate(lines):
        c = np.array([row.c for row in rows])
        points = (_point(row.scores[name], as_log=name == "nni") for row in rows)
        kind, y, error = map(np.array, zip(*points, strict=True))
        finite = np.isfinite(y)
        axes.plot(c, np.where(finite, y, np.nan), color=color(i), lw=1.3)
        if (bars := finite & (error > 0)).any():
            axes.vlines(c[bars], (y - 2 * error)[bars], (y + 2 * error)[bars], color(i), lw=1)
        for each in set(kind):
            # On a long curve, dots for the ordinary values would only thicken the line.
            if each != "exact" or len(c) <= 40:
                _mark(axes, c[kind == each], y[kind == each], _style(each, color(i)))
        kinds |= set(kind)
        at_pick += list(y[(c == pick) & ~np.isnan(y)])
    if any(row.c == pick for rows in lines for row in rows):
        height = (max if higher else min)(at_pick, default=math.nan)
        _mark(axes, np.array([pick]), np.array([height]), _RING)

    counts = [answer["n_clusters"], *(row.c for rows in lines for row in rows)]
    pad = max(0.7, (max(counts) - min(counts)) / 25)
    axes.axvspan(counts[0] - pad / 2, counts[0] + pad / 2, color=_BAND, lw=0, zorder=0)
    axes.set_xlim(min(counts) - pad, max(counts) + pad)
    axes.margins(y=0.14)
    rough = "about " if name in answer["estimated_picks"] else ""
    title = index_title(name) + ("" if pick is None else f": {rough}{pick}")
    hint = "for reference" if higher is None else f"{'higher' if higher else 'lower'} is better"
    label_axes(axes, title, f"log10, {hint}" if name == "nni" else hint)
    low, high = axes.dataLim.intervaly
    if higher is False and name != "nni" and 0 < 100 * low < high:  # or the low end would be flat
        axes.set_yscale("log")
        axes.minorticks_off()
    axes.yaxis.set_major_formatter(lambda value, _: _tick(value))
    return kinds


def _mark(axes: Axes, c: Array, y: Array, style: Mapping[str, Any]) -> None:
    """Values with no height sit on the top edge if infinite, else on the bottom one."""
    finite = np.isfinite(y)
    if finite.any():
        axes.plot(c[finite], y[finite], **style)
    if not finite.all():
        edge = np.where(y[~finite] > 0, 0.955, 0.045)
        axes.plot(c[~finite], edge, transform=axes.get_xaxis_transform(), scaley=False, **style)


def label_axes(axes: Axes, title: str, hint: str) -> None:
    """Give a panel its title, a hint below that, and sparse ticks."""
    where: dict[str, Any] = {"transform": axes.transAxes, "parse_math": False}
    axes.text(0, 1.19, title, size=10, weight="bold", color=_INK, **where)
    axes.text(0, 1.06, hint, size=8.5, color=_GREY, **where)
    axes.set_title("", y=1)  # a fixed height spares Matplotlib a slow search for one
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.tick_params(labelsize=8.5, colors=_GREY, length=2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_RULE)


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}".replace("e+", "e")


def picture(density: "Density") -> Plot:
    """The density of the rows, coloured by cluster."""
    flat = density.n_columns == 1
    figure = Plot(7.8, 2.6 if flat else 4.2)
    axes = figure.add_axes((0.002, 0.004, 0.996, 0.992), xticks=[], yticks=[])
    axes.spines[:].set_color(_RULE)
    if flat:
        for cluster in density.peaks:
            level = density.levels[cluster]
            axes.fill_between(range(len(level)), level, color=color(cluster), alpha=0.6, lw=0)
        axes.set_ylim(0, 1.15 * density.levels.max())
    else:
        inks = np.array([to_rgb(color(i)) for i in range(density.owners.max() + 1)])
        image = 255 - 255 * density.shades()[..., None] * (1 - inks[density.owners])
        axes.imshow(image.astype(np.uint8), origin="lower", aspect="auto", interpolation="bilinear")
    few = len(density.peaks) <= 30
    box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "none", "alpha": 0.8} if few else None
    style: dict[str, Any] = {"size": 15 if few else 8, "weight": "bold", "color": _INK}
    placed: list[tuple[int, float]] = []
    for cluster, (x, y) in density.peaks.items():
        height = density.levels[cluster, x] / 2 if flat else y
        if all(abs(x - u) > 20 or abs(height - v) > 16 for u, v in placed):  # else illegible
            axes.text(x, height, str(cluster), ha="center", va="center", bbox=box, **style)
            placed.append((x, height))
    return figure
