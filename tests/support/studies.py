"""Prepare a study folder and run its jobs in this process, without Ray."""

from jttm.analysis.report.summary import summarise
from jttm.analysis.selection import Selection
from jttm.study.config.draft import draft_study
from jttm.study.config.loading import read_study, table_spec
from jttm.study.prepare.folder import open_study
from jttm.study.scheduler.dispatcher import Dispatcher
from jttm.study.scheduler.planner import Planner
from jttm.study.scheduler.slots import Slots
from jttm.trainables.pipeline.job import do_job
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback


def prepare_folder(study, out, overrides=()):
    store = Store(out)
    with open_study(store, study, overrides) as manifest:
        return store, manifest


def spec_of(study, overrides=()):
    """The spec of these keys. No data is read, so nothing is guessed."""
    return table_spec(study, overrides)


def corpus_of(study, overrides=()):
    """The corpus of a study. Where it is silent: columns `text` and `label`, plain shares, and every row and group."""
    data = {"text": ["text"], "label": "label", "split": {"min_group_rows": 0}}
    data |= {"find_families": False, "keep_shared_rows": True}
    plain = {"data": data, "min_group_size": 1, "count_missing_groups": True}
    plain |= {"model": {"name": "unused"}, "search": {"trials": 1}}
    return draft_study(read_study(study, overrides).with_defaults(plain)).corpus


class _Unwanted(BaseException):
    pass


class _ToPlanner(Callback):
    def __init__(self, planner, job):
        self.manager, self.job = planner.manager, job

    def progress(self, fraction, seconds):
        self.manager.progressed(self.job.key, fraction, seconds)

    def evaluation(self, stage, evaluation):
        self.manager.evaluated(self.job.key, evaluation)

    def check(self, check):
        self.manager.checked(self.job.key, check)
        if not self.manager.is_wanted(self.job.key):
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
                planner.ended(job.key, work(store, job.spec, "cpu", _ToPlanner(planner, job)))
            except _Unwanted:
                planner.dropped(job.key)
    if stop_after is None:
        planner.require_result()
    return done


def dispatcher_for(store, nodes, is_cluster=False):
    planner = Planner(store, lambda *args: None)
    planner.resume()
    slots = Slots.of(planner.manifest.spec.resources, nodes, is_cluster)
    return planner, Dispatcher(planner, slots, lambda: nodes, list)


def summary(store):
    """The report's JSON, without the time that its page takes."""
    return summarise(store, Selection.read(store), store.activity())
