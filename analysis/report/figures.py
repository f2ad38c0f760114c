"""The figures of a report, each as an SVG document. They draw numbers that are computed elsewhere."""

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
from jttm.analysis.report.tables import Json, best_evidence
from jttm.analysis.report.wording import printable
from jttm.analysis.significance.inference import wilson_interval
from jttm.trainables.metrics.scores import accuracy

WIDTH = 9.6
MOST_GROUPS = 24
MOST_CLASSES = 9
LONGEST_LABEL = 40
COLOURS = (
    "#6b7280",
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#882255",
)  # after Okabe and Ito
MARKERS = "osD^vP*Xh"
WORST_GROUP = "validation worst group (%)"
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


def _svg(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def render(*given: Arguments.args, **named: Arguments.kwargs) -> str:
        text = io.StringIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
            draw(*given, **named).savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()

    return render


@_svg
def groups(report: Json) -> Figure:
    evidence, sizes, scores = best_evidence(report)
    values = {
        method: {name: accuracy(count) for name, count in own["groups"].items()} for method, own in scores.items()
    }
    names = list(next(iter(values.values())))
    worst = set(sorted(names, key=lambda name: min(own[name] for own in values.values()))[:MOST_GROUPS])
    shown = [name for name in names if name in worst]
    figure, [axes] = _panels(1, height=1.1 + 0.16 * len(shown) * (len(values) + 0.3))
    for index, (method, own) in enumerate(values.items()):
        centres = np.array([100 * own[name] for name in shown])
        ends = 100 * np.array([wilson_interval(own[name], sizes[name]) for name in shown]).T
        places = np.arange(len(shown)) + 0.7 * ((index + 0.5) / len(values) - 0.5)
        axes.errorbar(centres, places, xerr=abs(ends - centres), **_style(report, method))
    axes.axvline(100 * report["guessing"], **_reference("guessing"))
    notes = dict.fromkeys(next(iter(scores.values())).get("too_small", ()), ", too small to count")
    axes.set_yticks(range(len(shown)), [f"{_short(name)} ({sizes[name]:,}{notes.get(name, '')})" for name in shown])
    axes.set(xlim=(-1, 101), ylim=(len(shown) - 0.5, -0.5))
    axes.set_xlabel(f"{evidence} (%)" + (f", in the {len(shown)} worst groups" if len(shown) < len(names) else ""))
    return _with_legend(figure)


@_svg
def history_and_front(report: Json, floor: float | None) -> Figure:
    figure, [history, trade_off] = _panels(2, height=3.6)
    for method, trials in _complete(report).items():
        numbers, worst, style = [trial["number"] for trial in trials], _scores(trials), _style(report, method)
        history.plot(numbers, worst, **style)
        history.step(numbers, np.maximum.accumulate(worst), where="post", color=style["color"], linewidth=1)
        trade_off.plot(_scores(trials, "average"), worst, **style)
    on_front = {(own["method"], own["number"]) for own in report["front"]}
    front = [trial for trial in report["trials"] if (trial["method"], trial["number"]) in on_front]
    front.sort(key=lambda trial: trial["validation"]["average"])
    trade_off.step(_scores(front, "average"), _scores(front), color="black", linewidth=1, zorder=1, label="front")
    if floor is not None:
        trade_off.axvline(100 * floor, **_reference("least average allowed") | {"linestyle": "--"})
    for axes in (history, trade_off):
        axes.axhline(100 * report["guessing"], **_reference("guessing"))
    history.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    history.set(title="Search history, and the best so far", xlabel="trial", ylabel=WORST_GROUP)
    trade_off.set(title="Worst group against average", xlabel="validation average (%)")
    return _with_legend(figure)


@_svg
def slices(report: Json, dimensions: Mapping[str, Any]) -> Figure:
    figure, panels = _panels(len(dimensions), height=2.9)
    for axes, (name, dimension) in zip(panels, dimensions.items(), strict=True):
        is_choice = isinstance(dimension, list)
        for method, trials in _complete(report).items():
            if name in trials[0]["params"]:
                values = [trial["params"][name] for trial in trials]
                axes.plot(
                    list(map(dimension.index, values)) if is_choice else values,
                    _scores(trials),
                    **_style(report, method),
                )
        if is_choice:
            axes.set_xticks(range(len(dimension)), list(map(str, dimension)))
        elif dimension["log"]:
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter(minor_thresholds=(2, 1)))
        elif isinstance(dimension["low"], int):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel(name)
    panels[0].set_ylabel(WORST_GROUP)
    return _with_legend(figure)


@_svg
def importances(report: Json, by_method: Mapping[str, Mapping[str, float]]) -> Figure:
    figure, panels = _panels(len(by_method), height=0.9 + 0.3 * max(map(len, by_method.values())))
    for axes, (method, shares) in zip(panels, by_method.items(), strict=True):
        axes.barh(
            list(shares)[::-1], [100 * share for share in shares.values()][::-1], color=_style(report, method)["color"]
        )
        axes.set(title=method, xlim=(0, 100), xlabel="importance (%)")
    return figure


@_svg
def distances(rows: Distances, labels: Sequence[str]) -> Figure:
    """The classes with the most errors."""
    errors = np.bincount(rows.labels[rows.errors], minlength=len(labels))
    shown = sorted(np.argsort(-errors, kind="stable")[:MOST_CLASSES])
    figure, panels = _panels(len(shown), height=2.7)
    for axes, label in zip(panels, shown, strict=True):
        own = rows.labels == label
        bins = np.linspace(0, 1.02 * rows.distances[own].max() or 1, 61)
        parts = [rows.distances[own & rows.errors], rows.distances[own & ~rows.errors]]
        axes.hist(parts, bins, stacked=True, color=[COLOURS[2], "#cbd0d8"], label=["errors", "other rows"])
        is_far_off = rows.limits[label] > 3 * bins[-1]
        if not is_far_off:
            axes.axvline(rows.limits[label], **_reference("threshold") | {"linestyle": "--"})
        note = f" (threshold at {rows.limits[label]:.3g})" if is_far_off else ""
        axes.set(title=_short(labels[label]), xlabel=f"distance{note}")
    panels[0].set_ylabel("training rows")
    return _with_legend(figure)


def _panels(count: int, height: float) -> tuple[Figure, list[Any]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _with_legend(figure: Figure) -> Figure:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 6))
    return figure


def _style(report: Json, method: str) -> dict[str, Any]:
    index = list(report["methods"]).index(method) % len(COLOURS)
    return {"label": method, "color": COLOURS[index], "marker": MARKERS[index], "markersize": 4.5, "linestyle": ""}


def _reference(label: str) -> dict[str, Any]:
    return {"label": label, "color": "black", "linestyle": ":", "linewidth": 1}


def _complete(report: Json) -> dict[str, list[Json]]:
    by_method: dict[str, list[Json]] = {}
    for trial in report["trials"]:
        if trial["validation"]:
            by_method.setdefault(trial["method"], []).append(trial)
    return by_method


def _scores(trials: Sequence[Json], metric: str = "worst_group") -> list[float]:
    return [100 * trial["validation"][metric] for trial in trials]


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 16]}…{name[-15:]}"
