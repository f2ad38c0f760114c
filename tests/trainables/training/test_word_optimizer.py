import copy

import numpy as np
import pytest
import torch

from jttm.trainables.config.study_config import TrainingConfig
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.training.trainer import Trainer
from jttm.trainables.training.word_optimizer import WordOptimizer
from tests.support.models import CPU, load

LABELS = np.arange(12) % 3


@pytest.mark.parametrize("weight_decay", [0, 0.3])
def test_words_move_as_under_dense_adamw(weight_decay):
    torch.manual_seed(0)
    dense = torch.nn.Embedding(200, 6, padding_idx=3)
    table, start, targets = copy.deepcopy(dense), dense.weight.detach().clone(), torch.randn(200, 6)
    adamw, ours = torch.optim.AdamW(dense.parameters(), weight_decay=weight_decay), WordOptimizer(table, weight_decay)
    for step in range(300):
        ids = torch.multinomial(1 / torch.arange(1.0, 201), 8, replacement=True)  # a few common words, many rare ones
        rate = adamw.param_groups[0]["lr"] = 0.01 * (1 - step / 400)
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
def test_a_training_goes_on_where_words_are_updated_the_other_way(tiny_bert, first_is_packed):
    def trainer(is_packed):
        model, _, tokens = load(tiny_bert)
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0
        settings = TrainingConfig(epochs=2, batch_size=2, learning_rate=1e-3)
        return Trainer(model if is_packed else Classifier(model.network), tokens, LABELS, np.ones(12), settings, 0, CPU)

    first, second = trainer(first_is_packed), trainer(not first_is_packed)
    list(first.epochs(lambda: second.restore(*copy.deepcopy(first.state())) if first.step == 4 else None))
    assert second.step == 4
    list(second.epochs())
    tables = [own.model.network.bert.embeddings.word_embeddings.weight for own in (first, second)]
    torch.testing.assert_close(*tables, atol=1e-5, rtol=0)
