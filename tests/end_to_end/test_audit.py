import json

import jttm


def test_the_audit_of_a_real_study_counts_what_its_winner_did(finished, tmp_path):
    winner = jttm.report(finished.folder)["methods"]["jtt-m"]
    trial = json.loads((finished.folder / "trials" / "jtt-m" / f"{winner['trial']}.json").read_text())
    audits = [jttm.audit(finished.folder, seed=seed, epoch=winner["params"]["erm_epochs"]) for seed in (0, 1)]
    assert sum(len(own["errors"]) for own in audits) == trial["errors"]["total"]
    assert sum(row["outlier"] for own in audits for row in own["errors"]) == trial["outliers"]["total"]
    jttm.audit(finished.folder, tmp_path / "errors.jsonl")
    first = json.loads((tmp_path / "errors.jsonl").read_text().splitlines()[0])
    assert list(first) == ["row", "claim", "evidence", "label", "predicted", "group", "distance", "outlier"]
