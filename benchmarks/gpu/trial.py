"""Run both stages of one JTT-m trial on fever-small: `python -m benchmarks.gpu.trial MODEL_FOLDER [--rows N]`."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from transformers import AutoConfig

from benchmarks.data import read_rows
from benchmarks.gpu.folder import LabelledTexts, write_study_folder
from benchmarks.gpu.model import model_spec
from benchmarks.measuring import best_runtime, now, peak_gigabytes
from jttm.study.config import defaults
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.records import Evaluation, Scores
from jttm.trainables.training.callback import Callback

PARAMS = {"erm_epochs": 2, "upweight": 4.0, "mahalanobis_threshold": 0.95}


class PrintEpochs(Callback):
    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        scores = describe(evaluation["validation"])
        print(f"stage {stage}, epoch {evaluation['epoch']}: loss {evaluation['loss']:.3f}; validation {scores}")


def describe(scores: Scores) -> str:
    return f"worst group {scores['worst_group']:.1%}, average {scores['average']:.1%}"


def read_split(data: str, name: str, rows: int | None) -> LabelledTexts:
    """Return the split, or about `rows` rows that are evenly spaced in it."""
    texts, labels = read_rows(data, name)
    step = max(1, len(labels) // rows) if rows else 1
    return LabelledTexts([column[::step] for column in texts], list(map(str, labels[::step])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, help="of each split (default: all)")
    arguments = parser.parse_args()
    splits = {name: read_split("fever-small", name, arguments.rows) for name in ("train", "validation", "test")}
    width = AutoConfig.from_pretrained(arguments.model).hidden_size
    training = replace(
        defaults.TRAINING, learning_rate=defaults.learning_rate(width, is_frozen=False), evaluations_per_epoch=1
    )
    with tempfile.TemporaryDirectory() as folder:
        store = write_study_folder(Path(folder), splits, model_spec(arguments.model), training)
        pipeline = Pipeline(store, best_runtime().device.type, PrintEpochs())
        started = now()
        run = pipeline.run("jtt-m", PARAMS, seed=0, confirm=True, keep_weights_from=0)
        seconds = now() - started
    print(f"test: {describe(run['test'])}")
    print(
        f"{len(splits['train'].labels):,} training rows, width {width}, {run['device']}, {run['precision']}, "
        f"{run['path']} path: "
        f"{seconds:.1f} s, of which stage 2 took {run['seconds']:.1f} s; peak {peak_gigabytes():.2f} GB"
    )


if __name__ == "__main__":
    main()
