"""Run the GPU tests and benchmarks in under nine minutes, and print each result as it comes.

It needs the numerical core, accelerate and pytest. It needs no network, Ray, Optuna or MLflow.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.data import data_files
from jttm.study import offline
from jttm.study.driver.processes import end_session

ROOT = Path(__file__).parents[2]
TOTAL_SECONDS = 520


class Step(NamedTuple):
    title: str
    command: list[str]  # the arguments of `python -m`
    seconds: float  # its time limit


def plan_steps(model: str, on_gpu: bool) -> list[Step]:
    """Return the steps, with the likeliest to run out of time last. On a CPU they are small."""
    tests = ["pytest", "tests/gpu", "-q", "--numprocesses=0", "-p", "no:cacheprovider"]
    speed = ["benchmarks.training", "--tokenizer", model]
    trial = ["benchmarks.gpu.trial", model]
    refit = ["benchmarks.refit"]
    if on_gpu:
        tests += ["-m", "gpu"]
        speed += ["bert-base"]
        speed += ["--together", "3", "--compile", "inductor"]
    else:
        tests += ["-k", "mixed_precision"]
        speed += ["bert-tiny", "--batches", "2", "--repeats", "1"]
        speed += ["--together", "2", "--compile", "eager"]
        trial += ["--rows", "100"]
        refit += ["--rows", "300", "--width", "16", "--classes", "3"]
    return [
        Step("GPU tests", tests, 180),
        Step("Parity with plain transformers", ["benchmarks.gpu.parity", model], 90),
        Step("One JTT-m trial through the pipeline", trial, 100),
        Step("Last-layer refits", refit, 60),
        Step("Speed against Trainer", speed, 330),
    ]


def run_step(step: Step, seconds: float) -> str:
    """Run the step in its own process, so that a CUDA error or a hang costs that step alone. Return how it ended."""
    if seconds <= 0:
        return "not run: no time was left"
    with subprocess.Popen([sys.executable, "-u", "-m", *step.command], cwd=ROOT, start_new_session=True) as process:
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return f"stopped after {seconds:.0f} s"
        finally:
            end_session(process.pid)
    return "ok" if status == 0 else f"failed with status {status}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu runs every step small")
    parser.add_argument("--data", metavar="DIR", help="a folder that holds fever-small/ (default: JTTM_DATA)")
    parser.add_argument("--model", help="an uncased BERT, in a folder or in the hub's cache (default: BERT-tiny)")
    arguments = parser.parse_args()
    deadline = time.monotonic() + TOTAL_SECONDS

    os.environ.update(offline.HUB, HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false")
    os.environ["JTTM_DATA"] = str(Path(arguments.data or os.environ.get("JTTM_DATA", "")).absolute())
    if arguments.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    data_files("fever-small", "train")  # exits with a message if the file is missing

    # These read the variables above when they are imported.
    import torch

    from benchmarks.gpu.model import find_model
    from benchmarks.measuring import hardware

    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU. To run small on the CPU, add --device cpu")
    print(hardware(), flush=True)

    endings = {}
    with tempfile.TemporaryDirectory() as scratch:
        model = find_model(arguments.model, Path(scratch))
        for step in plan_steps(model, on_gpu=arguments.device == "cuda"):
            print(f"\n## {step.title}\n", flush=True)
            started = time.monotonic()
            endings[step.title] = run_step(step, min(step.seconds, deadline - started))
            print(f"\n{step.title}: {endings[step.title]} ({time.monotonic() - started:.0f} s)", flush=True)
    failed = [title for title, ending in endings.items() if ending != "ok"]
    print(f"\nThese steps did not pass: {', '.join(failed)}" if failed else "\nEvery step passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
