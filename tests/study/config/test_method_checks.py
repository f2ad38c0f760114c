from pathlib import Path

import pytest

import jttm
from tests.support.data import generated_rows, write_jsonl


def test_data_that_a_method_cannot_use_is_refused(toy):
    def rewrite(split, change):
        write_jsonl(Path(toy["data"][split]), [change(row) for row in generated_rows(60, seed=len(split))])

    rewrite("validation", lambda row: row | {"label": "good"})
    with pytest.raises(jttm.InputError, match=r"dfr fits its last layer on validation.*fewer: bad"):
        jttm.check(toy | {"methods": ["dfr"]})

    rewrite("train", lambda row: row | {"kind": None})
    for split in ("validation", "test"):
        rewrite(split, lambda row: row | {"kind": "long" if len(row["claim"]) > 9 else "short"})
    toy |= {"groups": {"kind": {"column": "kind"}}}
    assert any("smallest group has only" in own for own in jttm.check(toy | {"methods": ["group-refit"]})["warnings"])
    with pytest.raises(jttm.InputError, match="rwg trains on groups"):
        jttm.check(toy | {"methods": ["rwg"]})
