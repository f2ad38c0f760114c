"""Classifiers that jttm did not train, and generated tables on which they have a known weakness."""

import json
import random

import numpy as np
import torch
from scipy.special import expit
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.support.data import WORDS
from tests.support.models import save_tiny_model


def texts_of(count, seed=0):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=generator.randint(4, 9))) for _ in range(count)]


def plain_logits(folder, *columns):
    """Return the logits of plain transformers."""
    batch = AutoTokenizer.from_pretrained(folder)(*columns, truncation=True, padding=True, return_tensors="pt")
    with torch.no_grad():
        return AutoModelForSequenceClassification.from_pretrained(folder)(**batch).logits.numpy()


def save_classifier(folder, family="bert", labels=("bad", "good"), balanced_on=()):
    """Save a tiny classifier whose last logit is 2 too low: on `texts_of`, its lead has mean -2 and deviation 2.

    Given the text columns `balanced_on`, it instead predicts the last class for half of those rows.
    """
    save_tiny_model(folder, family, num_hidden_layers=1, initializer_range=0.5)
    indices = {label: index for index, label in enumerate(labels)}
    model = AutoModelForSequenceClassification.from_pretrained(
        folder, id2label=dict(enumerate(labels)), label2id=indices
    )
    model.save_pretrained(folder)
    leads = lead(plain_logits(folder, *balanced_on or [texts_of(200)]))
    layer = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    with torch.no_grad():
        layer.bias[-1] -= float(np.median(leads) if balanced_on else leads.mean() + leads.std())
        layer.weight *= float(2 / leads.std())
        layer.bias *= float(2 / leads.std())
    model.save_pretrained(folder)
    return folder


def lead(logits):
    return logits[:, -1] - (logits[:, 0] if logits.shape[1] > 1 else 0)


def rows_for(folder, count, labels=("bad", "good"), seed=0):
    """Return rows whose labels follow the classifier's logits, but for its bias and some noise."""
    texts = texts_of(count, seed)
    is_last = lead(plain_logits(folder, texts)) + 2 + np.random.default_rng(seed).normal(size=count) > 0
    return [{"text": text, "label": labels[index]} for text, index in zip(texts, is_last.astype(int), strict=True)]


def probability_rows(count, seed=0, bias=0.0, site_bias=0.0):
    """Return rows with a model's probabilities. Each bias moves its logit for `spam`, the second by site."""
    generator = np.random.default_rng(seed)
    is_spam, is_north = generator.random((2, count)) < 0.5
    spam = expit(2 * (2 * is_spam - 1 + generator.normal(size=count)) + bias + site_bias * (2 * is_north - 1))
    return [
        {"label": "spam" if label else "ham", "site": "north" if north else "south", "p_ham": 1 - p, "p_spam": p}
        for label, north, p in zip(is_spam, is_north, spam.tolist(), strict=True)
    ]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
