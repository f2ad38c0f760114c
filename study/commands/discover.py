"""`jttm discover`: list the likely shortcuts in a study's training rows, without training a network."""

from jttm.analysis.results import Discovered, DiscoveredShortcut
from jttm.study.config.draft import draft_study
from jttm.study.config.loading import Written
from jttm.study.config.models import open_encoders, study_models
from jttm.study.config.yaml_writing import format_setting
from jttm.study.discovery.auto_groups import find_shortcuts


def discover_shortcuts(written: Written) -> Discovered:
    draft = draft_study(written)
    shortcuts = find_shortcuts(
        draft.spec,
        draft.corpus,
        draft.tables,
        next(open_encoders(draft, written, study_models(draft, written), [])).word_vectors,
    )
    return Discovered(
        shortcuts=[
            DiscoveredShortcut(**each, yaml=format_setting(each["key"], each["attribute"])) for each in shortcuts
        ],
        rows=len(draft.corpus.splits["train"].rows),
        warnings=draft.corpus.warnings,
    )
