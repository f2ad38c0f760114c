"""The table and the picture of the noise map. Both take each study's report, by its set and its noise."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from jttm.analysis.report.figures import COLOURS, MARKERS
from jttm.analysis.results import Comparison, Report

Reports = Mapping[tuple[str, str], Report]


def worst_group(report: Report, method: str) -> float:
    return 100 * report["scores"][method]["worst_group"]["mean"]


def gain_text(comparison: Comparison) -> str:
    """Return the difference with its interval. It is bold if it is significant after Holm's adjustment."""
    if comparison["same_runs"]:
        return "the same"
    assert comparison["interval"]
    low, high = (100 * end for end in comparison["interval"])
    text = f"{100 * comparison['difference']:+z.1f} [{low:+z.0f}, {high:+z.0f}]"
    return text if comparison["verdict"] == "inconclusive" else f"**{text}**"


def map_table(reports: Reports) -> str:
    first = next(iter(reports.values()))
    rows = [
        [
            name,
            noise,
            *(f"{worst_group(report, method):.1f}" for method in report["methods"]),
            *map(gain_text, report["comparisons"][:2]),
        ]
        for (name, noise), report in reports.items()
    ]
    gains = [f"`{each['a']}` over `{each['b']}`" for each in first["comparisons"][:2]]
    header = ["set", "flipped (%)", *(f"`{method}`" for method in first["methods"]), *gains]
    return tabulate(rows, header, "github", disable_numparse=True)


def draw_map(reports: Reports) -> Figure:
    """Draw a panel for each set, with each method's mean and its deviation over the seeds under each noise."""
    names, noises = (list(dict.fromkeys(parts)) for parts in zip(*reports, strict=True))
    figure = Figure((10, 5.6), layout="constrained")
    for number, name in enumerate(names, start=1):
        axes = figure.add_subplot(2, 3, number)
        of_set = [reports[name, noise] for noise in noises]
        for index, method in enumerate(of_set[0]["methods"]):
            means = [worst_group(report, method) for report in of_set]
            deviations = [100 * (report["scores"][method]["worst_group"]["deviation"] or 0) for report in of_set]
            positions = np.arange(len(noises)) + 0.14 * (index - 2)
            axes.errorbar(positions, means, deviations, fmt=MARKERS[index], color=COLOURS[index], ms=4, label=method)
        axes.set_xticks(range(len(noises)), [noise.replace("-", "%\n") for noise in noises])
        axes.set_xticks(np.arange(len(noises) - 1) + 0.5, minor=True)
        axes.grid(axis="x", which="minor", color="0.9")
        axes.tick_params(axis="x", which="both", length=0, labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(name, fontsize=11)
    figure.supxlabel("training labels flipped", fontsize=10)
    figure.supylabel("worst-group test accuracy (%)", fontsize=10)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc=(0.76, 0.17), frameon=False)
    return figure
