"""Generated tables with an attribute column, with real evidence, and from templates."""

import numpy as np

SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
LABELS = ("bad", "good")


def made_up_words(count, generator):
    return ["".join(parts) for parts in generator.choice(SYLLABLES, (count, 3))]


def sentences(labels, generator, strength=0.62):
    """Return ten made-up words for each row, which each point to its label with the chance `strength`."""
    words = np.array(made_up_words(80, generator)).reshape(2, 40)
    sides = np.where(generator.random((len(labels), 10)) < strength, labels[:, None], 1 - labels[:, None])
    return list(map(" ".join, words[sides, generator.integers(40, size=sides.shape)]))


def with_attribute(count, seed, aligned=0.9, has_trace=True):
    """The column `shop` goes with the label in a share `aligned` of the rows, and a word of the text tells it."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=count)
    shops = np.where(generator.random(count) < aligned, labels, 1 - labels)
    traces = [["harbour", "ferry", "gull", "pier"], ["meadow", "tractor", "barn", "hay"]]
    return [
        {
            "text": f"{text} {generator.choice(traces[shop if has_trace else 0])}",
            "shop": ("coast", "inland")[shop],
            "label": LABELS[label],
        }
        for text, shop, label in zip(sentences(labels, generator), shops, labels, strict=True)
    ]


def with_evidence(count, seed, wrong=0.1):
    """One of three words decides each row's label, and a share `wrong` of the labels is then flipped."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=count)
    cues = [["refund", "leaks", "tuesday"], ["lantern", "quick", "gravel"]]
    return [
        {"text": f"{text} {generator.choice(cues[label])}", "label": LABELS[label ^ (generator.random() < wrong)]}
        for text, label in zip(sentences(labels, generator, strength=0.5), labels, strict=True)
    ]


def templated(seed, templates=40, rows_each=15):
    """Each template has twelve words of a shared vocabulary, a slot, and a label that is drawn at random."""
    generator = np.random.default_rng(seed)
    words, fillers = made_up_words(100, generator), made_up_words(300, generator)
    rows = []
    for label in generator.permutation(templates) % 2:
        start, end = map(" ".join, generator.choice(words, (2, 6)))
        for filler in generator.choice(fillers, generator.integers(2, 2 * rows_each), replace=False):
            rows.append({"text": f"{start} {filler} {end}", "label": LABELS[label]})
    return rows
