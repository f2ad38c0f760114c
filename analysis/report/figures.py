"""Draw the report's figures, each as an SVG document."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from jttm.analysis.filtering import Distances
from jttm.analysis.report.metrics import most_flagged_class
from jttm.analysis.report.tables import most_reliable_scores
from jttm.analysis.report.wording import printable
from jttm.analysis.results import Report, TrialResult
from jttm.analysis.significance.inference import wilson_interval
from jttm.analysis.significance.results import HeadlineMetric
from jttm.trainables.metrics.scores import accuracy, why_uncounted

WIDTH = 9.6
MAX_GROUPS = 24
MAX_CLASSES = 9
MAX_LABEL_LENGTH = 40
# Based on the colour-blind safe palette of Okabe and Ito.
COLOURS = ("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255")
MARKERS = "osD^vP*Xh"
WORST_GROUP = "validation worst group (%)"
GUESSING = "random guessing"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jttm",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}

Arguments = ParamSpec("Arguments")


def _as_svg(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Make a function that returns a figure draw it in the report's style, and return its SVG text."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        text = io.StringIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its fonts
            draw(*args, **kwargs).savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()

    return render


@_as_svg
def groups(report: Report) -> Figure:
    """Plot each method's accuracy in each group, with 95% intervals. With many groups, plot only the worst."""
    title, sizes, by_method = most_reliable_scores(report)
    accuracies = {
        method: {name: accuracy(count) for name, count in scores["groups"].items()}
        for method, scores in by_method.items()
    }
    names = list(next(iter(accuracies.values())))
    lowest = {name: min(by_group[name] for by_group in accuracies.values()) for name in names}
    worst = set(sorted(names, key=lambda name: lowest[name])[:MAX_GROUPS])
    shown = [name for name in names if name in worst]

    figure, [axes] = _create_panels(1, height=1.1 + 0.16 * len(shown) * (len(accuracies) + 0.3))
    for index, (method, by_group) in enumerate(accuracies.items()):
        centres = np.array([100 * by_group[name] for name in shown])
        ends = 100 * np.array([wilson_interval(by_group[name], sizes[name]) for name in shown]).T
        positions = np.arange(len(shown)) + 0.7 * ((index + 0.5) / len(accuracies) - 0.5)
        axes.errorbar(centres, positions, xerr=abs(ends - centres), **_method_style(report, method))
    axes.axvline(100 * report["guessing"], **_line_style(GUESSING))
    notes = {name: f", {note}" for name in shown if (note := why_uncounted(name, next(iter(by_method.values()))))}
    axes.set_yticks(range(len(shown)), [f"{_shorten(name)} ({sizes[name]:,}{notes.get(name, '')})" for name in shown])
    axes.set(xlim=(-1, 101), ylim=(len(shown) - 0.5, -0.5))
    axes.set_xlabel(f"{title} (%)" + (f", in the {MAX_GROUPS} worst groups" if len(shown) < len(names) else ""))
    return _add_legend(figure)


@_as_svg
def trade_off(report: Report) -> Figure:
    """Plot the worst group against the average and against false positives, from before a refit to after it."""
    figure, [by_average, by_errors] = _create_panels(2, height=3.4)
    flagged = most_flagged_class(next(iter(report["trade_off"].values())))
    for method, curve in report["trade_off"].items():
        style = _method_style(report, method) | {"linestyle": "-"}
        worst = [100 * point["worst_group"] for point in curve]
        by_average.plot([100 * point["average"] for point in curve], worst, **style)
        by_errors.plot([100 * (point["false_positive_rate"][flagged] or 0) for point in curve], worst, **style)
    by_average.set(xlabel="validation average (%)", ylabel=WORST_GROUP)
    by_errors.set(xlabel=f"rows wrongly predicted as {_shorten(flagged)} (%)")
    return _add_legend(figure)


@_as_svg
def history_and_front(report: Report, floor: float | None) -> Figure:
    """Plot worst-group accuracy against the trial number, and against average accuracy with the Pareto front."""
    figure, [history, trade_off] = _create_panels(2, height=3.6)
    for method, trials in _complete_trials(report).items():
        numbers = [trial["number"] for trial in trials]
        worst = _percentages(trials)
        style = _method_style(report, method)
        history.plot(numbers, worst, **style)
        history.step(numbers, np.maximum.accumulate(worst), where="post", color=style["color"], linewidth=1)
        trade_off.plot(_percentages(trials, "average"), worst, **style)
    on_front = {(trial["method"], trial["number"]) for trial in report["front"]}
    front = [trial for trial in report["trials"] if (trial["method"], trial["number"]) in on_front]
    front.sort(key=lambda trial: _percentages([trial], "average"))
    trade_off.step(
        _percentages(front, "average"), _percentages(front), color="black", linewidth=1, zorder=1, label="Pareto front"
    )
    if floor is not None:
        trade_off.axvline(100 * floor, **_line_style("lowest average allowed", "--"))
    for axes in (history, trade_off):
        axes.axhline(100 * report["guessing"], **_line_style(GUESSING))
    history.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    history.set(title="Search history, and the best so far", xlabel="trial", ylabel=WORST_GROUP)
    trade_off.set(title="Worst group against average", xlabel="validation average (%)")
    return _add_legend(figure)


@_as_svg
def slices(report: Report, spaces: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Plot worst-group accuracy against each parameter. `spaces` holds the dimensions to plot, by method and name.

    Methods share a panel only if they search the same dimension. A custom method may reuse a name for other values.
    """
    by_method = _complete_trials(report)
    parameters = []
    for method in by_method:
        parameters += [parameter for parameter in spaces[method].items() if parameter not in parameters]
    figure, panels = _create_panels(len(parameters), height=2.9)
    for axes, (name, dimension) in zip(panels, parameters, strict=True):
        is_choice = isinstance(dimension, list)
        for method, trials in by_method.items():
            if spaces[method].get(name) == dimension:
                values = [trial["params"][name] for trial in trials]
                positions = list(map(dimension.index, values)) if is_choice else values
                axes.plot(positions, _percentages(trials), **_method_style(report, method))
        if is_choice:
            axes.set_xticks(range(len(dimension)), [_shorten(str(choice)) for choice in dimension])
        elif dimension["log"]:
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter(minor_thresholds=(2, 1)))
        elif isinstance(dimension["low"], int):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel(name)
    panels[0].set_ylabel(WORST_GROUP)
    return _add_legend(figure)


@_as_svg
def importances(report: Report, by_method: Mapping[str, Mapping[str, float]]) -> Figure:
    """Plot the importance of each parameter, with one panel per method."""
    figure, panels = _create_panels(len(by_method), height=0.9 + 0.3 * max(map(len, by_method.values())))
    for axes, (method, shares) in zip(panels, by_method.items(), strict=True):
        names = list(shares)[::-1]
        axes.barh(names, [100 * shares[name] for name in names], color=_method_style(report, method)["color"])
        axes.set(title=method, xlim=(0, 100), xlabel="importance (%)")
    return figure


@_as_svg
def distances(rows: Distances, labels: Sequence[str]) -> Figure:
    """Plot a histogram of distances, with the outlier threshold, for each of the classes with the most errors."""
    errors = np.bincount(rows.labels[rows.errors], minlength=len(labels))
    shown = sorted(np.argsort(-errors, kind="stable")[:MAX_CLASSES])
    figure, panels = _create_panels(len(shown), height=2.7)
    for axes, label in zip(panels, shown, strict=True):
        in_class = rows.labels == label
        bins = np.linspace(0, 1.02 * rows.distances[in_class].max() or 1, 61)
        parts = [rows.distances[in_class & rows.errors], rows.distances[in_class & ~rows.errors]]
        axes.hist(parts, bins, stacked=True, color=[COLOURS[2], "#cbd0d8"], label=["errors", "other rows"])
        is_off_the_scale = rows.limits[label] > 3 * bins[-1]
        if not is_off_the_scale:
            axes.axvline(rows.limits[label], **_line_style("threshold", "--"))
        note = f" (threshold at {rows.limits[label]:.3g})" if is_off_the_scale else ""
        if math.isinf(rows.limits[label]):
            note = " (no outliers)"
        axes.set(title=_shorten(labels[label]), xlabel=f"distance{note}")
    panels[0].set_ylabel("training rows")
    return _add_legend(figure)


def _create_panels(count: int, height: float) -> tuple[Figure, list[Any]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _add_legend(figure: Figure) -> Figure:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 6))
    return figure


def _method_style(report: Report, method: str) -> dict[str, Any]:
    """Return the method's colour and marker. When the colours repeat, they are paired with other markers."""
    repeat, index = divmod(list(report["methods"]).index(method), len(COLOURS))
    marker = MARKERS[(index + repeat) % len(MARKERS)]
    return {"label": method, "color": COLOURS[index], "marker": marker, "markersize": 4.5, "linestyle": ""}


def _line_style(label: str, linestyle: str = ":") -> dict[str, Any]:
    return {"label": label, "color": "black", "linestyle": linestyle, "linewidth": 1}


def _complete_trials(report: Report) -> dict[str, list[TrialResult]]:
    by_method: dict[str, list[TrialResult]] = {}
    for trial in report["trials"]:
        if trial["validation"]:
            by_method.setdefault(trial["method"], []).append(trial)
    return by_method


def _percentages(trials: Sequence[TrialResult], metric: HeadlineMetric = "worst_group") -> list[float]:
    return [100 * trial["validation"][metric] for trial in trials if trial["validation"]]


def _shorten(name: str) -> str:
    name = printable(name)
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[: MAX_LABEL_LENGTH - 16]}…{name[-15:]}"
