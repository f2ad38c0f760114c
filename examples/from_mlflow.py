"""Your own analysis from a tracking URI alone: the winners' test scores, and a t-test of each against ERM's.

python examples/from_mlflow.py sqlite:///DIR/mlflow.db
"""

import os
import sys

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

import mlflow
from scipy import stats


def main(tracking_uri: str) -> None:
    mlflow.set_tracking_uri(tracking_uri)
    runs = mlflow.search_runs(
        search_all_experiments=True,
        filter_string="tags.phase = 'confirm' AND tags.winner = 'true' AND attributes.status = 'FINISHED'",
    )
    # One line for each seed, one column for each method.
    scores = runs.pivot(index="params.seeds", columns="tags.method", values="metrics.test/worst_group").dropna()
    for method, own in scores.items():
        line = f"{method}: worst group {100 * own.mean():.1f} ± {100 * own.std():.1f}"
        if (own - scores["erm"]).std() > 1e-12:
            line += f", p = {stats.ttest_rel(own, scores['erm']).pvalue:.3f} against erm"
        print(line)
    print("A t-test over seeds speaks of these very test rows. `jttm compare` resamples the rows too.")


if __name__ == "__main__":
    main(*sys.argv[1:])
