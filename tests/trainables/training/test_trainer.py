import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import get_linear_schedule_with_warmup

from jttm.study.config.defaults import TRAINING
from jttm.trainables.training.trainer import Trainer
from tests.support.models import COLUMNS, CPU, load, without_dropout

LABELS = np.arange(12) % 3


@pytest.mark.parametrize(
    "settings",
    [
        replace(TRAINING, epochs=6, batch_size=12, learning_rate=1e-3, weight_decay=0.5, warmup=0.3, max_grad_norm=0.5),
        replace(TRAINING, epochs=6, batch_size=12, learning_rate=1e-2, optimizer="sgd", max_grad_norm=0),
    ],
)
def test_the_loop_equals_a_textbook_loop_on_padded_text(tiny_bert, settings):
    model, tokenizer, tokens = load(tiny_bert)
    network = copy.deepcopy(without_dropout(model).network)
    ours = list(Trainer(model, tokens, LABELS, np.ones(12), settings, 0, CPU).epochs())

    named = dict(network.named_parameters())
    exempt = {name for name in named if "bias" in name or "LayerNorm" in name}
    groups = [
        {"params": [named[name]], "weight_decay": 0 if name in exempt else settings.weight_decay} for name in named
    ]
    if settings.optimizer == "adamw":
        optimizer = torch.optim.AdamW(groups, lr=settings.learning_rate)
    else:
        optimizer = torch.optim.SGD(groups, lr=settings.learning_rate, momentum=0.9)
    schedule = get_linear_schedule_with_warmup(optimizer, 2 if settings.warmup else 0, 6)
    inputs = tokenizer(*COLUMNS, truncation=True, max_length=14, padding="max_length", return_tensors="pt")
    textbook = []
    for _ in range(6):
        loss = network(**inputs, labels=torch.from_numpy(LABELS)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), settings.max_grad_norm or float("inf"))
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        textbook.append(loss.item())

    np.testing.assert_allclose(ours, textbook, rtol=1e-4)
    torch.testing.assert_close(model.network.classifier.weight, network.classifier.weight, atol=1e-5, rtol=0)
    assert ours[-1] < ours[0]
