"""What `jttm check` found, as a table and sentences."""

from collections.abc import Iterator

from jttm.analysis.report.formats import Table
from jttm.analysis.report.tables import Json
from jttm.analysis.report.wording import MISSING, duration, size_text

STRENGTHS = {0.1: "hardly", 0.3: "weakly", 0.5: "moderately"}  # below each Cramér's V


def sizes_table(check: Json) -> Table:
    splits = check["splits"]

    def cell(name: str, group: str) -> str:
        size = splits[name]["groups"].get(group, 0)
        if name == "train" or not size:
            return f"{size:,}"
        note = "too small" if size < check["min_group_size"] else f"±{100 * splits[name]['margins'][group]:4.1f}"
        return f"{size:,} {note}"

    groups = dict.fromkeys(group for split in splits.values() for group in split["groups"])
    rows = [[group, *(cell(name, group) for name in splits)] for group in groups]
    rows.append([""] * (1 + len(splits)))
    for title, key in (("all rows", "rows"), ("dropped (no label)", "dropped"), ("conflicting labels", "conflicts")):
        rows.append([title, *(f"{split[key]:,}" for split in splits.values())])
    shared = {(own["with"], own["split"]): f"{own['rows']:,}" for own in check["shared"]}
    for earlier in list(splits)[:-1]:
        rows.append([f"also in {earlier}", *(shared.get((earlier, name), MISSING) for name in splits)])
    rows.append([f"cut at {check['model']['max_length']} tokens", *(f"{own['cut']:.1%}" for own in splits.values())])
    return Table("Rows, ± the 95% margin of error of a group's accuracy, in points", ["group", *splits], rows)


def attribute_sentence(name: str, found: Json | None) -> str:
    if found is None:
        return f"{name} has one value in every split, so it tells no groups apart."
    strength = next((word for limit, word in STRENGTHS.items() if found["cramers_v"] < limit), "strongly")
    return (
        f"{name} {strength} predicts the label (Cramér's V {found['cramers_v']:.2f} in {found['split']}): "
        f"{found['share']:.0%} of the rows with {found['value']} are {found['label']}, and "
        f"{found['share_overall']:.0%} of all."
    )


def estimate_sentences(estimate: Json) -> Iterator[str]:
    def span(key: str) -> str:
        return " to ".join(dict.fromkeys(map(duration, estimate[key])))

    yield (
        f"Time: {span('seconds')} on this machine, for {estimate['trainings']:,} trainings, {estimate['slots']} at a "
        f"time ({estimate['device']}, {estimate['rows_a_second']:,.0f} rows a second each; {span('slot_seconds')} if "
        "one at a time). The more errors stage 1 makes, the longer; pruning would shorten it."
    )
    if estimate["lacks_gpu"]:
        yield "The study asks for a GPU, and this machine has none: these times are for its CPUs."
    yield f"Disk: about {size_text(estimate['bytes'])}, and up to {size_text(estimate['peak_bytes'])} while it runs."
