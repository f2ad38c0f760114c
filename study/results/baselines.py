"""The report's yardstick: class-balanced logistic regression on TF-IDF features, on the study's own splits."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from jttm.analysis.baselines import TF_IDF, baseline_basis, baseline_scores
from jttm.study.discovery.terms import is_unspaced
from jttm.trainables.errors import disk_trouble, summarise_error
from jttm.trainables.metrics.scores import rank_key, score
from jttm.trainables.metrics.study_metrics import validation_scorer
from jttm.trainables.store.records import activity
from jttm.trainables.store.store import Store

C_VALUES = (0.1, 1.0, 10.0)


def score_baselines(store: Store) -> list[str]:
    """Store the baseline's scores, unless they are stored. Return a warning if that fails."""
    try:
        if TF_IDF not in baseline_scores(store, "validation"):
            store.write_activity(activity("running") | {"training": ["the TF-IDF baseline"]})
            store.write_baselines({TF_IDF: _tf_idf(store)})
    except Exception as error:
        return [f"the TF-IDF baseline could not be computed: {disk_trouble(error) or summarise_error(error)}"]
    return []


def _tf_idf(store: Store) -> dict[str, Any]:
    """Return the scores by split of the model whose C has the best objective on validation."""
    manifest = store.manifest()
    features = _features(store)
    labels = store.split("train").labels
    scorer = validation_scorer(store)
    candidates = []
    for c in C_VALUES:
        # L-BFGS would keep twenty copies of the weights, which is too much memory with many classes.
        model = LogisticRegression(C=c, class_weight="balanced", solver="newton-cg")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
            model.fit(features["train"], labels)
        probabilities = np.zeros((len(scorer.split), len(manifest.labels)))
        probabilities[:, model.classes_] = model.predict_proba(features["validation"])
        candidates.append((scorer(probabilities), model))
    validation, best = max(candidates, key=lambda candidate: rank_key(candidate[0]))
    scores = {"validation": validation}
    if "test" in features:
        scores["test"] = score(store.split("test"), best.predict(features["test"]))
    return {"basis": baseline_basis(manifest), "c": best.C, "scores": scores}


def _features(store: Store) -> dict[str, Any]:
    """Return each split's sparse features. Each text of a pair has its own."""
    texts = {split: store.texts(split).columns for split in store.manifest().splits}
    blocks: dict[str, list[Any]] = {split: [] for split in texts}
    for index, column in enumerate(texts.pop("train")):
        train = column.to_pylist()
        analyzer = "char" if is_unspaced(train) else "word"
        vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        blocks["train"].append(vectorizer.fit_transform(train))
        for split, columns in texts.items():
            blocks[split].append(vectorizer.transform(columns[index].to_pylist()))
    return {split: sparse.hstack(parts, format="csr") for split, parts in blocks.items()}
