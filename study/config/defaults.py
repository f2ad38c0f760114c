"""Every default of a study. A method's default ranges are in the method's own file.

They apply to a new study, however it is given. A resumed study takes the keys that its file leaves out from its folder.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jttm.trainables.data.split import Groups, Ints
from jttm.trainables.spec import (
    Confirm,
    Data,
    Discovery,
    Division,
    ModelSpec,
    Resources,
    Search,
    StudySpec,
    Tracking,
    TrainingConfig,
    WordRule,
)

AUTO_MODEL = "auto"
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
SPLIT_SHARE = 0.15  # of the training rows, for a validation or test split that is drawn from them
WORD_RULE: WordRule = "unicode"
IDENTITY_THRESHOLD = 0.5

TRAINING = TrainingConfig(
    epochs=2,  # see `training_length`, also for the last two
    batch_size=32,
    learning_rate=3e-4,  # see `learning_rate`
    optimizer="adamw",
    momentum=0.9,
    weight_decay=0.0,
    schedule="linear",
    warmup=0.0,
    max_grad_norm=1.0,
    precision="auto",
    evaluations_per_epoch=4,
    patience=0,
)
# Stage 1 keeps a constant rate, so that epoch k of one run serves as a k-epoch run. Its errors are taken after epochs.
STAGE1_FIXED = {"schedule": "constant", "warmup": 0.0, "evaluations_per_epoch": 1, "patience": 0}

DEFAULTS = StudySpec(
    name="study",  # or the name of the study file or of the data
    seed=0,
    data=Data(
        train="table",  # required
        validation=None,
        test=None,
        dataset=None,
        subset=None,
        revision=None,
        encoding=None,
        columns=None,
        extra_fields=None,
        verbatim=False,
        decimal=None,
        text=["text"],  # a study guesses the text and label columns
        label="label",
        label_map={},
        label_threshold=None,
        unlabelled=None,
        clean=None,
        corrections=None,
        extra_tests={},
        split=Division(
            column=None,
            values={},
            validation=None,  # see `split_shares`
            test=None,
            min_group_rows=0,
            keep_together=[],
        ),
        find_families=True,
        keep_shared_rows=False,
        limit={},
        seed=0,
    ),
    groups={},
    discovery=Discovery(ignore=[], finds_groups=True, found_groups={}),
    min_group_size=30,  # see `min_group_size`
    count_missing_groups=False,
    model=ModelSpec(
        name=AUTO_MODEL,  # see `candidates`
        freeze=False,
        revision=None,
        max_length=128,  # see `max_length`
        head="stock",
        trust_remote_code=False,
        commit="",
    ),
    training=TRAINING,
    stage1=TRAINING.updated(STAGE1_FIXED),  # it follows `training`
    methods=["erm", "class-offsets", "jtt", "jtt-m", "group-refit"],  # less those that cannot run on the data
    metrics=[],
    search=Search(
        strategy="race",
        trials=None,  # see `trials`
        seeds=1,
        sampler="tpe",
        threshold_scale="error_share",  # see WRITTEN_THRESHOLD_SCALE
        objective="worst_group",  # see `objective`
        direction="maximize",  # or the better direction of another objective
        constraints={},
        max_average_drop=None,
        pruner="none",
        prune_at=[0.25, 0.5, 0.75],
        space={},
    ),
    confirm=Confirm(seeds=5, comparisons=None, metrics=["worst_group", "average"]),
    resources=Resources(cpus=1.0, gpus=None, slots=None, tuned=False),
    tracking=Tracking(mlflow=None, optuna=None),
    max_hours=None,
    checkpoint_minutes=10.0,
    stage1_cache=None,
)

# The unit of a `mahalanobis_threshold` that the user writes without naming a scale.
WRITTEN_THRESHOLD_SCALE = "quantile"
# The scheduler of a user's own Tuner counts reports as epochs.
OWN_TUNER_EVALUATIONS_PER_EPOCH = 1
# For a table that is scored outside a study.
FOR_ONE_TABLE = replace(DEFAULTS, min_group_size=1)


class Candidate(NamedTuple):
    name: str
    freeze: bool


def candidates(has_gpu: bool, is_english: bool, is_pair: bool) -> list[Candidate]:
    """Return the models that `model.name: auto` chooses from, from the one with the quickest study to the slowest."""
    if not is_english:
        multilingual = Candidate("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", True)
        return [multilingual, *[Candidate("FacebookAI/xlm-roberta-base", False)] * has_gpu]
    return [
        Candidate("sentence-transformers/all-MiniLM-L6-v2", True),
        # A sentence encoder cannot compare two texts. This one was trained to, on SNLI and MultiNLI.
        Candidate("cross-encoder/nli-MiniLM2-L6-H768" if is_pair else "intfloat/e5-small-v2", True),
        Candidate("google-bert/bert-base-uncased" if has_gpu else BERT_TINY, False),
    ]


def max_length(lengths: Ints, has_gpu: bool) -> int:
    """Return a number of tokens that holds 99% of the rows with a quarter to spare, as far as the machine affords."""
    needed = 32 * math.ceil(1.25 * np.quantile(lengths, 0.99) / 32)
    return min(max(needed, 64), 512 if has_gpu else 256)


def training_length(rows: int, batch_size: int, classes: int, is_frozen: bool) -> dict[str, int]:
    """Return the settings that give a small file enough steps, and end a run once it has stalled."""
    steps = 800 + 10 * classes if is_frozen else 400 + 20 * classes
    epochs = min(40, max(3, math.ceil(steps / math.ceil(rows / batch_size))))
    return {"epochs": epochs, "patience": max(2, math.ceil(epochs / 3)), "evaluations_per_epoch": max(1, 8 // epochs)}


def objective(validation: Groups) -> str:
    """The worst of many small groups is mostly noise, so the search then maximises the mean of the worst quarter."""
    return "worst_quarter" if (validation.sizes[validation.counted] < 50).sum() > 8 else "worst_group"


def trials(has_gpu: bool) -> int:
    """Return the trials of each method. Four are the fewest that get a race."""
    return 12 if has_gpu else 4


def learning_rate(width: int, is_frozen: bool) -> float:
    """Return the usual rate for a model of this width. BERT-tiny's is far too high for BERT-base."""
    if is_frozen:
        return 1e-3
    for max_width, rate in ((128, TRAINING.learning_rate), (384, 1e-4), (512, 5e-5)):
        if width <= max_width:
            return rate
    return 2e-5


def split_shares(has_validation: bool) -> dict[str, float]:
    """Return the shares of the splits to draw. Data that brings its own validation rows gets no drawn test rows."""
    return {} if has_validation else {"validation": SPLIT_SHARE, "test": SPLIT_SHARE}


def min_group_size(validation: Groups, test: Groups | None) -> int:
    """Return 30, or less for a small file: a third of the largest validation group of any one class.

    Every class therefore keeps a group that counts, unless it has under 5 rows and another class has more.
    """
    largest = _largest_by_label(validation)
    floor = min(5, max(largest.values()))
    limit = min(DEFAULTS.min_group_size, max(floor, min(size for size in largest.values() if size >= floor) // 3))
    return min(limit, max(_largest_by_label(test).values())) if test else limit


def _largest_by_label(groups: Groups) -> dict[str, int]:
    """Return the size of each label's largest group, apart from those that will not count for lack of a value."""
    no_value = set(replace(groups, min_size=5).no_value)
    largest: dict[str, int] = {}
    for key, name, size in zip(groups.keys, groups.names, groups.sizes.tolist(), strict=True):
        if size and name not in no_value:
            largest[key.label] = max(size, largest.get(key.label, 0))
    return largest
