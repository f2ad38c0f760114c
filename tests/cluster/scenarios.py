"""Studies on a cluster of network namespaces: `python -m tests.cluster.scenarios NAME`, as root.

It needs `ip`, PostgreSQL and `minio`. `two-nodes` and `s3-rewrites` are system tests; the others take longer.
"""

import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
from mlflow import MlflowClient

import jttm
from jttm.trainables.store.store import Store
from tests.cluster.machines import HEAD, MLFLOW, PASSWORD, RAY_ADDRESS, Machines, answers, database, run_in_namespaces
from tests.support.commands import ROOT, Command, wait_until
from tests.support.data import BERT_TINY, generated_rows, toy_study, write_jsonl, write_study
from tests.support.methods import copy_example
from tests.support.models import save_tiny_model
from tests.support.tracking import assert_stores_agree, mlflow_runs

OUT = "s3://studies/odd name 100%"
NO_DASHBOARD = "--include-dashboard=false"
STARTED = time.monotonic()


def say(text):
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", flush=True)


def three_nodes(machines):
    """Run on a head without a GPU and two workers, each with a logical GPU that two trials share."""
    run_with_failures(machines, "jtt-m", head_gpus=0, workers=2, gpus=0.5, trials=10, seeds=2, hang_seconds=25)


def two_nodes(machines):
    copy_example(machines.private)  # a folder that the worker cannot see
    run_with_failures(machines, "my_module:MyMethod", head_gpus=1, workers=1, gpus=1, trials=2, seeds=1, hang_seconds=0)


def run_with_failures(machines, method, head_gpus, workers, gpus, trials, seeds, hang_seconds):
    machines.start_postgres()
    machines.start_mlflow()
    machines.start_s3()
    machines.start_head(head_gpus, NO_DASHBOARD)
    victim, *_ = [machines.start_worker(1) for _ in range(workers)]
    study = toy_study(machines.private, BERT_TINY, methods=["erm", method], confirm={"seeds": seeds})
    write_jsonl(machines.private / "train.jsonl", generated_rows(640, 0))
    study |= {"resources": {"gpus": gpus}, "tracking": {"mlflow": MLFLOW, "optuna": database("optuna")}}
    study |= {"search": {"trials": trials, "pruner": "median"}, "checkpoint_minutes": 0.05}
    study["training"]["learning_rate"] = 5e-4
    file = write_study(machines.private / "study.yaml", study)
    store = Store(OUT)
    say("the cluster and its servers are up")

    command = Command("run", file, "--out", OUT, env=os.environ | {"RAY_ADDRESS": RAY_ADDRESS})

    def once(condition):
        wait_until(lambda: command.process.poll() is not None or condition(), seconds=600)
        assert command.process.poll() is None, command.wait().stderr + (store.folder / "logs/driver.log").read_text()

    def is_victim_training():
        fetched = list((machines.root / "worker1").glob("jttm-*/[!.]*/model.safetensors"))
        names = [process.name() for process in psutil.Process(victim.pid).children(recursive=True)]
        return fetched and any(name.startswith("ray::Implicit") for name in names)

    once(lambda: is_victim_training() and (store.root / "checkpoints").stamps())
    assert answers(5000) and jttm.status(OUT)["state"] == "running"
    assert len(list((machines.root / "worker1").glob("jttm-*/[!.]*/model.safetensors"))) == 1
    victim.kill()
    say(f"a worker node is killed, during {jttm.status(OUT)['training']}")
    if hang_seconds:
        os.killpg(machines.mlflow.pid, signal.SIGSTOP)
        say("MLflow hangs")
        time.sleep(hang_seconds)
        os.killpg(machines.mlflow.pid, signal.SIGCONT)
    machines.stop_mlflow()
    before = len(store.runs("stage2"))
    say("MLflow is down")
    once(lambda: len(store.runs("stage2")) > before and "MLflow" in str(jttm.status(OUT)["warnings"]))
    machines.start_mlflow()
    say("runs finished meanwhile; MLflow starts again")
    assert command.wait().status == 0, command.stderr
    log = (store.root / "logs/driver.log").read().decode()
    assert "Warning: MLflow at http://10.77.0.1:5000 is behind" in command.stderr
    assert "lost its worker: " in log
    assert "given a GPU that torch cannot use" in command.stdout
    if "is incomplete" in command.stdout:
        say("the study ended before MLflow was back; the same command fills it in")
        wait_until(lambda: answers(5000))
        jttm.run(file, OUT, progress=False)

    report = jttm.report(OUT)
    states = [trial["state"] for trial in report["trials"]]
    assert (report["state"], len(states)) == ("finished", trials + 1) and "failed" not in states
    assert [len(method["test"]) for method in report["methods"].values()] == [seeds, seeds]
    assert_stores_agree(OUT, MLFLOW, database("optuna"))
    client = MlflowClient(MLFLOW)
    runs = mlflow_runs(OUT, MLFLOW)
    for run in runs.values():
        steps = [point.step for point in client.get_metric_history(run.info.run_id, "stage2/loss")]
        assert len(steps) == len(set(steps))
    assert "report.html" in {file.path for file in client.list_artifacts(runs[report["name"]].info.run_id)}
    say(f"finished: {states.count('complete')} complete and {states.count('pruned')} pruned, once in all three stores")

    written = [(store.root / name).read() for name in store.root.stamps()] + [
        (command.stdout + command.stderr).encode()
    ]
    written += [path.read_bytes() for path in (machines.root / "ray").glob("session_2*/logs/*") if path.is_file()]
    assert not any(secret.encode() in text for text in written for secret in (PASSWORD, quote(PASSWORD, safe="")))
    assert not (store.root / "checkpoints").stamps() and len(store.runs("weights")) == 2
    assert not list((machines.root / "worker2").glob("jttm-*/*"))
    assert jttm.compare(OUT)["comparisons"] == report["comparisons"]
    jttm.export(OUT, machines.private / "model")
    assert jttm.predict(machines.private / "model", study["data"]["test"], machines.private / "labelled.jsonl") == 60
    say("no password was stored or logged, and the exported model predicts")
    refuse_unfit_nodes(machines)


def small_study(machines, **sections):
    model = save_tiny_model(machines.private / "tiny")
    return toy_study(machines.private / "small", model, methods=["erm", "jtt-m"], search={"trials": 2}, **sections)


def refuse_unfit_nodes(machines):
    other = machines.root / "other" / "jttm"
    shutil.copytree(ROOT / "jttm", other, ignore=shutil.ignore_patterns("__pycache__"))
    with (other / "trainables" / "training" / "trainer.py").open("a") as code:
        code.write("# another version\n")
    machines.start_worker(1, {"PYTHONPATH": str(other.parent)})
    machines.start_worker(1)
    with pytest.raises(jttm.InputError) as refusal:
        jttm.run(small_study(machines), machines.private / "unseen", address=RAY_ADDRESS, progress=False)
    say(f"refused: {refusal.value}")
    assert f"node 10.77.0.{machines.workers} has jttm" in str(refusal.value)
    assert f"does not see {machines.private / 'unseen'}" in str(refusal.value)
    assert Store(machines.private / "unseen").runs("stage1") == []


def submitted_job(machines):
    """Run a study in a shared folder with `ray job submit`, then request resources that no node has."""
    machines.start_head(0, "--dashboard-host", HEAD)
    machines.start_worker(1)
    file = write_study(machines.private / "study.yaml", small_study(machines))
    out = machines.root / "shared"
    submit = ["ray", "job", "submit", "--address", f"http://{HEAD}:8265", "--", "jttm", "run", file, "--out", out]
    assert machines.start("job", submit).wait() == 0, (machines.root / "logs" / "job").read_text()
    assert "Connected to Ray cluster" in (out / "logs" / "driver.log").read_text()
    assert_stores_agree(out)
    say("the submitted job finished")
    with pytest.raises(jttm.InputError, match="no node has that, and no autoscaler offers one") as refusal:
        jttm.run(file, machines.root / "large", overrides={"resources.cpus": 64}, address="auto", progress=False)
    say(f"refused: {refusal.value}")


def autoscaler(machines, version):
    """Let Ray's autoscaler, with its fake node provider, start the only nodes that can run a trial."""
    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}, "node_config": {}, "max_workers": 2},
    }
    head_id = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
    provider = {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "head_node_id": head_id,
        "launch_multiple": version == 2,
    }
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    config = {"cluster_name": "test", "max_workers": 2, "provider": provider, "available_node_types": kinds}
    config |= {
        "head_node_type": "ray.head.default",
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
    }
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{name}_commands": [] for name in commands} | {"idle_timeout_minutes": 5, "upscaling_speed": 1.0}
    (machines.root / "autoscaler.yaml").write_text(json.dumps(config))
    env = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": str(version - 1), "RAY_CLOUD_INSTANCE_ID": head_id}
    env |= {"RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id} if version == 2 else {}
    machines.start_head(0, NO_DASHBOARD, "--autoscaling-config", machines.root / "autoscaler.yaml", env=env)
    study = small_study(machines, resources={"gpus": 1})
    with pytest.raises(jttm.InputError, match="no autoscaler offers one"):
        jttm.run(study, machines.root / "large", overrides={"resources.cpus": 64}, address=RAY_ADDRESS, progress=False)
    assert jttm.run(study, machines.root / "out", address=RAY_ADDRESS, progress=False)["state"] == "finished"
    raylets = [process for process in psutil.process_iter() if process.name() == "raylet"]
    assert len(raylets) == 3
    say(f"autoscaler {version} grew the cluster from no workers to two, and the study finished")


def s3_without_cluster(machines):
    """Run a local study on S3 with SQLite tracking. Kill it, resume it without a cache, then damage and repair it."""
    machines.start_s3()
    file = write_study(machines.private / "study.yaml", small_study(machines))
    store = Store(OUT)
    command = Command("run", file, "--out", OUT)
    wait_until(lambda: store.runs("stage2") or command.process.poll() is not None)
    for process in command.processes():
        process.kill()
    command.wait()
    assert jttm.status(OUT)["state"] == "interrupted"
    shutil.rmtree(store.folder)
    report = jttm.run(file, OUT, progress=False)
    (store.runs("stage1")[0].location / "epoch-1.parquet").write(b"PAR1")
    repaired = jttm.run(file, OUT, progress=False)
    assert repaired["trials"] == report["trials"] and "epoch-1.parquet is cut off" in str(repaired["warnings"])
    for name in store.root.stamps():
        (store.root / name).fetch(machines.root / "copy" / name)
    assert_stores_agree(machines.root / "copy")
    say("the study on S3 resumed and was repaired, and its copy opens as a folder")


def s3_rewrites(machines):
    """Read a file while it is rewritten and removed, as happens to a lease, and interrupt a write."""
    machines.start_s3()
    file = Store(OUT).root / "changing.json"
    values = [[beat, "x" * 30 ** (beat % 3)] for beat in range(300)]

    def change():
        for value in values:
            file.write_json(value)
            if value[0] % 3 == 2:
                file.remove()

    seen = []
    with ThreadPoolExecutor() as pool:
        changing = pool.submit(change)
        while not changing.done():
            with suppress(FileNotFoundError):
                seen.append(file.read_json())
    changing.result()
    assert seen and all(value in values for value in seen)

    source = machines.root / "large"
    source.write_bytes(os.urandom(2**26))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in (0.002, 0.01, 0.03):  # an interrupt in mid-write
        file.write(b"old")
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            file.put(source)
        is_whole = file.read() in (b"old", source.read_bytes())
        assert is_whole


SCENARIOS = {
    "two-nodes": two_nodes,
    "three-nodes": three_nodes,
    "submitted-job": submitted_job,
    "autoscaler-1": lambda machines: autoscaler(machines, 1),
    "autoscaler-2": lambda machines: autoscaler(machines, 2),
    "s3-without-cluster": s3_without_cluster,
    "s3-rewrites": s3_rewrites,
}


def run_isolated(name):
    """Return the scenario's exit status."""
    return run_in_namespaces("tests.cluster.scenarios", [name], BERT_TINY)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        SCENARIOS[sys.argv[1]](Machines(Path(sys.argv[2])))
    elif sys.argv[1:] and sys.argv[1] in SCENARIOS:
        sys.exit(run_isolated(sys.argv[1]))
    else:
        sys.exit(f"Name one of: {', '.join(SCENARIOS)}")
