"""Train models briefly on a sample: to choose one for `model.name: auto`, and to test the rules of `groups: auto`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jttm.analysis.report.wording import percent
from jttm.study.config import defaults
from jttm.study.config.encoder import Encoder
from jttm.study.data.corpus import Corpus
from jttm.study.data.division import stratified_sample
from jttm.study.discovery.judging import Pilot
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Features, Tokens
from jttm.trainables.errors import Diverged
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.frozen import FrozenHead
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.runtime import Runtime, limited_threads
from jttm.trainables.training.trainer import Trainer

SAMPLED_ROWS = {"train": 1500, "validation": 750}
ROWS_BETWEEN_NOTICES = 750
# A later candidate makes the study slower, so it must be ahead by this much.
MARGIN = 0.015


class Choice(NamedTuple):
    encoder: Encoder
    reason: str


def choose_encoder(candidates: Sequence[Encoder], corpus: Corpus, tell: Callable[[str], None]) -> Choice:
    """Return the best of the candidates, which are listed from the quickest to the slowest."""
    if len(candidates) == 1:
        return Choice(candidates[0], "it is the only candidate for these texts and this machine")
    labels = {name: corpus.split(name).labels for name in SAMPLED_ROWS}
    rows = {name: stratified_sample(labels[name], count, seed=0) for name, count in SAMPLED_ROWS.items()}
    labels = {name: labels[name][rows[name]] for name in rows}
    scores = []
    best = 0
    for index, encoder in enumerate(candidates):
        tell(f"Choosing a model: trying {encoder.title} ({index + 1} of {len(candidates)})")
        scores.append(_score(encoder, corpus, rows, labels, tell))
        if scores[index] >= scores[best] + MARGIN:
            best = index
    listed = "; ".join(f"{each.title} {percent(score)}%" for each, score in zip(candidates, scores, strict=True))
    trained_on = f"after training on {len(rows['train']):,} rows"
    close = ". The quicker one is taken where two are close" if scores[best] < max(scores) else ""
    return Choice(candidates[best], f"balanced validation accuracy {trained_on}: {listed}{close}")


def frozen_pilot(encoder: Encoder, corpus: Corpus, tell: Callable[[str], None]) -> Pilot:
    """Return the head of a frozen encoder. The rows that it embeds are kept, since the study needs them too."""

    def inputs(rows: Mapping[str, Ints]) -> Floats:
        task = "Testing the found rules"
        return np.concatenate([_embedded(encoder, corpus, name, rows[name], task, tell) for name in rows])

    def fit(vectors: Floats, labels: Ints, classes: int, new_vectors: Floats) -> Floats:
        trainer, _ = _trainer(encoder, Features.of(vectors), labels)
        with limited_threads(1):
            for _ in trainer.epochs():
                pass
            return trainer.predict(Features.of(new_vectors)).probabilities

    return Pilot(f"a pilot of {encoder.spec.name}", inputs, fit)


def _score(
    encoder: Encoder, corpus: Corpus, rows: dict[str, Ints], labels: dict[str, Ints], tell: Callable[[str], None]
) -> float:
    inputs = {name: _inputs(encoder, corpus, name, rows[name], tell) for name in rows}
    trainer, patience = _trainer(encoder, inputs["train"], labels["train"])
    scores: list[float] = []
    with limited_threads(1), suppress(Diverged):  # These steps are too small to gain from more threads.
        for _ in trainer.epochs():
            probabilities = trainer.predict(inputs["validation"]).probabilities
            scores.append(balanced_accuracy(probabilities, labels["validation"], labels["train"]))
            if len(scores) - 1 - np.argmax(scores) >= patience:
                break
    return max(scores, default=0.0)


def _trainer(encoder: Encoder, train: Tokens, labels: Ints) -> tuple[Trainer, int]:
    """Return the trainer of a new model with the default settings, and their patience in epochs."""
    classes = len(encoder.labels)
    model: Classifier
    if isinstance(train, Features):
        model = FrozenHead.new(encoder.embedder.layout, train.vectors, classes, seed=0)
    else:
        model = load_classifier(encoder.spec, encoder.labels, seed=0)
    length = defaults.training_length(len(train), defaults.TRAINING.batch_size, classes, encoder.spec.freeze)
    rate = defaults.learning_rate(encoder.width, encoder.spec.freeze)
    settings = defaults.TRAINING.updated(length | {"learning_rate": rate})
    runtime = Runtime.choose(encoder.device, settings.precision, allows_tuning=False)
    trainer = Trainer(model.to(runtime.device), train, labels, np.ones(len(train)), settings, 0, runtime)
    return trainer, settings.patience


def _inputs(encoder: Encoder, corpus: Corpus, split: str, rows: Ints, tell: Callable[[str], None]) -> Tokens:
    if encoder.spec.freeze:
        return Features.of(_embedded(encoder, corpus, split, rows, "Choosing a model", tell))
    sampled = [[column[row] for row in rows.tolist()] for column in corpus.splits[split].rows.texts]
    return Tokens.from_texts(encoder.tokenizer, sampled, encoder.spec.max_length)


def _embedded(
    encoder: Encoder, corpus: Corpus, split: str, rows: Ints, task: str, tell: Callable[[str], None]
) -> Floats:
    texts = corpus.splits[split].rows.texts
    parts = []
    for start in range(0, len(rows), ROWS_BETWEEN_NOTICES):
        tell(f"{task}: embedding {split} rows, {start:,} of {len(rows):,}")
        parts.append(encoder.embedder.embed(texts, rows[start : start + ROWS_BETWEEN_NOTICES], keep=True))
    return np.concatenate(parts)


def balanced_accuracy(probabilities: Floats, labels: Ints, training_labels: Ints) -> float:
    """Return the mean accuracy of the classes in `labels`, once the training rows' class shares are divided out."""
    counts = np.bincount(training_labels, minlength=probabilities.shape[1]).clip(min=1)
    is_correct = (probabilities / counts).argmax(axis=1) == labels
    return float(np.mean([is_correct[labels == label].mean() for label in np.unique(labels)]))
