"""Estimate each setting's mean score over all seeds from noisy runs, with a Gaussian process.

The model is:  score = overall mean + f(setting) + offset(seed) + g_seed(setting) + noise.

f is smooth, so neighbouring trials inform each other. g is smooth too, but differs between seeds: all runs of a seed
share its stage 1 and its initial weights, so luck extends over a region. A dozen runs cannot tell how large each part
is, so the estimates are averaged over a grid of sizes, each weighted by its likelihood.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy
from optuna.distributions import CategoricalDistribution

from jttm.search_spaces.dimensions import Dimension, Space
from jttm.trainables.data.split import Floats
from jttm.trainables.parameters import Params

MIN_SCALE = 0.01  # Equal scores are not certain ones.
DRAWS = 4000
MIN_WEIGHT = 1e-12


class Observation(NamedTuple):
    """The score of one run."""

    params: Params
    seed: int
    score: float


class Prior(NamedTuple):
    """The standard deviation of each part of the model, in units of that of the scores."""

    setting: float
    seed_by_setting: float
    noise: float
    length: float  # f and g change over this distance, where each parameter's range has length 1.
    seed: float = 0.5
    overall: float = 3.0


PRIORS = [Prior(*sizes) for sizes in itertools.product((0.3, 0.6, 1.2), (0.2, 0.6), (0.15, 0.4, 0.8), (0.4, 1.0))]


@dataclass(frozen=True)
class Posterior:
    """The mean scores of some settings, as a multivariate normal distribution."""

    mean: Floats
    covariance: Floats

    @property
    def deviation(self) -> Floats:
        deviation: Floats = np.sqrt(self.covariance.diagonal().clip(0))
        return deviation

    def draws(self) -> Floats:
        """Return seeded samples, as [DRAWS, settings]."""
        generator = np.random.default_rng(0)
        return generator.multivariate_normal(self.mean, self.covariance, DRAWS, check_valid="ignore", method="eigh")


def fit_posterior(
    space: Space, observations: Sequence[Observation], settings: Sequence[Params], priors: Sequence[Prior] = PRIORS
) -> Posterior:
    """Return the posterior of the mean scores of `settings`."""
    observed = coordinates(space, [observation.params for observation in observations])
    wanted = coordinates(space, settings)
    seeds = np.array([observation.seed for observation in observations])
    scores = np.array([observation.score for observation in observations])
    scale = max(float(scores.std()), MIN_SCALE)
    standardised = (scores - scores.mean()) / scale
    same_seed = seeds[:, None] == seeds

    similarity = {length: _similarity(observed, observed, length) for length in {prior.length for prior in priors}}

    def factor_of(prior: Prior) -> tuple[Floats, bool]:
        covariance = (prior.setting**2 + same_seed * prior.seed_by_setting**2) * similarity[prior.length]
        covariance += prior.overall**2 + same_seed * prior.seed**2
        covariance[np.diag_indices(len(scores))] += prior.noise**2
        factor: tuple[Floats, bool] = scipy.linalg.cho_factor(covariance)
        return factor

    log_likelihoods = [
        -standardised @ scipy.linalg.cho_solve(factor, standardised) / 2 - np.log(factor[0].diagonal()).sum()
        for factor in map(factor_of, priors)
    ]
    # A prior's posterior costs ten times as much as its likelihood, and many runs leave only a few priors any weight.
    weights = scipy.special.softmax(log_likelihoods)
    has_weight = weights > MIN_WEIGHT
    weights = weights[has_weight]
    means = []
    covariances = []
    for prior in itertools.compress(priors, has_weight):
        factor = factor_of(prior)
        cross = prior.overall**2 + prior.setting**2 * _similarity(wanted, observed, prior.length)
        among_wanted = prior.overall**2 + prior.setting**2 * _similarity(wanted, wanted, prior.length)
        means.append(cross @ scipy.linalg.cho_solve(factor, standardised))
        covariances.append(among_wanted - cross @ scipy.linalg.cho_solve(factor, cross.T))

    mean = weights @ np.array(means)
    between_priors = np.array(means) - mean
    mixed = np.tensordot(weights, covariances, axes=1) + (weights * between_priors.T) @ between_priors
    return Posterior(scores.mean() + scale * mean, scale**2 * mixed)


def coordinates(space: Space, settings: Sequence[Params]) -> Floats:
    """Return the settings as points [settings, axes], with each parameter's range scaled to 0 to 1."""
    return np.array(
        [[axis for name, dimension in space.items() for axis in _axes(dimension, params[name])] for params in settings]
    )


def _axes(dimension: Dimension, value: Any) -> list[float]:
    if not isinstance(dimension, CategoricalDistribution):
        transform = math.log if dimension.log else float
        low = transform(dimension.low)
        return [(transform(value) - low) / (transform(dimension.high) - low)]
    choices: Any = dimension.choices
    if all(isinstance(choice, int | float) for choice in choices):
        return [sorted(choices).index(value) / max(1, len(choices) - 1)]
    return [(value == choice) / math.sqrt(2) for choice in choices]  # Any two choices are 1 apart.


def _similarity(first: Floats, second: Floats, length: float) -> Floats:
    """The squared-exponential kernel."""
    similarity: Floats = np.exp(-scipy.spatial.distance.cdist(first, second, "sqeuclidean") / (2 * length**2))
    return similarity
