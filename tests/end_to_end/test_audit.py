import json

import jttm


def test_the_audit_of_a_real_study_counts_the_errors_and_outliers_of_its_best_trial(finished, tmp_path):
    best = jttm.report(finished.folder)["methods"]["jtt-m"]
    trial = json.loads((finished.folder / "trials" / "jtt-m" / f"{best['trial']}.json").read_text())
    audits = [jttm.audit(finished.folder, seed=seed, epoch=best["params"]["erm_epochs"]) for seed in (0, 1)]
    assert sum(len(audit["errors"]) for audit in audits) == trial["errors"]["total"]
    assert sum(row["outlier"] for audit in audits for row in audit["errors"]) == trial["outliers"]["total"]
    jttm.audit(finished.folder, tmp_path / "errors.jsonl")
    first = json.loads((tmp_path / "errors.jsonl").read_text().splitlines()[0])
    assert list(first) == ["row", "claim", "evidence", "label", "predicted", "group", "distance", "outlier", "score"]
