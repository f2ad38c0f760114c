"""Time the pass over the rows beside transformers and ONNX Runtime: `python -m benchmarks.prediction [MODEL...]`.

Every side gets the same token ids, sorted by length, and returns probabilities and embeddings in float32. The other
two are timed with each of several batch sizes, and their best one is shown. A classifier reads its first token, and a
sentence encoder the mean of its tokens, as a frozen encoder does.
"""

import argparse
import copy
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.data import read_rows
from benchmarks.measuring import hardware, spread
from jttm.study.config.defaults import DEFAULTS
from jttm.trainables.data.sampling import sorted_batches
from jttm.trainables.data.split import Floats
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.families import find_family
from jttm.trainables.models.fine_tuned_head import is_classifier
from jttm.trainables.models.freezing import MEAN_WEIGHT, load_frozen
from jttm.trainables.models.loading import load_config, load_tokenizer
from jttm.trainables.runtime import Runtime
from jttm.trainables.training.prediction import predict

MODELS = ("cross-encoder/nli-MiniLM2-L6-H768", "sentence-transformers/all-MiniLM-L6-v2")
LABELS = ("contradiction", "entailment", "neutral")
MAX_LENGTH = 512
TOKENS_PER_BATCH = (256, 1024)

Outputs = tuple[Floats, Floats]  # probabilities and embeddings
Inputs = dict[str, np.ndarray]


class WithEmbeddings(torch.nn.Module):
    """transformers' own forward pass, which also returns the input of the last layer.

    jttm pools a sentence encoder's tokens in an extra layer. Here that layer is replaced by the few sums that it
    amounts to, so that the other sides do not pay for it.
    """

    def __init__(self, model: Classifier, is_pooled: bool) -> None:
        super().__init__()
        self.network = copy.deepcopy(model.network)
        self.last_layer_name = model.last_layer_name
        self.is_pooled = is_pooled
        if is_pooled:
            del self.network.base_model.encoder.layer[-1]
            self.network.config.num_hidden_layers -= 1

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> tuple[Any, Any]:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask, "token_type_ids": token_type_ids}
        config = self.network.config
        seen = []
        last_layer = self.network.get_submodule(self.last_layer_name)
        with last_layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            hidden = self.network.base_model(**inputs).last_hidden_state
            pooled = hidden[:, 0]
            if self.is_pooled:
                mask = attention_mask[:, None].float()
                pooled = pooled + MEAN_WEIGHT * (mask @ hidden)[:, 0] / mask.sum(2)
                pooled = torch.nn.functional.layer_norm(pooled, [config.hidden_size], eps=config.layer_norm_eps)
            logits = find_family(config).head(self.network, pooled)
        return logits.softmax(-1), seen[0]


def padded(tokens: Tokens, rows: np.ndarray, padding_id: int) -> Inputs:
    positions = np.arange(tokens.lengths[rows].max())
    mask = positions < tokens.lengths[rows, None]
    index = np.where(mask, tokens.offsets[rows, None] + positions, 0)
    segments = tokens.segments[index] * mask if len(tokens.segments) else np.zeros_like(index)
    inputs = {"input_ids": np.where(mask, tokens.ids[index], padding_id), "attention_mask": mask}
    return {name: values.astype(np.int64) for name, values in (inputs | {"token_type_ids": segments}).items()}


def in_sorted_batches(run: Callable[[Inputs], Any], padding_id: int, max_tokens: int, tokens: Tokens) -> Outputs:
    batches = sorted_batches(tokens.lengths, max_tokens)
    probabilities, embeddings = zip(*(run(padded(tokens, rows, padding_id)) for rows in batches), strict=True)
    order = np.argsort(np.concatenate(batches))
    return np.concatenate(probabilities)[order], np.concatenate(embeddings)[order]


@torch.inference_mode()
def run_transformers(network: WithEmbeddings, inputs: Inputs) -> list[Floats]:
    return [each.numpy() for each in network(**{name: torch.from_numpy(values) for name, values in inputs.items()})]


def run_jttm(model: Classifier, tokens: Tokens) -> Outputs:
    outputs = predict(model, tokens, Runtime.choose("cpu", "fp32"), embeddings=True)
    return outputs.probabilities, outputs.embeddings


def onnx_session(network: WithEmbeddings, example: Inputs, threads: int) -> Any:
    """Export the network, apply ONNX Runtime's optimisations for transformers, and print what they fused."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # This must come before the import.
    import onnxruntime
    from onnxruntime.transformers.optimizer import optimize_model

    network = copy.deepcopy(network)
    network.network.set_attn_implementation("eager")  # The optimiser recognises only this form of attention.
    config = network.network.config
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = str(Path(folder, "model.onnx"))
        torch.onnx.export(
            network,
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            output_names=["probabilities", "embeddings"],
            dynamic_axes={name: {0: "rows", 1: "length"} for name in example},
            opset_version=17,
            dynamo=False,
        )
        optimised = optimize_model(path, "bert", config.num_attention_heads, config.hidden_size, opt_level=0)
        fused = {name: count for name, count in optimised.get_fused_operator_statistics().items() if count}
        print(f"ONNX Runtime {onnxruntime.__version__} fused {fused}\n")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle threads would slow the next side.
        return onnxruntime.InferenceSession(optimised.model.SerializeToString(), options, ["CPUExecutionProvider"])


def compare(name: str, texts: list[list[str]], threads: int, repeats: int) -> None:
    spec = replace(DEFAULTS.model, name=name)
    model = load_frozen(spec, LABELS)
    tokens = Tokens.from_texts(load_tokenizer(spec), texts, MAX_LENGTH)
    print(f"\n{name}: {len(tokens)} rows of {tokens.lengths.mean():.0f} tokens on average")
    network = WithEmbeddings(model, is_pooled=not is_classifier(load_config(spec))).eval()
    padding_id = model.network.config.pad_token_id
    session = onnx_session(network, padded(tokens, np.arange(4), padding_id), threads)
    peers = {"transformers": partial(run_transformers, network), "ONNX Runtime": partial(session.run, None)}

    # With one thread, CPU time leaves out the time that other programs take.
    clock = time.process_time if threads == 1 else time.perf_counter

    def timed(side: Callable[[Tokens], Outputs], rows: Tokens) -> tuple[float, Outputs]:
        started = clock()
        outputs = side(rows)
        return clock() - started, outputs

    sides: dict[str, Callable[[Tokens], Outputs]] = {"jttm": partial(run_jttm, model)}
    sides["jttm"](tokens.take(np.arange(len(tokens)) < 8))
    for peer, run in peers.items():
        run(padded(tokens, np.arange(8), padding_id))
        by_size = {size: partial(in_sorted_batches, run, padding_id, size) for size in TOKENS_PER_BATCH}
        best = min(by_size, key=lambda size: timed(by_size[size], tokens)[0])
        sides[f"{peer}, {best:,} tokens a batch"] = by_size[best]

    seconds: dict[str, list[float]] = {side: [] for side in sides}
    outputs = {}
    for _ in range(repeats):
        for side, run_side in sides.items():
            taken, outputs[side] = timed(run_side, tokens)
            seconds[side].append(taken)
    print("| side | rows a second | jttm is faster by | largest difference from jttm |\n|---|---|---|---|")
    for side, times in seconds.items():
        error = max(np.abs(theirs - ours).max() for theirs, ours in zip(outputs[side], outputs["jttm"], strict=True))
        against = " | " if side == "jttm" else f"{spread(np.divide(times, seconds['jttm']), 2)} | {error:.0e}"
        print(f"| {side} | {len(tokens) / np.median(times):.1f} | {against} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--data", default="multinli")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    columns, labels = read_rows(arguments.data, "validation")
    chosen = np.random.default_rng(0).choice(len(labels), arguments.rows, replace=False)
    print(f"{hardware()}, threads: {arguments.threads}")
    for name in arguments.models:
        compare(name, [[column[row] for row in chosen] for column in columns], arguments.threads, arguments.repeats)


if __name__ == "__main__":
    main()
