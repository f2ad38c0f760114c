"""Train ERM, JTT and JTT-m on MultiNLI with the JTT-m paper's settings: `python -m benchmarks.gpu.paper MODEL_FOLDER`.

Nothing is searched. It prints each run's test scores as the run ends.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.gpu.folder import write_study_folder
from benchmarks.gpu.model import model_spec
from benchmarks.gpu.trial import describe, read_split
from benchmarks.measuring import best_runtime, hardware, now
from jttm.study.config import defaults
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2

TRAINING = replace(
    defaults.TRAINING, epochs=2, batch_size=32, learning_rate=2e-5, precision="fp16", evaluations_per_epoch=1
)
STAGE1 = replace(TRAINING, optimizer="sgd", schedule="constant", max_grad_norm=0)
PARAMS = {"erm_epochs": 2, "upweight": 4.0, "mahalanobis_threshold": 5.0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder that holds bert-base-uncased")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--rows", type=int, help="of each split (default: all)")
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    splits = {name: read_split("multinli", name, arguments.rows) for name in ("train", "validation", "test")}
    model = replace(model_spec(arguments.model), head="relu")
    with tempfile.TemporaryDirectory() as folder:
        store = write_study_folder(Path(folder), splits, model, TRAINING, stage1=STAGE1, threshold_scale="paper")
        pipeline = Pipeline(store, best_runtime().device.type)
        for seed in arguments.seeds:
            for method in ("erm", "jtt", "jtt-m"):
                started = now()
                run = pipeline.run(method, PARAMS, seed, confirm=True)
                rows = plan_stage2(store, pipeline.manifest, pipeline.train, method, PARAMS, seed).sample_weights
                counts = [0 if flags is None else int(flags.sum()) for flags in (rows.errors, rows.outliers)]
                print(
                    f"seed {seed}, {method}: {describe(run['test'])}; {counts[0]:,} errors, {counts[1]:,} outliers; "
                    f"{now() - started:.0f} s, {run['path']} path; {run['test']['groups']}",
                    *run["warnings"],
                    flush=True,
                )


if __name__ == "__main__":
    main()
