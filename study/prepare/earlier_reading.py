"""Keep a resumed study's groups and labels where a new study would read the same files differently."""

from jttm.study.config.schema import Attribute, Settings
from jttm.study.data.attribute_settings import DEFAULT_WORD_RULE
from jttm.trainables.store.records import Manifest


def keep_earlier_reading(settings: Settings, earlier: Manifest | None) -> Settings:
    """Fill in `groups.NAME.rule` and `data.decimal`, where the study file leaves them out, as the study began.

    A manifest without these keys is from a release that had only the paper's word rule, and that read both a comma and
    a point as the decimal mark. A new study's manifest records its word rules.
    """
    earlier_groups = earlier["settings"]["groups"] if earlier else {}
    groups: dict[str, Attribute] = {}
    for name, attribute in settings.groups.items():
        if attribute.words is not None and attribute.rule is None:
            rule = earlier_groups[name].get("rule", "paper") if name in earlier_groups else DEFAULT_WORD_RULE
            attribute = attribute.model_copy(update={"rule": rule})
        groups[name] = attribute

    data = settings.data
    if earlier and data.decimal is None and earlier["settings"]["data"].get("decimal", "either") == "either":
        data = data.model_copy(update={"decimal": "either"})
    return settings.model_copy(update={"groups": groups, "data": data})
