"""Describe each method's race: who took part, and how sure the choice is."""

from collections.abc import Iterator

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import Z_95, count_text, objective_title, params_text, percent
from jttm.analysis.results import Race, Report


def race_sentences(report: Report) -> list[str]:
    """Return a paragraph for each method that had a race."""
    return [" ".join(_sentences(name, method["race"])) for name, method in report["methods"].items() if method["race"]]


def _sentences(name: str, race: Race) -> Iterator[str]:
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
