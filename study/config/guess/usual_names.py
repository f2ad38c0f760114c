"""The usual names of columns, and words in names, as `column_key` normalises them. Earlier ones are preferred."""

from jttm.study.data.split_column import COLUMN_NAMES

TEXT_PAIRS = (
    ("premise", "hypothesis"),
    ("claim", "evidence"),
    ("sentence1", "sentence2"),
    ("sentence 1", "sentence 2"),
    ("sentence a", "sentence b"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("text 1", "text 2"),
    ("text a", "text b"),
    ("text", "text pair"),
    ("question", "sentence"),
    ("question", "passage"),
    ("question", "context"),
    ("question", "answer"),
    ("query", "passage"),
    ("query", "document"),
    ("prompt", "response"),
    ("context", "response"),
    ("context", "hypothesis"),
    ("statement", "evidence"),
)
TEXTS = (
    *("text", "sentence", "claim", "comment text", "comment", "review", "tweet", "message", "content", "body"),
    "utterance",
)
HALVES_OF_PAIRS = ("claim", "evidence", "premise", "hypothesis")  # seldom the only text
TEMPLATE_WORDS = ("template", "templ", "pattern")
ID_WORDS = (
    *("id", "ids", "uid", "uuid", "guid", "ref", "key", "index", "idx", "url", "link", "file", "filename", "path"),
    *("date", "time", "timestamp", "created", "updated", "author", "user", "username", "location", "timezone"),
)

LABELS = ("label", "gold label", "labels")
OTHER_LABELS = ("class", "target", "y", "verdict", "sentiment", "toxicity", "toxic")
FINAL_WORDS = ("gold", "majority", "consensus", "final", "true")
LABEL_WORDS = (
    *("label", "labels", "class", "sentiment", "verdict", "polarity", "stance", "intent", "emotion", "category"),
    *("rating", "stars", "outcome"),
)
# Columns about the labelling, which are not the label.
ANNOTATION_WORDS = (
    *("annotator", "annotators", "annotation", "worker", "rater", "coder", "judge", "labeler", "labeller"),
    *("vote", "votes", "count", "confidence", "agreement", "predicted", "prediction", "pred", "reason"),
)

ATTRIBUTES = ("group", "genre", "domain", "source", "gender", "sex", "race", "dialect", "language", "lang", "region")
ATTRIBUTE_WORDS = ("spurious", "confounder", "attribute", "shortcut", "negation", "identity", "ident")

USUAL_NAMES = [
    *(name for pair in TEXT_PAIRS for name in pair),
    *TEXTS,
    *LABELS,
    *OTHER_LABELS,
    *ATTRIBUTES,
    *COLUMN_NAMES,
]
