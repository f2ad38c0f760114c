"""The solvers that fit all folds together, against SciPy and scikit-learn on one fold at a time."""

import numpy as np
import pytest

from benchmarks.refit import PARAMS, generate_rows
from jttm.trainables.methods import dfr, l1_regression
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.distances import mahalanobis
from jttm.trainables.methods.hooks import refit_on_parts
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from tests.support.refit_baseline import DFRBaseline, GroupRefitBaseline

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def fit(method, rows, parts, device, classes=5, **params):
    zeros = LastLayer.zeros(classes, rows.embeddings.shape[1])
    return refit_on_parts(method, PARAMS | params, rows, parts, zeros, np.random.default_rng(0), device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("group-refit", {"refit_penalty": 0.01}),
        ("group-refit", {"refit_penalty": 0.5}),
        ("dfr", {"dfr_c": 0.1}),
        ("dfr", {}),
    ],
)
def test_each_folds_layer_is_that_of_the_plain_solver(monkeypatch, device, name, params):
    monkeypatch.setattr(dfr, "SUBSAMPLES", 4)
    monkeypatch.setattr(l1_regression, "MAX_LOGITS_AT_ONCE", 6000)
    rows = generate_rows(900, 24, 5)
    rows.embeddings[:, 0] = 3.0
    rows.embeddings[::2, 1] *= 9  # the parts differ in this feature's scale
    rows.group_mask[:30] = False
    rows.group_mask[30:90, 0] = True
    parts = [np.arange(900) % 2 == 1, np.arange(900) < 700, ~rows.group_mask[:, 3]]
    plain = DFRBaseline() if name == "dfr" else GroupRefitBaseline()
    layers = fit(METHODS[name], rows, parts, device, **params)
    for layer, expected, part in zip(layers, fit(plain, rows, parts, "cpu", **params), parts, strict=True):
        ours, wanted = (each.logits(rows.embeddings[part]) for each in (layer, expected))
        assert np.linalg.norm(ours - wanted) < 0.04 * np.linalg.norm(wanted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["group-refit", "dfr"])
def test_a_layer_never_predicts_a_class_that_its_rows_lack_and_ignores_other_rows_labels(device, name):
    rows = generate_rows(300, 400, 5)  # more features than rows
    part = (rows.labels != 2) & (np.arange(300) < 200)
    [layer] = fit(METHODS[name], rows, [part], device)
    assert set(layer.logits(rows.embeddings[part]).argmax(axis=1)) == {0, 1, 3, 4}
    relabelled = Embedded(rows.embeddings, np.where(part, rows.labels, 0), rows.group_mask)
    np.testing.assert_allclose(fit(METHODS[name], relabelled, [part], device)[0].weight, layer.weight, atol=1e-4)

    [layer] = fit(METHODS[name], rows, [rows.labels == 1], device)
    assert set(layer.logits(rows.embeddings).argmax(axis=1)) == {1}


@pytest.mark.gpu
def test_distances_on_a_gpu_equal_those_on_a_cpu():
    rows = generate_rows(20_000, 32, 2)
    embeddings = rows.embeddings.astype(np.float32)
    np.testing.assert_allclose(mahalanobis(embeddings, rows.labels, "cuda"), mahalanobis(embeddings, rows.labels))
