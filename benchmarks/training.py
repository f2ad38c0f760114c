"""Rows a second in training and prediction: `python -m benchmarks.training MODEL... [--threads 1]`."""

import argparse
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from benchmarks.measuring import best_runtime, hardware, matmul_rate, now, peak_gigabytes, processes, spread
from benchmarks.stock import AUTHORS_LENGTH, examples, logits_and_embeddings, stock_trainer
from benchmarks.workloads import SETTINGS, SHAPES, TOKENIZER, Workload
from jttm.trainables.loop import Trainer
from jttm.trainables.models import kernels
from jttm.trainables.models.loading import as_classifier
from jttm.trainables.prediction import predict

BATCHES_ON_A_GPU = 180

Side = Callable[[Workload], Callable[[], Any]]  # prepares, and returns what is timed


def our_training(work: Workload) -> Callable[[], Any]:
    runtime = best_runtime()
    model = as_classifier(work.network()).to(runtime.device)
    trainer = Trainer(model, work.tokens, work.labels, np.ones(len(work.labels)), SETTINGS, 0, runtime)
    return lambda: list(trainer.epochs())


def our_prediction(work: Workload) -> Callable[[], Any]:
    runtime = best_runtime()
    model = as_classifier(work.network()).to(runtime.device)
    return lambda: predict(model, work.tokens, SETTINGS.batch_size, runtime, embeddings=True)


def without_onednn(side: Side, work: Workload) -> Callable[[], Any]:
    kernels.prefers_onednn = lambda: False
    return side(work)


def stock_training(length: int | None, work: Workload) -> Callable[[], Any]:
    return stock_trainer(work.network(), SETTINGS, examples(work.tokens, work.labels, length), order="sequential").train


def stock_prediction(work: Workload) -> Callable[[], Any]:
    rows = sorted(examples(work.tokens, work.labels, None), key=lambda row: -len(row["input_ids"]))
    return partial(logits_and_embeddings, stock_trainer(work.network(), SETTINGS), rows)


def sides(job: str) -> dict[str, Side]:
    ours = our_training if job == "train" else our_prediction
    uses_onednn = best_runtime().device.type == "cpu" and kernels.prefers_onednn()
    own = {"jttm": ours} | ({"jttm without oneDNN": partial(without_onednn, ours)} if uses_onednn else {})
    if job == "predict":
        return own | {"Trainer, sorted": stock_prediction}
    return own | {
        "Trainer, by length": partial(stock_training, None),
        "Trainer, padded": partial(stock_training, AUTHORS_LENGTH),
    }


def timed(side: Side, work: Workload, threads: int) -> tuple[float, float]:
    torch.set_num_threads(threads)
    run, started = side(work), now()
    run()
    return now() - started, peak_gigabytes()


def compared(job: str, work: Workload, threads: int, repeats: int, rate: float) -> list[list[str]]:
    seconds, peaks = defaultdict(list), {}
    with ExitStack() as stack:
        workers = {name: (stack.enter_context(processes()), side) for name, side in sides(job).items()}
        for _ in range(repeats):
            for name, (worker, side) in workers.items():
                taken, peaks[name] = worker.submit(timed, side, work, threads).result()
                seconds[name].append(taken)
    operations = work.forward_operations() * (3 if job == "train" else 1)
    return [
        [
            name,
            f"{len(work.labels) / np.median(own):,.{0 if len(work.labels) / np.median(own) > 100 else 1}f}",
            spread(np.divide(own, seconds["jttm"])) if name != "jttm" else "",
            f"{peaks[name]:.2f}",
            f"{operations / np.median(own) / rate:.0%}" if name == "jttm" else "",
        ]
        for name, own in seconds.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=SHAPES)
    parser.add_argument("--data", default="fever-small")
    parser.add_argument("--tokenizer", default=TOKENIZER, help="uncased BERT's, on the hub or in a folder")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batches", type=int)
    arguments = parser.parse_args()
    rate = matmul_rate(arguments.threads)
    print(f"{hardware()}, {arguments.threads} threads; a large product runs at {rate / 1e9:,.0f} GFLOP/s")
    for model in arguments.models:
        usual = BATCHES_ON_A_GPU if torch.cuda.is_available() else SHAPES[model].batches_on_a_cpu
        work = Workload.of(model, arguments.data, arguments.tokenizer, arguments.batches or usual)
        print(f"\n{model}: {len(work.labels):,} rows of {work.tokens.lengths.mean():.0f} tokens on average")
        table = [
            [job, *row]
            for job in ("train", "predict")
            for row in compared(job, work, arguments.threads, arguments.repeats, rate)
        ]
        columns = ["job", "side", "rows a second", "jttm is faster by", "peak GB", "share of that rate"]
        print(tabulate(table, columns, "github", disable_numparse=True), flush=True)


if __name__ == "__main__":
    main()
