"""The usual names of columns, and words in names, as `column_key` normalises them."""

TEXT_PAIRS = (
    ("premise", "hypothesis"),
    ("claim", "evidence"),
    ("claim", "passage"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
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
TEMPLATE_WORDS = ("template", "templ", "pattern")
ID_WORDS = (
    *("id", "ids", "uid", "uuid", "guid", "ref", "key", "index", "idx", "url", "link", "file", "filename", "path"),
    *("date", "time", "timestamp", "created", "updated", "author", "user", "username", "location", "timezone"),
)

LABELS = ("label", "gold label", "labels")
# A column of such a name is the label, unless another candidate's name has one of LABEL_WORDS.
JUDGEMENTS = ("sentiment", "polarity", "stance", "intent", "emotion", "verdict", "toxicity", "rating", "stars")
NUMBERED_CLASSES = ("class", "target", "y")  # These count as judgements if they hold numbers.
LABEL_WORDS = (*LABELS, *JUDGEMENTS, *NUMBERED_CLASSES, "category", "topic", "tag", "tags", "score", "outcome", "gold")
# A file without labels often has such a column, so it is never taken for the label unasked.
ATTRIBUTES = ("group", "genre", "domain", "source", "gender", "sex", "race", "dialect", "language", "lang", "region")

SPLIT_WORDS = ("split", "set", "partition", "subset", "fold")

USUAL_NAMES = [
    *(name for pair in TEXT_PAIRS for name in pair),
    *(*TEXTS, *LABELS, *JUDGEMENTS, *NUMBERED_CLASSES, *ATTRIBUTES, *SPLIT_WORDS),
]
