"""List and open the models that a study may use: the one that it names, or the candidates of `model.name: auto`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from jttm.study.config import defaults
from jttm.study.config.draft import Draft
from jttm.study.config.guess.machine import has_gpu, is_english
from jttm.study.config.loading import Written
from jttm.study.data.findings import require_known_script, sampled_texts
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError
from jttm.trainables.spec import ModelSpec

if TYPE_CHECKING:
    from jttm.study.config.encoder import Encoder

SHORTEST_LENGTH = 8
LONGEST_LENGTH = 1024


def study_models(draft: Draft, written: Written) -> list[ModelSpec]:
    """Return the named model, or the candidates from the quickest to the slowest."""
    spec = draft.spec
    if spec.model.name != defaults.AUTO_MODEL:
        return [spec.model]
    english = is_english(draft.corpus.splits["train"].rows)
    languages = [True, False] if english is None else [english]
    on_gpu = has_gpu(spec.resources)
    listed = [each for one in languages for each in defaults.candidates(on_gpu, one, len(spec.data.text) == 2)]
    if written.has("model.freeze"):
        fitting = [each for each in listed if each.freeze == spec.model.freeze]
        listed = fitting or [listed[0]._replace(freeze=spec.model.freeze)]
    elif on_gpu and not has_gpu(replace(spec.resources, gpus=None)):
        listed = listed[-1:]  # The GPUs are a cluster's, and a pilot here would take too long.
    return [replace(spec.model, name=each.name, freeze=each.freeze) for each in listed]


def open_encoders(
    draft: Draft, written: Written, models: list[ModelSpec], skipped: list[str], is_new: bool = True
) -> Iterator["Encoder"]:
    """Yield each model that can be opened, and name the others in `skipped`. Raise InputError if none can."""
    from jttm.study.config.encoder import open_encoder  # This takes seconds, so the data is checked first.

    spec = draft.spec
    fits_length = is_new and not written.has("model.max_length")
    texts = sampled_texts(draft.corpus.splits["train"].rows.texts, LONGEST_LENGTH)
    errors = []
    for model in models:
        try:
            model = replace(model, max_length=SHORTEST_LENGTH) if fits_length else model
            encoder = open_encoder(model, draft.corpus.labels, len(spec.data.text), spec.resources.gpus != 0)
            if is_new:
                tokens = Tokens.from_texts(encoder.tokenizer, texts, LONGEST_LENGTH)
                require_known_script(model.name, encoder.tokenizer, texts[0], tokens, "model.name")
        except InputError as error:
            errors.append(error)
            skipped.append(model.name)
            continue
        yield _with_fitting_length(encoder, draft, tokens) if fits_length else encoder
    if len(errors) == len(models):
        raise errors[0]


def _with_fitting_length(encoder: "Encoder", draft: Draft, tokens: Tokens) -> "Encoder":
    max_length = min(defaults.max_length(tokens.lengths, has_gpu(draft.spec.resources)), encoder.token_limit)
    return replace(encoder, spec=replace(encoder.spec, max_length=max_length))
