"""The benchmarks' baseline: transformers' Trainer, with the same settings as jttm."""

import logging
import tempfile
from typing import Any

import accelerate  # noqa: F401 (fail now if it is missing, not in the middle of a long benchmark)
import numpy as np
import torch
import transformers
from transformers import Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from benchmarks.measuring import best_runtime
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.spec import TrainingConfig

AUTHORS_LENGTH = 128

Example = dict[str, torch.Tensor]


def examples(tokens: Tokens, labels: Ints, length: int | None) -> list[Example]:
    """Convert the rows for Trainer, padded to `length`. With None, each batch is padded to its longest row."""
    rows = []
    for start, end, label in zip(tokens.offsets[:-1], tokens.offsets[1:], labels, strict=True):
        columns = {
            "input_ids": tokens.ids[start:end],
            "token_type_ids": tokens.segments[start:end],
            "attention_mask": np.ones(end - start),
        }
        padding = 0 if length is None else length - (end - start)
        row = {name: torch.tensor(np.pad(values, (0, padding)), dtype=torch.int64) for name, values in columns.items()}
        rows.append(row | {"labels": torch.tensor(label)})
    return rows


def stock_trainer(
    network: Any,
    settings: TrainingConfig,
    rows: list[Example] | None = None,
    seed: int = 0,
    order: str = "random",
    compiler: str | None = None,
) -> Trainer:
    logging.getLogger("accelerate").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    runtime = best_runtime()
    arguments = TrainingArguments(
        tempfile.gettempdir(),  # nothing is saved
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        num_train_epochs=settings.epochs,
        per_device_train_batch_size=settings.batch_size,
        per_device_eval_batch_size=settings.batch_size * (4 if runtime.device.type == "cuda" else 1),
        learning_rate=settings.learning_rate,
        lr_scheduler_type=settings.schedule,
        max_grad_norm=settings.max_grad_norm,
        optim="adamw_torch_fused",
        bf16=runtime.precision == "bf16",
        fp16=runtime.precision == "fp16",
        dataloader_pin_memory=runtime.device.type == "cuda",
        train_sampling_strategy=order,
        torch_compile_backend=compiler,
        seed=seed,
    )
    arguments._n_gpu = min(1, arguments.n_gpu)  # a jttm trial uses one GPU
    trainer = Trainer(network, arguments, _padded_to_longest, rows)
    trainer.remove_callback(PrinterCallback)
    return trainer


def logits_and_embeddings(trainer: Trainer, rows: list[Example]) -> tuple[Floats, Floats]:
    embeddings: list[torch.Tensor] = []
    with trainer.model.classifier.register_forward_pre_hook(lambda layer, inputs: embeddings.append(inputs[0])):
        logits = trainer.predict(rows).predictions
    return logits, torch.cat(embeddings).float().cpu().numpy()


def _padded_to_longest(rows: list[Example]) -> Example:
    """Collate a batch. This is faster than the tokenizer's collator."""
    pad = torch.nn.utils.rnn.pad_sequence
    inputs = {name: pad([row[name] for row in rows], batch_first=True) for name in rows[0] if name != "labels"}
    return inputs | {"labels": torch.stack([row["labels"] for row in rows])}
