"""The pool of local workers, under a simulated Tune loop. tests/end_to_end has it under the real one."""

import random

import pytest

from jttm.study.driver.pool import Decision, WorkerPool

WHOLE, HALF = {"CPU": 1, "GPU": 1}, {"CPU": 1, "GPU": 0.5}
READY, ENDED, PROGRESS = (("ready", None, 0, 0), ("ended", None, 0, 0), ("progress", None, 0, 0))


class Phases:
    """A dispatcher whose phases each wait for the one before. A job that crashes is given out again."""

    def __init__(self, phases, slots):
        self.phases, self.slots = [list(phase) for phase in phases], slots
        self.open, self.crashes = {}, 0

    def next_config(self, attempt):
        if self.phases and not self.phases[0] and not self.open:
            self.phases.pop(0)
        if not self.phases or not self.phases[0] or len(self.open) == self.slots:
            return None
        self.open[attempt] = self.phases[0].pop()
        return {"run": attempt, "resources": self.open[attempt]}

    def on_report(self, attempt, kind, *rest):
        assert attempt in self.open
        if kind == "ended":
            self.open[attempt] = None
        return kind != "ended"

    def release(self, attempt, cause):
        if request := self.open.pop(attempt):
            self.crashes += 1
            self.phases[0].append(request)


def simulate(dispatcher, gpus, seed, crash_rate=0.0):
    """Run all jobs in a random order of events, and return how many workers were started and jobs finished."""
    generator = random.Random(seed)
    pool = WorkerPool(WHOLE, needs_transformers=False)
    pool.size = gpus
    pending, running, waiting, freed = {}, {}, {}, []
    started = finished = 0

    def stop(trial):
        freed.append(waiting.pop(trial))
        pool.release(trial, "it ended without a result")

    for turn in range(2000):
        if turn == seed % 5:
            pool.dispatcher = dispatcher
        for call in range(100):
            if not (config := pool.next_config(trial := f"{turn}-{call}", stop)):
                break
            if "run" in config:
                assert freed[-1] == config["resources"], "a job takes over the worker that was just freed"
                running[trial] = config
            else:
                pending[trial] = config
            freed.clear()
        if not dispatcher.phases:
            return started, finished
        for trial, config in list(pending.items()):
            held = [*waiting.values(), *(each["resources"] for each in [*running.values(), config])]
            if sum(request["GPU"] for request in held) <= gpus:
                running[trial] = pending.pop(trial)
                started += 1
        if not running:
            continue
        trial = generator.choice(list(running))
        config = running[trial]
        event = generator.choice([PROGRESS, ENDED]) if "run" in config else READY
        if generator.random() < crash_rate:
            del running[trial]
            pool.release(trial, "killed")
        elif pool.on_report(trial, event) is Decision.WAIT:
            waiting[trial] = running.pop(trial)["resources"]
            finished += event is ENDED
    pytest.fail("the pool is stuck")


@pytest.mark.parametrize("seed", range(10))
def test_no_worker_is_started_twice_when_a_phase_leaves_slots_idle(seed):
    phases = [[WHOLE] * jobs for jobs in (1, 9, 1, 4, 2, 8)]
    assert simulate(Phases(phases, slots=4), gpus=4, seed=seed) == (4, 25)


def test_every_job_ends_through_crashes_and_changing_shares_of_a_gpu():
    for seed in range(200):
        generator = random.Random(seed)
        phases = [generator.choices([WHOLE, HALF], k=generator.randint(1, 6)) for _ in range(3)]
        gpus = generator.randint(1, 3)
        _, finished = simulate(Phases(phases, slots=2 * gpus), gpus, seed, crash_rate=0.1)
        assert finished == sum(map(len, phases))


def test_a_worker_that_cannot_start_counts_against_a_job_so_that_the_study_ends():
    pool = WorkerPool(WHOLE, needs_transformers=False)
    assert "run" not in pool.next_config("early", pytest.fail)
    pool.release("early", "no torch")
    assert pool.next_config("again", pytest.fail) is None and not pool.is_starting()
    pool.dispatcher = Phases([[WHOLE]], slots=1)
    assert "run" not in pool.next_config("for the job", pytest.fail)
    pool.release("for the job", "no torch")
    assert pool.dispatcher.crashes == 1
