import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jttm
from jttm.study.driver.environment import local_environment
from jttm.study.driver.processes import end_session
from jttm.trainables.metrics.scores import best_epoch
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.store import Store
from tests.support.data import write_study

PROGRAM = """
import json, sys
import ray
from ray import tune
import jttm

study, out, scratch = sys.argv[1:]
ray.init(address="local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8, _temp_dir=scratch)
results = tune.Tuner(
    jttm.trainable(study, out),
    param_space={"erm_epochs": 2, "upweight": tune.grid_search([2, 5, 0]), "mahalanobis_threshold": 0.9, "epochs": 3},
    tune_config=tune.TuneConfig(metric="worst_group", mode="max", reuse_actors=True),
    run_config=tune.RunConfig(storage_path=scratch),
).fit()
found = {
    r.config["upweight"]: str(r.error) if r.error else [r.metrics["worst_group"], r.metrics["training_iteration"]]
    for r in results
}
open("results.json", "w").write(json.dumps(found))
"""


def test_the_trainable_runs_both_stages_in_a_users_own_tuner(toy, tmp_path):
    file = write_study(tmp_path / "study.yaml", toy)
    store = Store(tmp_path / "out")
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")  # keeps Ray from probing metadata addresses
        environment = local_environment() | {"HOME": scratch}
        environment = {name: value for name, value in environment.items() if not name.startswith("TUNE_")}
        arguments = [sys.executable, "-c", PROGRAM, file, os.path.relpath(store.folder, tmp_path), scratch]
        with subprocess.Popen(arguments, cwd=tmp_path, env=environment, start_new_session=True) as program:
            try:
                assert program.wait(timeout=400) == 0
            finally:
                end_session(program.pid)

    results = json.loads((tmp_path / "results.json").read_text())
    assert "config.upweight must be a number of at least 1" in results.pop("0")
    assert jttm.report(store.folder)["work"] == {"stage1_runs": 1, "stage2_runs": 2}
    for upweight, reported in results.items():
        params = {"erm_epochs": 2, "upweight": float(upweight), "mahalanobis_threshold": 0.9, "epochs": 3}
        stored = Pipeline(store).run("jtt-m", params, 0)
        assert reported == [best_epoch(stored["evaluations"])["validation"]["worst_group"], 4]
