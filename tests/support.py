"""Small generated data, tiny models, and ways to run the product."""

import json
import os
import random
import string
import subprocess
import sys
import time
import uuid
from pathlib import Path

import optuna
import psutil
from mlflow import MlflowClient
from mlflow.entities import ViewType

import jttm
from jttm.analysis.report.summary import summarise
from jttm.analysis.selection import Selection
from jttm.study.driver.planner import Planner
from jttm.study.folder import opened
from jttm.study.mirrors.optuna_mirror import shared_study_name
from jttm.study.mirrors.sqlite import sqlite_url
from jttm.study.settings.loading import load_settings
from jttm.trainables.job import do_job
from jttm.trainables.listener import Listener
from jttm.trainables.store import Store

ROOT = Path(__file__).parent.parent
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
WORDS = ["not", "good", "bad", "the", "a", "film", "book", "was", "is", "very", "long", "old", "new", "plot"]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def generated_rows(count, seed, labels=("bad", "good"), noise=0.2):
    """One word tells the label, but for `noise`; a negation hints at it."""
    generator = random.Random(seed)
    rows = []
    for index in range(count):
        label = index % 2
        cue = ("bad", "good")[label if generator.random() >= noise else 1 - label]
        negation = ["not"] if generator.random() < (0.3 if label else 0.7) else []
        claim = generator.choices(WORDS[3:], k=generator.randint(1, 8)) + negation
        evidence = [cue, *generator.choices(WORDS[3:], k=generator.randint(0, 6))]
        rows.append({"claim": " ".join(claim), "evidence": " ".join(evidence), "label": labels[label]})
    return rows


def toy_study(folder, model, labels=("bad", "good"), noise=0.2, **sections):
    sizes = {"train": 160, "validation": 80, "test": 60}
    files = {
        split: str(write_jsonl(folder / f"{split}.jsonl", generated_rows(size, size, labels, noise)))
        for split, size in sizes.items()
    }
    return {
        "data": {**files, "text": ["claim", "evidence"]},
        "groups": {"negation": {"words": "negation", "in": "claim"}},
        "model": {"name": str(model), "max_length": 32},
        "training": {"batch_size": 16, "learning_rate": 3e-3},
        "confirm": {"seeds": 0},
        **sections,
    }


def write_study(path, study):
    path.write_text(json.dumps(study))  # JSON is YAML
    return path


def prepare_folder(study, out, overrides=()):
    store = Store(out)
    with opened(store, load_settings(study, overrides)):
        return store, store.recipe()


class _Unwanted(BaseException):
    pass


class _ToPlanner(Listener):
    def __init__(self, planner, job):
        self.ledger, self.job = planner.ledger, job

    def progress(self, fraction, seconds):
        self.job.fraction, self.job.seconds = fraction, seconds

    def evaluation(self, stage, evaluation):
        self.ledger.evaluated(self.job.key, evaluation)

    def check(self, check):
        self.ledger.checked(self.job.key, check)
        if not self.ledger.is_wanted(self.job.key):
            raise _Unwanted


def work_through(store, slots=2, stop_after=None, work=do_job, on_trial=lambda *news: None):
    """Do a study's jobs in this process, `slots` at a time, and return those done."""
    planner, running, done = Planner(store, on_trial), [], []
    planner.resume()
    while not planner.is_done() and len(done) != stop_after:
        while len(running) < slots and (job := planner.next_job(2 * slots - 1, slots)):
            running.append(job)
        if running:
            done.append(job := running.pop(0))
            try:
                planner.ended(job.key, work(store, job.order(), "cpu", _ToPlanner(planner, job)))
            except _Unwanted:
                planner.dropped(job.key)
    if stop_after is None:
        planner.require_result()
    return done


def summary(store):
    """The report's JSON, without the time that its page takes."""
    return summarise(store, Selection.read(store), store.activity())


def save_tiny_model(folder, family="bert", seed=0):
    import torch
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24}
    if family == "distilbert":
        sizes = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    if family == "roberta":  # bytes, of which Ġ is the space
        vocabulary = ["<pad>", "<unk>", "<s>", "</s>", "<mask>", "Ġ", *string.ascii_lowercase]
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(vocabulary), max_position_embeddings=64, pad_token_id=0, initializer_range=0.2, **sizes
    )
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    vocab = {word: index for index, word in enumerate(vocabulary)}
    if family == "roberta":
        transformers.RobertaTokenizer(vocab=vocab, merges=[]).save_pretrained(folder)
    else:
        tokenizer = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
        tokenizer(vocab=vocab).save_pretrained(folder)
    return folder


class Command:
    """`jttm` in a process of its own, marked so that whatever it starts can be found afterwards."""

    def __init__(self, *arguments, cwd=None, env=None, prefix=(), quiet=False):
        self.mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "jttm", *map(str, arguments)],
            cwd=cwd,
            env={**(env or os.environ), "JTTM_TEST_MARK": self.mark, "SPT_NOENV": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else subprocess.PIPE,  # a pipe that nobody reads fills up
            text=True,
        )

    def wait(self, timeout=600):
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=timeout)
        finally:
            self.process.kill()
        self.status = self.process.returncode
        return self

    def processes(self):
        everything = psutil.process_iter(["environ"])
        return [p for p in everything if (p.info["environ"] or {}).get("JTTM_TEST_MARK") == self.mark]


def stand_in_environment(seconds):
    """In which a study's trainings only sleep."""
    return {**os.environ, "PYTHONPATH": str(ROOT / "benchmarks" / "stand_in"), "STAND_IN_SECONDS": str(seconds)}


def run_jttm(*arguments, **options):
    return Command(*arguments, **options).wait()


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def mlflow_runs(folder, uri=None):
    """By name. No trial may have two, not even among the deleted ones of a server."""
    client = MlflowClient(uri or sqlite_url(folder / "mlflow.db"))
    experiment = client.get_experiment_by_name(jttm.status(folder)["name"]).experiment_id
    runs = client.search_runs(
        [experiment], max_results=50_000, run_view_type=ViewType.ALL if uri else ViewType.ACTIVE_ONLY
    )
    by_name = {run.info.run_name: run for run in runs}
    assert len(by_name) == len(runs)
    return by_name


MIRRORED_STATES = {"complete": ("COMPLETE", "FINISHED"), "pruned": ("PRUNED", "KILLED"), "failed": ("FAIL", "FAILED")}


def assert_stores_agree(folder, mlflow=None, optuna_storage=None):
    """Every trial is in the report, Optuna and MLflow once, with the same parameters, state and score."""
    store = Store(folder)
    report, runs = summary(store), mlflow_runs(folder, mlflow)
    parent = runs.pop(report["name"])
    assert parent.info.status == report["state"].upper()
    studies = {
        name: optuna.load_study(
            study_name=shared_study_name(store.manifest(), name) if optuna_storage else name,
            storage=optuna_storage or sqlite_url(folder / "optuna.db"),
        )
        for name in report["methods"]
    }
    held = {name: study.trials for name, study in studies.items()}
    assert sum(map(len, held.values())) == len(report["trials"])
    for trial in report["trials"]:
        mirrored = held[trial["method"]][trial["number"]]
        run = runs.pop(f"{trial['method']} trial {trial['number']}")
        score = trial["validation"] and trial["validation"]["worst_group"]
        checks = {round(100 * own["fraction"]): own["validation"]["worst_group"] for own in trial["checks"]}
        assert run.data.metrics.get("validation/worst_group") == score
        assert mirrored.value == (checks[max(checks)] if trial["state"] == "pruned" else score)
        assert mirrored.intermediate_values == checks
        assert run.data.metrics.get("check/worst_group") == (checks[max(checks)] if checks else None)
        assert (mirrored.state.name, run.info.status) == MIRRORED_STATES[trial["state"]]
        assert (mirrored.params, run.data.tags["state"]) == (trial["params"], trial["state"])
        assert all(run.data.params[name] == str(value) for name, value in trial["params"].items())
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
    for name, method in report["methods"].items():
        assert method["validation"] is None or studies[name].best_value == method["validation"]["worst_group"]
        for scores in method["test"]:
            run = runs.pop(f"{name} trial {method['trial']} confirm seed {scores['seed']}").data
            assert (run.tags["phase"], run.tags["method"], run.tags["winner"]) == ("confirm", name, "true")
            assert run.metrics["test/worst_group"] == scores["worst_group"]
    assert runs == {}
