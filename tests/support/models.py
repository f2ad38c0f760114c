"""Tiny models with random weights. This module needs only the numerical core."""

import string

import torch

from jttm.trainables.config.study_config import ModelSpec
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.loading import load_classifier, load_tokenizer
from jttm.trainables.training.runtime import Runtime
from tests.support.data import WORDS, generated_rows

CPU = Runtime.choose("cpu", "fp32")
ROWS = generated_rows(12, seed=0)
COLUMNS = [[row["claim"] for row in ROWS], [row["evidence"] for row in ROWS]]


def load(name, head="stock", columns=COLUMNS):
    spec = ModelSpec(str(name), "", is_folder=True, max_length=14, head=head)
    tokenizer = load_tokenizer(spec)
    return load_classifier(spec, ["a", "b", "c"], seed=0).eval(), tokenizer, Tokens.from_texts(tokenizer, columns, 14)


def save_tiny_model(folder, family="bert", seed=0):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24}
    if family == "distilbert":
        sizes = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    if family == "roberta":  # bytes, of which Ġ is the space
        vocabulary = ["<pad>", "<unk>", "<s>", "</s>", "<mask>", "Ġ", *string.ascii_lowercase]
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(vocabulary), max_position_embeddings=64, pad_token_id=0, initializer_range=0.2, **sizes
    )
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    vocab = {word: index for index, word in enumerate(vocabulary)}
    if family == "roberta":
        transformers.RobertaTokenizer(vocab=vocab, merges=[]).save_pretrained(folder)
    else:
        tokenizer = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
        tokenizer(vocab=vocab).save_pretrained(folder)
    return folder
