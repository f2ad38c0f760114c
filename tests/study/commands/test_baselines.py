"""The TF-IDF yardstick, against a scikit-learn pipeline that is built from the files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from jttm.analysis.baselines import baseline_scores
from jttm.study.results import baselines
from jttm.study.results.baselines import score_baselines
from tests.support.data import write_jsonl
from tests.support.studies import prepare_folder, summary

LABELS = ["common", "rare", "usual"]
WORDS = [f"word{number}" for number in range(30)]
CHARACTERS = [chr(0x4E00 + number) for number in range(30)]


def noisy_rows(count, seed, tokens, separator):
    """Rows in which a token hints at one label in the claim, and at another in the evidence."""
    rng = np.random.default_rng(seed)

    def text(hint):
        weights = 1 + (np.arange(len(tokens)) % 3 == hint % 3)
        return separator.join(rng.choice(tokens, 8, p=weights / weights.sum()))

    labels = rng.choice(3, count, p=[0.6, 0.1, 0.3])
    return [{"claim": text(label), "evidence": text(label + 1), "label": LABELS[label]} for label in labels]


def study_of(toy, folder, rows):
    for split, each in rows.items():
        toy["data"][split] = str(write_jsonl(folder / f"{split}.jsonl", each))
    return prepare_folder(toy | {"groups": {}}, folder / "out", {"methods": "erm"})[0]


@pytest.mark.parametrize(("tokens", "separator", "analyzer"), [(WORDS, " ", "word"), (CHARACTERS, "", "char")])
def test_the_scores_are_those_of_a_plain_pipeline(toy, tmp_path, monkeypatch, tokens, separator, analyzer):
    rows = {name: noisy_rows(400, seed, tokens, separator) for seed, name in enumerate(["train", "validation", "test"])}
    monkeypatch.setattr("jttm.study.data.findings.MAX_UNKNOWN_SHARE", 1)  # The toy model knows no Chinese.
    store = study_of(toy, tmp_path, rows)
    assert score_baselines(store) == []

    frames = {name: pd.DataFrame(each) for name, each in rows.items()}
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), min_df=2, sublinear_tf=True)

    def scores(c):
        features = make_column_transformer((vectorizer, "claim"), (vectorizer, "evidence"))
        model = make_pipeline(features, LogisticRegression(C=c, class_weight="balanced", tol=1e-8, max_iter=5000))
        model.fit(frames["train"], frames["train"]["label"])
        correct = {name: frame["label"] == model.predict(frame) for name, frame in frames.items()}
        return {name: (each.groupby(frames[name]["label"]).mean().min(), each.mean()) for name, each in correct.items()}

    expected = max(map(scores, (0.1, 1, 10)), key=lambda each: each["validation"])
    for split in ("validation", "test"):
        ours = baseline_scores(store, split)["tf-idf"]
        assert (ours["worst_group"], ours["average"]) == pytest.approx(expected[split], abs=0.006)
    assert summary(store)["baselines"] == baseline_scores(store, "validation")

    monkeypatch.setattr(baselines, "LogisticRegression", None)  # a second fit would give a warning
    assert score_baselines(store) == []


def test_an_empty_vocabulary_is_a_warning(toy, tmp_path):
    rows = {
        split: [{"claim": f"{split}{n}", "evidence": "?", "label": LABELS[n % 3]} for n in range(30)]
        for split in ("train", "validation", "test")
    }
    store = study_of(toy, tmp_path, rows)
    [warning] = score_baselines(store)
    assert warning.startswith("the TF-IDF baseline could not be computed")
    assert summary(store)["baselines"] == {}
