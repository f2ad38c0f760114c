"""Compare jttm's predictions and training losses with plain transformers: `python -m benchmarks.gpu.parity FOLDER`.

The reference runs in fp32 on padded rows, without dropout. The exit status is 1 if a difference is too large.
"""

import argparse
import copy
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from benchmarks.data import read_rows
from benchmarks.gpu.model import MAX_LENGTH, model_spec
from benchmarks.measuring import best_runtime
from jttm.study.config import defaults
from jttm.trainables.data.split import Floats
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.loading import load_classifier, load_tokenizer
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.training.trainer import Trainer

ROWS = 32
STEPS = 8
TOLERANCES = {"fp32": 1e-3, "bf16": 5e-2, "fp16": 5e-2}


def reference(
    network: Any, inputs: Mapping[str, torch.Tensor], labels: torch.Tensor, settings: TrainingConfig
) -> tuple[Floats, list[float]]:
    """Return the class probabilities before training, and each step's loss in a textbook loop."""
    with torch.no_grad():
        probabilities = network(**inputs).logits.softmax(dim=1).cpu().numpy()
    optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=0)
    losses = []
    for _ in range(STEPS):
        loss = network(**inputs, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), settings.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return probabilities, losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    spec = model_spec(parser.parse_args().model)
    device = best_runtime().device
    texts, labels = read_rows("fever-small", "train")
    texts = [column[:ROWS] for column in texts]
    labels = labels[:ROWS]
    tokenizer = load_tokenizer(spec)
    tokens = Tokens.from_texts(tokenizer, texts, MAX_LENGTH)
    model = load_classifier(spec, ["0", "1", "2"], seed=0).to(device).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0

    # One batch holds every row, so each epoch is one step, and the order of the rows has no effect.
    rate = defaults.learning_rate(model.last_layer.in_features, is_frozen=False)
    settings = replace(defaults.TRAINING, epochs=STEPS, batch_size=ROWS, learning_rate=rate, schedule="constant")
    padded = tokenizer(*texts, truncation=True, max_length=MAX_LENGTH, padding="max_length", return_tensors="pt")
    targets = torch.from_numpy(labels).to(device)
    expected_probabilities, expected_losses = reference(
        copy.deepcopy(model.network), padded.to(device), targets, settings
    )
    print(f"In {STEPS} steps the reference's loss falls by {expected_losses[0] - expected_losses[-1]:.1e}.")

    failed = False
    for precision in TOLERANCES if device.type == "cuda" else ("fp32", "bf16"):
        runtime = Runtime(device, precision)
        trainer = Trainer(copy.deepcopy(model), tokens, labels, np.ones(ROWS), settings, 0, runtime)
        probabilities = trainer.predict(tokens).probabilities
        losses = list(trainer.epochs())
        probability_error = np.abs(probabilities - expected_probabilities).max()
        loss_error = np.abs(np.subtract(losses, expected_losses)).max()
        agrees = max(probability_error, loss_error) <= TOLERANCES[precision] and not trainer.warnings
        failed |= not agrees
        print(
            f"{precision}: largest difference {probability_error:.1e} in probability and {loss_error:.1e} in loss; "
            f"{'within' if agrees else 'ABOVE'} the tolerance of {TOLERANCES[precision]:g} ({trainer.path} path)",
            *trainer.warnings,
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
