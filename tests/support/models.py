"""Tiny models with random weights. This module needs only the numerical core."""

import string
from dataclasses import replace

import numpy as np
import torch

from jttm.study.config.defaults import DEFAULTS
from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.loading import load_classifier, load_tokenizer
from jttm.trainables.runtime import Runtime
from tests.support.data import WORDS, generated_rows

CPU = Runtime.choose("cpu", "fp32")
ROWS = generated_rows(12, seed=0)
COLUMNS = [[row["claim"] for row in ROWS], [row["evidence"] for row in ROWS]]


def load(name, head="stock", columns=COLUMNS):
    spec = replace(DEFAULTS.model, name=str(name), max_length=14, head=head)
    tokenizer = load_tokenizer(spec)
    return load_classifier(spec, ["a", "b", "c"], seed=0).eval(), tokenizer, Tokens.from_texts(tokenizer, columns, 14)


def outputs_and_gradients(model, tokens, runtime, is_tuned=False):
    model.zero_grad()
    with runtime.autocast():
        logits, embeddings = model(Batcher(tokens, runtime, is_tuned).batch(np.arange(len(tokens))))
    labels = torch.arange(len(tokens), device=runtime.device) % 3
    torch.nn.functional.cross_entropy(logits.float(), labels).backward()
    gradients = {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
    # Softmax ignores the key's bias, so the packed path leaves it out of the last layer.
    gradients = {name: grad for name, grad in gradients.items() if not name.endswith(("key.bias", "k_lin.bias"))}
    return logits.detach().float(), embeddings.detach().float(), gradients


def with_random_biases(model):
    """A new model's biases are 0, which hides mistakes."""
    for name, bias in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(bias, std=0.2)
    return model


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return model


def save_tiny_model(folder, family="bert", seed=0, **changes):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24}
    if family == "distilbert":
        sizes = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
    if family == "modernbert":
        special_ids = dict.fromkeys(["bos_token_id", "cls_token_id"], 2) | {"eos_token_id": 3, "sep_token_id": 3}
        sizes |= {"local_attention": 6, "global_attn_every_n_layers": 2, "classifier_pooling": "mean", **special_ids}
    if family.startswith("deberta"):
        sizes |= {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "pooler_hidden_size": 16}
    if family == "albert":
        sizes |= {"embedding_size": 8}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    if family == "roberta":  # bytes, of which Ġ is the space
        vocabulary = ["<pad>", "<unk>", "<s>", "</s>", "<mask>", "Ġ", *string.ascii_lowercase]
    common = {"vocab_size": len(vocabulary), "max_position_embeddings": 64, "pad_token_id": 0, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(family, **common | sizes | changes)
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    vocab = {word: index for index, word in enumerate(vocabulary)}
    if family == "roberta":
        transformers.RobertaTokenizer(vocab=vocab, merges=[]).save_pretrained(folder)
    else:
        tokenizer = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
        tokenizer(vocab=vocab).save_pretrained(folder)
    return folder
