"""Small generated data sets and study files."""

import json
import random

BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
WORDS = ["not", "good", "bad", "the", "a", "film", "book", "was", "is", "very", "long", "old", "new", "plot"]
# Pages, spreadsheets and LaTeX would run these. MLflow refuses the very characters in which they differ.
ODD_LABELS = ("=1+1 <script>50%_&", "=1+1 <script>50&_%")
# With so few words, rows are alike by chance.
EVERY_ROW = {"find_families": False, "keep_shared_rows": True}


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def generated_rows(count, seed, labels=("bad", "good"), noise=0.2):
    """One word tells the label, but for `noise`; a negation hints at it."""
    generator = random.Random(seed)
    rows = []
    for index in range(count):
        label = index % 2
        cue = ("bad", "good")[label if generator.random() >= noise else 1 - label]
        negation = ["not"] if generator.random() < (0.3 if label else 0.7) else []
        claim = generator.choices(WORDS[3:], k=generator.randint(1, 8)) + negation
        evidence = [cue, *generator.choices(WORDS[3:], k=generator.randint(0, 6))]
        rows.append({"claim": " ".join(claim), "evidence": " ".join(evidence), "label": labels[label]})
    return rows


def toy_study(folder, model, labels=("bad", "good"), noise=0.2, **sections):
    sizes = {"train": 160, "validation": 80, "test": 60}
    files = {
        split: str(write_jsonl(folder / f"{split}.jsonl", generated_rows(size, size, labels, noise)))
        for split, size in sizes.items()
    }
    study = {
        "data": {**files, "text": ["claim", "evidence"], "label": "label", **EVERY_ROW},
        "groups": {"negation": {"words": "negation", "in": "claim"}},
        "min_group_size": 1,
        "count_missing_groups": True,
        "model": {"name": str(model), "max_length": 32},
        "methods": ["erm", "jtt", "jtt-m"],
        "training": {"batch_size": 16, "learning_rate": 3e-3},
        "confirm": {"seeds": 0},
        **sections,
    }
    # Most tests count runs and epochs, which is simplest without a race.
    search = {"strategy": "single"} | study.get("search", {})
    if search.get("sampler") != "grid":
        search.setdefault("trials", 12)
    study["training"] = {"epochs": 2} | study["training"]
    if search["strategy"] == "single":
        search.setdefault("threshold_scale", "quantile")
        study["training"] = {"evaluations_per_epoch": 1} | study["training"]
    return study | {"search": search}


def write_study(path, study):
    path.write_text(json.dumps(study))  # JSON is YAML
    return path
