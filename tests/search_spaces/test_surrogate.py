import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from jttm.search_spaces.surrogate import Observation, Prior, coordinates, fit_posterior

LINE = {"x": FloatDistribution(0, 1)}


def at(values):
    return [{"x": float(value)} for value in values]


def test_without_seed_effects_it_is_scikit_learns_gaussian_process():
    generator = np.random.default_rng(0)
    x, wanted, scores = generator.random(9), generator.random(4), generator.random(9)
    prior = Prior(setting=0.7, seed_by_setting=0, noise=0.3, length=0.4, seed=0, overall=2)
    observations = [Observation(params, 0, score) for params, score in zip(at(x), scores, strict=True)]
    posterior = fit_posterior(LINE, observations, at(wanted), [prior])
    kernel = ConstantKernel(4) + ConstantKernel(0.49) * RBF(0.4)
    model = GaussianProcessRegressor(kernel, alpha=0.09, optimizer=None, normalize_y=True).fit(x[:, None], scores)
    mean, covariance = model.predict(wanted[:, None], return_cov=True)
    assert posterior.mean == pytest.approx(mean) and posterior.covariance == pytest.approx(covariance)


def test_priors_are_mixed_by_their_likelihood():
    """With one setting on separate seeds, each prior is a normal mean with a known variance."""
    scores = np.array([0.2, 0.5, 0.3, 0.45])
    priors = [Prior(0.5, 0.2, 0.3, 1.0), Prior(1.0, 0.6, 0.9, 1.0)]
    observations = [Observation({"x": 0.5}, seed, score) for seed, score in enumerate(scores)]
    posterior = fit_posterior(LINE, observations, at([0.5]), priors)
    z = (scores - scores.mean()) / scores.std()
    shared = np.array([prior.overall**2 + prior.setting**2 for prior in priors])
    noise = np.array([prior.seed**2 + prior.seed_by_setting**2 + prior.noise**2 for prior in priors])
    likelihoods = [multivariate_normal(cov=a + b * np.eye(4)).pdf(z) for a, b in zip(shared, noise, strict=True)]
    variance = np.average(1 / (1 / shared + 4 / noise), weights=likelihoods)
    assert posterior.mean == pytest.approx([scores.mean()])
    assert posterior.deviation == pytest.approx([scores.std() * variance**0.5])


def test_a_seed_that_is_good_for_every_setting_favours_none():
    first = [Observation({"x": x}, 0, 0.3 + 0.1 * x) for x in np.linspace(0, 1, 6)]
    lucky = [Observation({"x": x}, 1, 0.6 + 0.1 * x) for x in (0.0, 0.2)]
    low, high = fit_posterior(LINE, first + lucky, at([0, 1])).mean
    assert high > low


def test_coordinates_follow_each_kind_of_dimension():
    space = {
        "rate": IntDistribution(1, 100, log=True),
        "size": CategoricalDistribution([64, 8, 16]),
        "kind": CategoricalDistribution(["a", "b"]),
    }
    first, second = coordinates(space, [{"rate": 10, "size": 16, "kind": kind} for kind in "ab"])
    assert first[:2] == pytest.approx([0.5, 0.5]) and np.linalg.norm(first - second) == pytest.approx(1)
