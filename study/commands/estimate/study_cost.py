"""A study's time and disk on this machine. docs/data.md gives the method."""

import math
import os
from typing import Any

import torch

from jttm.study.commands.estimate.speed import Speed, measure
from jttm.study.commands.estimate.workload import Trainings, stage1_trainings, stage2_trainings
from jttm.study.data.findings import sampled_texts
from jttm.study.prepare.validation import Prepared
from jttm.study.scheduler.slots import Slots
from jttm.trainables.config.study_config import StudyConfig
from jttm.trainables.data.tokens import Tokens

LEAST_ERROR_SHARE = 0.1
START_SECONDS = 60  # Ray, the workers' imports and the report
BYTES_A_TOKEN = 5
BYTES_A_STAGE1_ROW = 24
BYTES_A_TRAINING = 40_000  # its records in the store, MLflow and Optuna
FIXED_BYTES = 3_000_000  # the tokenizer, the report and the empty mirrors
TEXT_PACKING = 3
WEIGHTS_IN_A_CHECKPOINT = 4  # the model, Adam's two moments and the best epoch so far


def estimate_study(prepared: Prepared) -> dict[str, Any]:
    manifest, study_config = prepared.manifest, StudyConfig.from_json(prepared.manifest["recipe"])
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    machine = [{"CPU": float(cpus), "GPU": float(torch.cuda.device_count())}]
    wanted = manifest["settings"]["resources"]
    slots = Slots.of(wanted | ({} if machine[0]["GPU"] else {"gpus": 0}), machine, is_cluster=False)
    texts = sampled_texts(prepared.corpus.splits["train"].rows, study_config.model.max_length)
    tokens = Tokens.from_texts(prepared.tokenizer, texts, study_config.model.max_length)
    speed = measure(study_config, tokens, "cuda" if slots.gpus else "cpu", min(cpus, max(1, int(slots.cpus))))

    # How many rows stage 1 gets wrong is not known before it has run: at worst, as many as guessing does.
    phases = [_phases(prepared, share) for share in (LEAST_ERROR_SHARE, 1 - 1 / len(study_config.labels))]
    trainings, count = sum(own.count for phase in phases[0] for own in phase), slots.count(machine)
    kept = _result_bytes(prepared, tokens, phases[0]) + speed.weight_bytes * len(manifest["searches"])
    return {
        "device": speed.device,
        "lacks_gpu": bool(wanted["gpus"] and not slots.gpus),
        "slots": count,
        "trainings": trainings,
        "rows_a_second": speed.trained_rows,
        "seconds": [START_SECONDS + sum(_seconds(phase, speed, count) for phase in own) for own in phases],
        "slot_seconds": [sum(_seconds(phase, speed, 1) for phase in own) for own in phases],
        "bytes": round(kept),
        # A checkpoint stays until the next one is whole.
        "peak_bytes": round(kept + min(count, trainings) * 2 * WEIGHTS_IN_A_CHECKPOINT * speed.weight_bytes),
    }


def _phases(prepared: Prepared, error_share: float) -> list[list[Trainings]]:
    """Stage 1 of every seed, the search and the confirmation."""
    manifest = prepared.manifest
    return [
        [stage1_trainings(manifest, len(manifest["seeds"]) + len(manifest["confirm_seeds"]))],
        *(
            [stage2_trainings(manifest, method, error_share, confirm) for method in manifest["searches"]]
            for confirm in (False, True)
        ),
    ]


def _seconds(phase: list[Trainings], speed: Speed, slots: int) -> float:
    count = sum(own.count for own in phase)
    work = sum(
        own.count
        * (speed.loading_seconds + own.trained_rows / speed.trained_rows + own.predicted_rows / speed.predicted_rows)
        for own in phase
    )
    return work / count * math.ceil(count / slots) if count else 0.0


def _result_bytes(prepared: Prepared, tokens: Tokens, phases: list[list[Trainings]]) -> float:
    """All but weights."""
    corpus, (stage1, searches, confirmations) = prepared.corpus, (sum(own.count for own in phase) for phase in phases)
    rows = {name: len(part.rows) for name, part in corpus.splits.items()}
    characters = sum(sum(map(len, column)) for part in corpus.splits.values() for column in part.rows.texts)
    scored_rows = (searches + confirmations) * rows["validation"] + confirmations * rows.get("test", 0)
    return float(
        FIXED_BYTES
        + characters / TEXT_PACKING
        + sum(rows.values()) * tokens.lengths.mean() * BYTES_A_TOKEN
        + stage1 * phases[0][0].trained_rows * BYTES_A_STAGE1_ROW
        + scored_rows * 4 * len(corpus.labels)
        + (stage1 + searches + confirmations) * BYTES_A_TRAINING
    )
