"""`jttm check`: validate a study and describe its data, without running it."""

from jttm.analysis.results import Check, CheckedModel, CheckedSplit, Detectable, DetectableGain
from jttm.analysis.significance.inference import wilson_interval
from jttm.analysis.significance.primary import detectable_gain
from jttm.study.commands.progress import tell
from jttm.study.config.loading import Written
from jttm.study.config.resolve import resolve
from jttm.study.data.corpus import Corpus
from jttm.study.data.findings import associations, conflicts
from jttm.study.prepare.validation import prepare
from jttm.trainables.store.records import Manifest


def check_study(written: Written, estimate: bool) -> Check:
    resolved = resolve(written, tell=tell, may_train=False)
    prepared = prepare(resolved)
    manifest, corpus = prepared.manifest, prepared.corpus
    model = manifest.spec.model
    checked = Check(
        labels=corpus.labels,
        warnings=manifest.warnings,
        splits={
            name: CheckedSplit(
                **split.summary,
                margins={group: _margin_of_error(size) for group, size in split.summary["groups"].items()},
                cut=prepared.shares_cut[name],
                conflicts=conflicts(split.rows)["rows"],
                no_value=[] if name == "train" else corpus.split(name).groups.no_value,
            )
            for name, split in corpus.splits.items()
        },
        min_group_size=corpus.min_group_size,
        attributes=associations(corpus),
        shortcuts=manifest.shortcuts,
        shared=corpus.shared,
        model=CheckedModel(
            name=model.name,
            revision=model.commit,
            max_length=model.max_length,
            freeze=model.freeze,
            candidates=resolved.candidates,
        ),
        trials={method: plan["trials"] for method, plan in manifest.searches.items()},
        detectable=_detectable(manifest, corpus),
        estimate=None,
    )
    if estimate:
        from jttm.study.commands.estimate.study_cost import estimate_study

        checked["estimate"] = estimate_study(prepared)
    return checked


def _detectable(manifest: Manifest, corpus: Corpus) -> Detectable | None:
    """Return the gain that can be confirmed in the smallest and the largest test group, if any gain can be."""
    seeds = manifest.spec.confirm.seeds
    candidates = len(manifest.searches) - 1
    if "test" not in manifest.splits or seeds < 2 or not candidates or "erm" not in manifest.searches:
        return None
    groups = corpus.split("test").groups
    sizes = groups.sizes[groups.counted].tolist()
    smallest, largest = (
        DetectableGain(rows=rows, gain=detectable_gain(rows, seeds, candidates)) for rows in (min(sizes), max(sizes))
    )
    return Detectable(smallest_group=smallest, largest_group=largest)


def _margin_of_error(rows: int) -> float | None:
    """Return half the width of the 95% interval at 50% accuracy, where it is widest, or None without rows."""
    if not rows:
        return None
    _, upper = wilson_interval(0.5, rows)
    return upper - 0.5
