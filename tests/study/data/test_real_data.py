"""Real FEVER, MultiNLI and SNLI files."""

import pytest

import jttm
from tests.support.studies import corpus_of

BALANCED = [150] * 6
COUNTS = {  # for each label, rows without and with a negation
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
    corpus = corpus_of(preset, files | {"data.dataset": None})
    groups = [f"{label}/{value}" for label in LABELS[preset] for value in ("no negation", "negation")]
    for split, counts in COUNTS[name].items():
        assert corpus.splits[split].summary["groups"] == dict(zip(groups, counts, strict=True))
        assert corpus.splits[split].summary["rows"] == sum(counts)


def read_published(shared_data, name, text, label):
    file = shared_data / "published" / name
    study = {"data": {"train": file, "validation": file, "text": text, "label": label}}
    return corpus_of(study).splits["train"]


def test_published_files_read_to_their_counts(shared_data):
    pair = ["sentence1", "sentence2"]
    glue = read_published(shared_data, "glue_mnli_train.tsv", pair, "gold_label")
    assert glue.summary["groups"] == {"contradiction": 75, "entailment": 64, "neutral": 61}
    lines = (shared_data / "published" / "glue_mnli_train.tsv").read_text().split("\n")[1:-1]
    assert glue.rows.texts == [[line.split("\t")[column] for line in lines] for column in (8, 9)]
    assert read_published(shared_data, "glue_mnli_dev_matched.tsv", pair, "gold_label").summary["rows"] == 11
    snli = read_published(shared_data, "snli_1.0_dev.jsonl", pair, "gold_label").summary
    assert (snli["rows"], snli["dropped"]) == (199, 1)
    assert (
        read_published(shared_data, "fever_evidence_list.jsonl", ["claim", "evidence"], "label").summary["rows"] == 200
    )


def test_published_files_that_cannot_be_trained_on_are_refused(shared_data):
    with pytest.raises(jttm.InputError, match=r"no column 'gold_label' \(data.label\); its columns are 'index'"):
        read_published(shared_data, "glue_mnli_test_matched.tsv", "sentence1", "gold_label")
    with pytest.raises(jttm.InputError, match=r"line 1: 'evidence' holds \[\[\[.*which is not text"):
        read_published(shared_data, "fever_paper_dev.jsonl", ["claim", "evidence"], "label")
    with pytest.raises(jttm.InputError, match="does not show which column is the label"):
        jttm.init(shared_data / "published" / "glue_mnli_test_matched.tsv")


@pytest.mark.parametrize(
    ("name", "guessed"),
    [
        ("published/glue_mnli_train.tsv", "text [sentence1, sentence2], label gold_label"),
        ("published/snli_1.0_dev.jsonl", "text [sentence1, sentence2], label gold_label"),
        ("fever-small/train.jsonl", "text [claim, evidence], label label"),
    ],
)
def test_init_finds_the_columns_of_real_files(shared_data, name, guessed):
    assert jttm.init(shared_data / name).startswith(f"# Guessed: {guessed}")
