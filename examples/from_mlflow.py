"""Analyse a study from MLflow alone: print each method's test score, with a paired t-test against ERM.

python examples/from_mlflow.py sqlite:///DIR/mlflow.db
"""

import os
import sys

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

import mlflow
from scipy import stats


def main(tracking_uri: str) -> None:
    mlflow.set_tracking_uri(tracking_uri)
    # The confirmation runs of each method's best trial, which has the tag `winner`.
    runs = mlflow.search_runs(
        search_all_experiments=True,
        filter_string="tags.phase = 'confirm' AND tags.winner = 'true' AND attributes.status = 'FINISHED'",
    )
    # One row for each seed, and one column for each method.
    scores = runs.pivot(index="params.seeds", columns="tags.method", values="metrics.test/worst_group").dropna()
    for method, by_seed in scores.items():
        line = f"{method}: worst group {100 * by_seed.mean():.1f} ± {100 * by_seed.std():.1f}"
        if (by_seed - scores["erm"]).std() > 1e-12:
            line += f", p = {stats.ttest_rel(by_seed, scores['erm']).pvalue:.3f} against erm"
        print(line)
    print("A t-test over seeds is valid only for these test rows. `jttm compare` also resamples the rows.")


if __name__ == "__main__":
    main(*sys.argv[1:])
