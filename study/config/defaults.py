"""Every default of a study. A method's default ranges are in the method's own file.

They apply to a new study, however it is given. A resumed study takes the keys that its file leaves out from its folder.
"""

from dataclasses import replace

from jttm.trainables.data.split import Groups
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

BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
SPLIT_SHARE = 0.15  # of the training rows, for a validation or test split that is drawn from them
WORD_RULE: WordRule = "unicode"
IDENTITY_THRESHOLD = 0.5

TRAINING = TrainingConfig(
    epochs=2,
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
)
# Stage 1 keeps a constant rate, so that epoch k of one run serves as a k-epoch run. Its errors are taken after epochs.
STAGE1_FIXED = {"schedule": "constant", "warmup": 0.0, "evaluations_per_epoch": 1}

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
            # With this many test rows in the worst group, five seeds usually confirm a gain of 10 points. It does not
            # apply where the user gives a share.
            min_group_rows=400,
            keep_together=[],
        ),
        limit={},
        seed=0,
    ),
    groups={},
    discovery=Discovery(ignore=[], finds_groups=True, found_groups={}),
    min_group_size=30,  # see `min_group_size`
    model=ModelSpec(
        name=BERT_TINY,  # see `model_name`
        revision=None,
        max_length=128,
        head="stock",
        trust_remote_code=False,
        commit="",
    ),
    training=TRAINING,
    stage1=TRAINING.updated(STAGE1_FIXED),  # it follows `training`
    methods=["erm", "jtt", "jtt-m", "group-refit"],  # less those that cannot run on the data
    metrics=[],
    search=Search(
        strategy="race",
        trials=None,  # see `trials`
        seeds=1,
        sampler="tpe",
        threshold_scale="error_share",  # see WRITTEN_THRESHOLD_SCALE
        objective="worst_group",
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


def model_name(has_gpu: bool, is_english: bool) -> str:
    if is_english:
        return "google-bert/bert-base-uncased" if has_gpu else BERT_TINY
    return "FacebookAI/xlm-roberta-base" if has_gpu else "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def trials(has_gpu: bool) -> int:
    """Return the trials of each method. Four are the fewest that get a race."""
    return 12 if has_gpu else 4


def learning_rate(width: int) -> float:
    """Return the usual rate for a model of this width. BERT-tiny's is far too high for BERT-base."""
    for max_width, rate in ((128, TRAINING.learning_rate), (384, 1e-4), (512, 5e-5)):
        if width <= max_width:
            return rate
    return 2e-5


def split_shares(has_validation: bool) -> dict[str, float]:
    """Return the shares of the splits to draw. Data that brings its own validation rows gets no drawn test rows."""
    return {} if has_validation else {"validation": SPLIT_SHARE, "test": SPLIT_SHARE}


def min_group_size(validation: Groups, largest_test_group: int | None) -> int:
    """Return 30, or less for a small file: a third of the largest validation group of any one class.

    Every class therefore keeps a group that counts.
    """
    largest: dict[str, int] = {}
    for key, size in zip(validation.keys, validation.sizes.tolist(), strict=True):
        if size:
            largest[key.label] = max(size, largest.get(key.label, 0))
    limit = min(DEFAULTS.min_group_size, min(largest.values()) // 3)
    return max(1, min(limit, largest_test_group or limit))
