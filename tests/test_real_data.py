"""Group counts on the real FEVER and MultiNLI files: for each label, rows without and with a negation."""

import pytest

from jttm.study.data.corpus import read_corpus
from jttm.study.settings.loading import load_settings

BALANCED = [150] * 6
COUNTS = {
    "multinli": {
        "train": [24392, 11788, 32827, 3389, 32149, 4089],
        "validation": [2197, 1016, 3110, 368, 2766, 357],
        "test": [1102, 607, 1606, 159, 1264, 158],
    },
    "multinli-small": {"train": [1350, 627, 1849, 185, 1759, 230], "validation": BALANCED, "test": BALANCED},
    "fever": {
        "train": [29387, 874, 17483, 7795, 65495, 1042],
        "validation": [3138, 93, 2383, 852, 3212, 31],
        "test": [2896, 85, 1685, 780, 6457, 97],
    },
    "fever-small": {"train": [1639, 42, 862, 354, 3051, 52], "validation": BALANCED, "test": BALANCED},
}
LABELS = {"multinli": ["contradiction", "entailment", "neutral"], "fever": ["NOT ENOUGH INFO", "REFUTES", "SUPPORTS"]}


@pytest.mark.parametrize("name", COUNTS)
def test_the_presets_find_the_known_group_counts(shared_data, name):
    preset = name.removesuffix("-small")
    files = {f"data.{split}": next((shared_data / name).glob(f"{split}.jsonl*")) for split in COUNTS[name]}
    corpus = read_corpus(load_settings(preset, files | {"data.dataset": None}))
    groups = [f"{label}/{value}" for label in LABELS[preset] for value in ("no negation", "negation")]
    for split, counts in COUNTS[name].items():
        assert corpus.splits[split].summary["groups"] == dict(zip(groups, counts, strict=True))
        assert corpus.splits[split].summary["rows"] == sum(counts)
