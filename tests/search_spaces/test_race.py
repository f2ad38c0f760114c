"""The race's decisions, on generated scores whose true means are known."""

import numpy as np
import pytest
from optuna.distributions import FloatDistribution

from benchmarks.replay.strategies import complete_trial, run_race
from jttm.search_spaces.race import Race, round_sizes
from jttm.search_spaces.surrogate import fit_posterior
from jttm.trainables.metrics.limits import Limit

LINE = {"x": FloatDistribution(0, 1)}
SEEDS = [1, 2, 3]


def trial(number, x, score, seed=0, average=0.5):
    scores = {"worst_group": score, "average": average, "groups": {}}
    return complete_trial(number, {"x": float(x)}, seed, f"{x} {seed}", scores)


def truth(x, peak):
    return 0.4 - 0.5 * (x - peak) ** 2


def noisy_search(generator, noise):
    """Return a race between 12 random trials before its rounds, a function that trains, and the true best setting."""
    peak = generator.random()
    offsets = generator.normal(0, noise / 2, 4)

    def train(number, params, seed):
        score = truth(params["x"], peak) + offsets[seed] + generator.normal(0, noise)
        return trial(number, params["x"], score, seed)

    return Race(LINE, [train(n, {"x": x}, 0) for n, x in enumerate(generator.random(12))], [], SEEDS), train, peak


@pytest.mark.parametrize(("trials", "sizes"), [(3, []), (4, [2]), (12, [3]), (16, [4, 2]), (40, [10, 5, 2])])
def test_each_round_halves_the_leaders(trials, sizes):
    assert round_sizes(trials) == sizes


def test_the_winner_is_nearer_the_true_best_than_the_highest_score_and_its_chance_is_honest():
    generator = np.random.default_rng(0)
    race_losses, greedy_losses, chances, expected_losses = [], [], [], []
    for _ in range(60):
        race, train, peak = noisy_search(generator, noise=0.06)
        race = run_race(race, train)
        means = np.array([truth(entry["params"]["x"], peak) for entry in race.trials])
        contenders, shortfall = race.standings()
        greedy = np.argmax([entry["validation"]["worst_group"] for entry in race.trials])
        race_losses.append(means.max() - means[contenders[0]["trial"]])
        greedy_losses.append(means.max() - means[greedy])
        chances.append(contenders[0]["chance"])
        expected_losses.append(shortfall)
    assert np.mean(race_losses) < 0.7 * np.mean(greedy_losses)
    assert np.mean(chances) == pytest.approx(np.mean(np.array(race_losses) == 0), abs=0.15)
    assert np.mean(expected_losses) == pytest.approx(np.mean(race_losses), abs=0.005)


def test_a_race_fits_one_estimate_before_each_round_and_one_at_the_end(monkeypatch):
    fits = []
    monkeypatch.setattr("jttm.search_spaces.race.fit_posterior", lambda *given: fits.append(1) or fit_posterior(*given))
    generator = np.random.default_rng(0)

    def train(number, params, seed):
        return trial(number, params["x"], generator.normal(0.4, 0.15), seed)

    race = run_race(Race(LINE, [train(n, {"x": n / 39}, 0) for n in range(40)], [], SEEDS), train)
    race.standings()
    assert (len(race.rounds()), len(fits)) == (3, 4)


def test_a_clear_winner_needs_only_one_round():
    def train(number, params, seed):
        return trial(number, params["x"], 0.9 * params["x"] ** 4, seed)

    race = run_race(Race(LINE, [train(n, {"x": n / 15}, 0) for n in range(16)], [], SEEDS), train)
    assert [[entry["number"] for entry in entries] for entries in race.rounds()] == [[15, 14, 13, 12]]
    assert race.standings()[0][0]["chance"] > 0.95


def test_a_close_race_trains_the_better_half_on_another_seed():
    generator = np.random.default_rng(0)

    def train(number, params, seed):
        return trial(number, params["x"], generator.normal(0.4, 0.1), seed)

    race = run_race(Race(LINE, [train(n, {"x": n / 15}, 0) for n in range(16)], [], SEEDS), train)
    first, second = ({entry["number"] for entry in entries} for entries in race.rounds())
    assert [run["seeds"] for run in race.runs] == [[1]] * 4 + [[2]] * 2
    assert race.standings()[0][0]["trial"] in second < first


def test_a_leader_that_diverges_or_falls_below_the_floor_cannot_win():
    trials = [trial(n, n / 3, 0.1 * n) for n in range(4)]
    failed = trial(3, 1, 0, seed=1) | {"state": "failed", "validation": None, "failure": {"repeatable": True}}
    below = trial(2, 2 / 3, 0.9, seed=1, average=0.1)
    contenders, _ = Race(LINE, trials, [failed, below], SEEDS, [Limit("floor", "average", 0.45)]).standings()
    assert [contender["trial"] for contender in contenders] == [1]
    lost_worker = failed | {"failure": {"repeatable": False}}
    assert (
        Race(LINE, trials, [lost_worker, below], SEEDS, [Limit("floor", "average", 0.45)]).standings()[0][0]["trial"]
        == 3
    )
    assert Race(LINE, trials, [], SEEDS, [Limit("floor", "average", 0.6)]).standings() == ([], 0)


def test_trials_that_share_a_run_take_one_place():
    trials = [trial(0, 0.0, 0.1), trial(1, 0.9, 0.4), trial(2, 1.0, 0.5), trial(3, 1.0, 0.5)]
    assert [entry["number"] for entry, _ in Race(LINE, trials, [], SEEDS).next_runs()] == [2, 1]


def test_a_search_is_settled_often_without_noise_and_seldom_with_it_and_then_loses_little():
    losses = {0.01: [], 0.1: []}
    generator = np.random.default_rng(0)
    for noise, settled in losses.items():
        for _ in range(15):
            race, _, peak = noisy_search(generator, noise)
            if race.is_search_settled():
                settled.append(0.4 - truth(race.best_of(race.trials)["params"]["x"], peak))
    assert len(losses[0.01]) >= 8 and len(losses[0.1]) <= 3
    assert np.mean(losses[0.01]) < 0.01


def test_a_search_that_has_seen_only_a_slope_is_not_settled():
    assert not Race(LINE, [trial(n, n / 33, truth(n / 33, 0.9)) for n in range(12)]).is_search_settled()
