"""Describe each method's race: who took part, how sure the choice is, and whether the outlier filter helped."""

from collections.abc import Iterator

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import count_text, objective_title, params_text, percent, points
from jttm.analysis.results import Race, Report
from jttm.trainables.store.records import Estimate

Z_95 = 1.96


def race_sentences(report: Report) -> list[str]:
    """Return a paragraph for each method that had a race."""
    return [
        " ".join(_sentences(report, name, method["race"]))
        for name, method in report["methods"].items()
        if method["race"]
    ]


def _sentences(report: Report, name: str, race: Race) -> Iterator[str]:
    winner = race["contenders"][0]
    yield (
        f"{name}: trial {winner['trial']} won the race, after training on {count_text(len(winner['runs']), 'seed')}. "
        f"The chance that it is the best of the {count_text(race['trials'], 'trial')} is about {winner['chance']:.0%}, "
        f"and it is expected to be {percent(race['shortfall'])} points below the best."
    )
    if race["stopped_early"]:
        yield (
            f"The search stopped after {race['trials']:,} of {race['planned_trials']:,} trials, because more trials "
            "were unlikely to change the choice."
        )
    if race["filter_gain"]:
        trials = (trial for trial in report["trials"] if trial["method"] == name)
        is_unfiltered = any(trial["number"] == winner["trial"] and not trial["outliers"] for trial in trials)
        yield _filter_sentence(race["filter_gain"], is_unfiltered, objective_title(report))


def _filter_sentence(gain: Estimate, is_unfiltered: bool, objective: str) -> str:
    low = gain["mean"] - Z_95 * gain["deviation"]
    high = gain["mean"] + Z_95 * gain["deviation"]
    finding = "helped" if low > 0 else "did harm" if high < 0 else "had no clear effect"
    sentence = (
        f"Leaving out errors {finding} on this data: in the best trial that does so, it changes {objective} "
        f"by {points(gain['mean'])} points (95% interval {points(low)} to {points(high)})."
    )
    return sentence + (" The winner leaves out no errors, so it is plain JTT." if is_unfiltered else "")


def race_table(report: Report) -> Table:
    params = {(trial["method"], trial["number"]): trial["params"] for trial in report["trials"]}
    rows = [
        [
            name,
            str(contender["trial"]),
            ", ".join(percent(run.get("objective", run["worst_group"])) for run in contender["runs"]),
            f"{percent(contender['mean'])} ± {percent(Z_95 * contender['deviation'])}",
            f"{contender['chance']:.0%}",
            params_text(params.get((name, contender["trial"]), {})),
        ]
        for name, method in report["methods"].items()
        if method["race"]
        for contender in method["race"]["contenders"]
    ]
    header = ["method", "trial", "score on each seed", "estimated mean", "chance of being best", "parameters"]
    title = f"Validation {objective_title(report)} (%) of the trials in each race, the winner first, with 95% intervals"
    return Table(title, header, rows, text_columns=(0, 2, 5))
