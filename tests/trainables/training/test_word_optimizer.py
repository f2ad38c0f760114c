import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from jttm.study.config.defaults import TRAINING
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.training.trainer import Trainer
from jttm.trainables.training.word_optimizer import WordOptimizer
from tests.support.models import CPU, load, without_dropout

LABELS = np.arange(12) % 3


@pytest.mark.parametrize("weight_decay", [0, 0.3])
def test_words_move_as_under_dense_adamw(weight_decay):
    torch.manual_seed(0)
    dense = torch.nn.Embedding(200, 6, padding_idx=3)
    table = copy.deepcopy(dense)
    start = dense.weight.detach().clone()
    targets = torch.randn(200, 6)
    adamw = torch.optim.AdamW(dense.parameters(), weight_decay=weight_decay)
    ours = WordOptimizer(table, weight_decay)
    for step in range(300):
        ids = torch.multinomial(1 / torch.arange(1.0, 201), 8, replacement=True)  # a few common words, many rare ones
        rate = 0.01 * (1 - step / 400)
        adamw.param_groups[0]["lr"] = rate
        for vectors in (dense(ids), ours.look_up(ids)):
            (vectors - targets[ids]).square().sum().backward()
        adamw.step()
        adamw.zero_grad()
        ours.step(rate)
    ours.write_table()
    assert (dense.weight - start).abs().max() > 0.5
    torch.testing.assert_close(table.weight, dense.weight, atol=2e-5, rtol=0)
    torch.testing.assert_close(ours.dense_state(), adamw.state[dense.weight], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("first_is_packed", [True, False])
def test_a_run_resumes_across_dense_and_lazy_adamw(tiny_bert, first_is_packed):
    def create_trainer(is_packed):
        model, _, tokens = load(tiny_bert)
        without_dropout(model)
        settings = replace(TRAINING, epochs=2, batch_size=2, learning_rate=1e-3)
        return Trainer(model if is_packed else Classifier(model.network), tokens, LABELS, np.ones(12), settings, 0, CPU)

    first = create_trainer(first_is_packed)
    second = create_trainer(not first_is_packed)

    def copy_state_at_step_4():
        if first.step == 4:
            second.restore(*copy.deepcopy(first.state()))

    list(first.epochs(copy_state_at_step_4))
    assert second.step == 4
    list(second.epochs())
    tables = [trainer.model.network.bert.embeddings.word_embeddings.weight for trainer in (first, second)]
    torch.testing.assert_close(*tables, atol=1e-5, rtol=0)
