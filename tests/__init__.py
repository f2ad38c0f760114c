"""The switches come first, here, because the benchmarks use the tests' helpers too."""

import os

from jttm.study import offline

os.environ.update(offline.HUB | offline.MLFLOW | offline.RAY | offline.RAY_ON_LOOPBACK)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["OMP_NUM_THREADS"] = "1"  # as in a trial; tiny models only lose by more
os.environ.pop("RAY_ADDRESS", None)
