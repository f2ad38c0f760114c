"""Estimate a study's time and disk space on this machine, from its workload and a measured speed."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from jttm.analysis.results import CostEstimate
from jttm.study.commands.estimate.speed import Speed, measure
from jttm.study.commands.estimate.workload import Runs, Workload, plan_workload
from jttm.study.data.findings import sampled_texts
from jttm.study.prepare.validation import Prepared
from jttm.study.scheduler.slots import Slots
from jttm.trainables.data.tokens import Features, Tokens
from jttm.trainables.training.hardware import allotted_cpus

MIN_ERROR_SHARE = 0.1  # The low estimate assumes that stage 1 gets this share of the training rows wrong.
OVERHEAD_SECONDS = 60  # This covers starting Ray, the workers' imports, and the report.
ROWS_EMBEDDED = 256
BYTES_PER_TOKEN = 5
BYTES_PER_STAGE1_ROW = 24
BYTES_PER_RUN = 40_000  # This covers its records in the study folder, MLflow and Optuna.
FIXED_BYTES = 3_000_000  # This covers the tokenizer, the report, and the empty MLflow and Optuna databases.
TEXT_COMPRESSION = 3
WEIGHT_COPIES_PER_CHECKPOINT = 4  # A checkpoint holds the model, Adam's two moments, and the best epoch so far.


class _Embedding(NamedTuple):
    """What embedding a frozen study's rows costs, and the inputs that its runs then get."""

    inputs: Tokens
    seconds: float
    bytes: int


def estimate_study(prepared: Prepared) -> CostEstimate:
    """Return the "estimate" entry of `jttm check --json`. Each time is a low and a high estimate."""
    manifest = prepared.manifest
    max_length = manifest.spec.model.max_length
    cpus = allotted_cpus()
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    nodes = [{"CPU": float(cpus), "GPU": float(gpus)}]
    resources = manifest.spec.resources
    slots = Slots.of(resources if gpus else replace(resources, gpus=0), nodes, is_cluster=False)
    slot_count = slots.count(nodes)

    texts = sampled_texts(prepared.corpus.splits["train"].rows.texts, max_length)
    tokens = Tokens.from_texts(prepared.encoder.tokenizer, texts, max_length)
    threads = min(cpus, max(1, int(slots.cpus)))
    frozen = _measure_embedding(prepared, texts) if manifest.head else _Embedding(tokens, 0.0, 0)
    speed = measure(manifest, frozen.inputs, "cuda" if slots.gpus else "cpu", threads)

    # Stage 1's errors are upweighted, and their share is not known yet. At worst, it is that of random guessing.
    low = plan_workload(manifest, MIN_ERROR_SHARE)
    high = plan_workload(manifest, 1 - 1 / len(manifest.labels))
    run_count = sum(map(_count_runs, low.values()))
    kept_bytes = _result_bytes(prepared, tokens, low) + speed.weight_bytes * len(manifest.searches) + frozen.bytes
    # Each run has up to two checkpoints, because the old one is deleted only after the new one is written.
    checkpoint_bytes = min(slot_count, run_count) * 2 * WEIGHT_COPIES_PER_CHECKPOINT * speed.weight_bytes
    return {
        "device": speed.device,
        "lacks_gpu": bool(resources.gpus and not slots.gpus),
        "slots": slot_count,
        "trainings": run_count,
        "rows_a_second": speed.trained_rows_per_second,
        "seconds": [
            OVERHEAD_SECONDS + frozen.seconds + _study_seconds(phases, speed, slot_count) for phases in (low, high)
        ],
        "slot_seconds": [_study_seconds(phases, speed, 1) for phases in (low, high)],
        "bytes": round(kept_bytes),
        "peak_bytes": round(kept_bytes + checkpoint_bytes),
    }


def _measure_embedding(prepared: Prepared, texts: list[list[str]]) -> _Embedding:
    embedder = prepared.encoder.embedder
    started = time.perf_counter()
    vectors = embedder.embed(texts, np.arange(min(ROWS_EMBEDDED, len(texts[0]))))
    times = sum(split["rows"] for split in prepared.manifest.splits.values()) / len(vectors)
    size = times * vectors.nbytes + sum(weights.nbytes for weights in embedder.model.parameters())
    return _Embedding(Features.of(vectors), times * (time.perf_counter() - started), round(size))


def _count_runs(phase: list[Runs]) -> int:
    return sum(runs.count for runs in phase)


def _study_seconds(phases: Workload, speed: Speed, slots: int) -> float:
    return sum(_phase_seconds(phase, speed, slots) for phase in phases.values())


def _phase_seconds(phase: list[Runs], speed: Speed, slots: int) -> float:
    """Return the mean time of a run, times the number of rounds that it takes to train `slots` runs at a time."""
    count = _count_runs(phase)
    if not count:
        return 0.0
    total = 0.0
    for runs in phase:
        training = runs.trained_rows / speed.trained_rows_per_second
        prediction = (
            runs.predicted_rows + runs.float32_rows * speed.float32_slowdown
        ) / speed.predicted_rows_per_second
        total += runs.count * (speed.loading_seconds + training + prediction)
    return total / count * math.ceil(count / slots)


def _result_bytes(prepared: Prepared, tokens: Tokens, phases: Workload) -> float:
    """Return the size of the finished study folder without model weights."""
    corpus = prepared.corpus
    stage1, search, race, confirmation = map(_count_runs, phases.values())
    rows = {name: len(split.rows) for name, split in corpus.splits.items()}
    characters = sum(sum(map(len, column)) for split in corpus.splits.values() for column in split.rows.texts)
    scored_rows = (search + race + confirmation) * rows["validation"] + confirmation * rows.get("test", 0)
    return float(
        FIXED_BYTES
        + characters / TEXT_COMPRESSION
        + sum(rows.values()) * tokens.lengths.mean() * BYTES_PER_TOKEN
        + stage1 * phases["stage1"][0].trained_rows * BYTES_PER_STAGE1_ROW
        + scored_rows * 4 * len(corpus.labels)  # Each class has a float32 probability.
        + (stage1 + search + race + confirmation) * BYTES_PER_RUN
    )
