"""Measure rows per second in training and prediction: `python -m benchmarks.training MODEL... [--threads 1]`."""

import argparse
import multiprocessing
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.data import BERT_TINY
from benchmarks.measuring import best_runtime, hardware, matmul_rate, now, peak_gigabytes, processes, spread
from benchmarks.stock import AUTHORS_LENGTH, examples, logits_and_embeddings, stock_trainer
from benchmarks.workloads import SETTINGS, SHAPES, Workload
from jttm.trainables.models import kernels
from jttm.trainables.models.loading import as_classifier
from jttm.trainables.store.records import TrainingPath
from jttm.trainables.training import paths
from jttm.trainables.training.trainer import Trainer

BATCHES_ON_A_GPU = 180
COLUMNS = ("job", "side", "rows a second", "jttm is faster by", "peak GB", "share of that rate")

Side = Callable[[Workload], Callable[[], Any]]  # one implementation: it prepares, then returns the call to time


def create_trainer(work: Workload, path: TrainingPath, epochs: int) -> Trainer:
    """Return a trainer that takes this path if the device has it."""
    paths.WORK_BEFORE_COMPILING = 0 if path == "compiled" else sys.maxsize
    runtime = replace(best_runtime(), allows_tuning=path != "plain")
    model = as_classifier(work.network())
    weights = np.ones(len(work.labels))
    trainer = Trainer(model, work.tokens, work.labels, weights, replace(SETTINGS, epochs=epochs), 0, runtime)
    assert not trainer.warnings, trainer.warnings
    return trainer


def our_training(work: Workload, path: TrainingPath = "tuned", is_first_epoch: bool = False) -> Callable[[], Any]:
    """Time one epoch. On the tuned path it is the third by default, by which nearly all graphs have been captured."""
    epochs = create_trainer(work, path, epochs=3).epochs()
    if path != "plain" and paths.supports_tuning(best_runtime()) and not is_first_epoch:
        next(epochs), next(epochs)
    return partial(next, epochs)


def our_prediction(work: Workload, path: TrainingPath = "tuned") -> Callable[[], Any]:
    return partial(create_trainer(work, path, epochs=1).predict, work.tokens, embeddings=True)


def without_onednn(side: Side, work: Workload) -> Callable[[], Any]:
    kernels.prefers_onednn = lambda: False
    return side(work)


def stock_training(length: int | None, work: Workload, compiler: str | None = None) -> Callable[[], Any]:
    rows = examples(work.tokens, work.labels, length)
    trainer = stock_trainer(work.network(), SETTINGS, rows, order="sequential", compiler=compiler)
    if compiler:
        trainer.train()  # compiling is not timed
    return trainer.train


def stock_prediction(work: Workload) -> Callable[[], Any]:
    rows = sorted(examples(work.tokens, work.labels, None), key=lambda row: -len(row["input_ids"]))
    return partial(logits_and_embeddings, stock_trainer(work.network(), SETTINGS), rows)


def sides_of(job: str) -> dict[str, Side]:
    """Return the implementations to compare on "train" or "predict", by name."""
    ours = our_training if job == "train" else our_prediction
    sides = {"jttm": ours}
    if best_runtime().device.type == "cpu" and kernels.prefers_onednn():
        sides["jttm without oneDNN"] = partial(without_onednn, ours)
    if paths.supports_tuning(best_runtime()):
        sides |= {f"jttm, {path}": partial(ours, path=path) for path in ("compiled", "plain")}
        if job == "train":
            sides["jttm, first epoch"] = partial(our_training, is_first_epoch=True)
    if job == "predict":
        return sides | {"Trainer, sorted": stock_prediction}
    return sides | {
        "Trainer, by length": partial(stock_training, None),
        "Trainer, padded": partial(stock_training, AUTHORS_LENGTH),
    }


def time_side(side: Side, work: Workload, threads: int, barrier: Any = None) -> tuple[float, float]:
    """Return the seconds and the peak GB. With a `barrier`, start together with the other processes."""
    torch.set_num_threads(threads)
    run = side(work)
    if barrier:
        barrier.wait()
    started = now()
    run()
    return now() - started, peak_gigabytes()


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def format_speed(rows_per_second: float) -> str:
    return f"{rows_per_second:,.{0 if rows_per_second > 100 else 1}f}"


def compare_sides(job: str, sides: dict[str, Side], work: Workload, threads: int, repeats: int, rate: float) -> None:
    """Time the sides in turn, each in its own process, and print a row for each."""
    seconds = defaultdict(list)
    peaks = {}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(processes()) for name in sides}
        for _ in range(repeats):
            for name, side in sides.items():
                taken, peaks[name] = workers[name].submit(time_side, side, work, threads).result()
                seconds[name].append(taken)
    operations = work.forward_operations() * (3 if job == "train" else 1)
    for name, times in seconds.items():
        ratio = "" if name == "jttm" else spread(np.divide(times, seconds["jttm"]))
        share = f"{operations / np.median(times) / rate:.0%}" if name.startswith("jttm") else ""
        print_row(job, name, format_speed(len(work.labels) / np.median(times)), ratio, f"{peaks[name]:.2f}", share)


def train_together(trials: int, work: Workload, threads: int, repeats: int, rate: float) -> None:
    """Print the total speed of several trials that share the device."""
    seconds = []
    with multiprocessing.get_context("forkserver").Manager() as manager, processes(trials) as workers:
        barrier = manager.Barrier(trials, timeout=120)
        for _ in range(repeats):
            futures = [workers.submit(time_side, our_training, work, threads, barrier) for _ in range(trials)]
            times, peaks = zip(*(future.result() for future in futures), strict=True)
            seconds.append(max(times))
    passes_per_second = trials / np.median(seconds)
    speed = format_speed(passes_per_second * len(work.labels))
    share = f"{passes_per_second * 3 * work.forward_operations() / rate:.0%}"
    print_row("train", f"jttm, {trials} trials at once", speed, "", f"{sum(peaks):.2f}", share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=SHAPES)
    parser.add_argument("--data", default="fever-small")
    parser.add_argument("--tokenizer", default=BERT_TINY, help="uncased BERT's, on the hub or in a folder")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batches", type=int)
    parser.add_argument("--together", type=int, metavar="N", help="also time N trials that share the device")
    parser.add_argument("--compile", metavar="BACKEND", help="also time Trainer with torch_compile, such as inductor")
    arguments = parser.parse_args()
    rate = matmul_rate(arguments.threads)
    print(f"{hardware()}, threads: {arguments.threads}; a large product runs at {rate / 1e9:,.0f} GFLOP/s")
    for model in arguments.models:
        usual = BATCHES_ON_A_GPU if torch.cuda.is_available() else SHAPES[model].batches_on_a_cpu
        work = Workload.of(model, arguments.data, arguments.tokenizer, arguments.batches or usual)
        print(f"\n{model}: {len(work.labels):,} rows of {work.tokens.lengths.mean():.0f} tokens on average\n")
        print_row(*COLUMNS)
        print_row(*["---"] * len(COLUMNS))
        measurement = work, arguments.threads, arguments.repeats, rate
        for job in ("train", "predict"):
            compare_sides(job, sides_of(job), *measurement)
        if arguments.together:
            train_together(arguments.together, *measurement)
        if arguments.compile:  # last, because compiling can take minutes
            compiled = partial(stock_training, AUTHORS_LENGTH, compiler=arguments.compile)
            sides = {"jttm": our_training, f"Trainer, padded, compiled by {arguments.compile}": compiled}
            compare_sides("train", sides, *measurement)


if __name__ == "__main__":
    main()
