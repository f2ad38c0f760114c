"""Build the table and sentences that `jttm check` prints."""

from collections.abc import Iterator

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import MISSING, count_text, duration, percent, size_text
from jttm.analysis.results import Association, Check, CostEstimate, Detectable, DetectableGain

STRENGTHS = {0.1: "hardly", 0.3: "weakly", 0.5: "moderately"}  # the word for a Cramér's V below each limit


def sizes_table(check: Check) -> Table:
    """Tabulate each split's group sizes, and its dropped, conflicting, duplicated and truncated rows."""
    splits = check["splits"]

    def cell(name: str, group: str) -> str:
        size = splits[name]["groups"].get(group, 0)
        if name == "train" or not size:
            return f"{size:,}"
        if group in splits[name]["no_value"]:
            return f"{size:,} not counted"
        note = "too small" if size < check["min_group_size"] else f"±{percent(splits[name]['margins'][group]):>4}"
        return f"{size:,} {note}"

    groups = dict.fromkeys(group for split in splits.values() for group in split["groups"])
    rows = [[group, *(cell(name, group) for name in splits)] for group in groups]
    rows.append([""] * (1 + len(splits)))
    rows.append(["all rows", *(f"{split['rows']:,}" for split in splits.values())])
    rows.append(["dropped (no label)", *(f"{split['dropped']:,}" for split in splits.values())])
    rows.append(["conflicting labels", *(f"{split['conflicts']:,}" for split in splits.values())])
    shared = {(overlap["with"], overlap["split"]): f"{overlap['rows']:,}" for overlap in check["shared"]}
    for earlier in list(splits)[:-1]:
        rows.append([f"also in {earlier}", *(shared.get((earlier, name), MISSING) for name in splits)])
    max_length = count_text(check["model"]["max_length"], "token")
    rows.append([f"cut at {max_length}", *(f"{split['cut']:.1%}" for split in splits.values())])
    title = "Rows per group; ± is the 95% margin of error of the group's accuracy, in percentage points"
    return Table(title, ["group", *splits], rows)


def attribute_sentence(name: str, association: Association | None) -> str:
    """Say how strongly a group attribute is associated with the label."""
    if association is None:
        return f"{name} has one value in every split, so it does not separate any groups."
    cramers_v = association["cramers_v"]
    strength = next((word for limit, word in STRENGTHS.items() if cramers_v < limit), "strongly")
    return (
        f"{name} {strength} predicts the label (Cramér's V {cramers_v:.2f} in {association['split']}): "
        f"{association['share']:.0%} of the rows with {association['value']} are {association['label']}, "
        f"against {association['share_overall']:.0%} of all rows."
    )


def detectable_sentence(detectable: Detectable) -> str:
    """Say what gain over ERM the study can confirm."""
    smallest, largest = detectable["smallest_group"], detectable["largest_group"]

    def gain(group: DetectableGain) -> str:
        return f"about {100 * group['gain']:.0f} points" if group["gain"] < 1 else "none"

    sentence = (
        f"The smallest gain over erm that this study can usually confirm is {gain(smallest)} "
        f"if the worst group has {count_text(smallest['rows'], 'test row')}"
    )
    if largest["rows"] > smallest["rows"]:
        sentence += f", and {gain(largest)} if it has {largest['rows']:,}"
    return f"{sentence}. More test rows or more confirm.seeds lower that."


def estimate_sentences(estimate: CostEstimate) -> Iterator[str]:
    """Yield the estimated time and disk space of a study, in words."""

    def time_range(seconds: list[float]) -> str:
        return " to ".join(dict.fromkeys(map(duration, seconds)))

    runs = count_text(estimate["trainings"], "run")
    rows = count_text(round(estimate["rows_a_second"]), "row")
    yield (
        f"Time: {time_range(estimate['seconds'])} on this machine for {runs}, {estimate['slots']} at a time "
        f"({estimate['device']}, {rows} a second per run; {time_range(estimate['slot_seconds'])} if one at a time). "
        "It takes longer if stage 1 makes more errors. Pruning would shorten it."
    )
    if estimate["lacks_gpu"]:
        yield "The study asks for a GPU, but this machine has none, so these times are for its CPUs."
    yield f"Disk: about {size_text(estimate['bytes'])}, and up to {size_text(estimate['peak_bytes'])} while it runs."
