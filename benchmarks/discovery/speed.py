"""Time `jttm discover` on MultiNLI rows, and measure its memory: `python -m benchmarks.discovery.speed 100000 400000`.

Rows are repeated to reach the size. A number appended to each text keeps them distinct.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.discovery.planting import real_rows
from benchmarks.settings import DRAWN_SPLITS, as_measured


def main() -> None:
    rows, text = real_rows("multinli", sys.maxsize, seed=0)
    for count in sorted(map(int, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "train.jsonl").open("w") as file:
                for index in range(count):
                    row = rows[index % len(rows)]
                    print(json.dumps(row | {name: f"{row[name]} {index}" for name in text}), file=file)
            study = Path(folder, "study.yaml")
            data = {"train": "train.jsonl", "text": text, "split": DRAWN_SPLITS}
            study.write_text(json.dumps(as_measured({"data": data})))
            started = time.monotonic()
            subprocess.run([sys.executable, "-m", "jttm", "discover", study], check=True, capture_output=True)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            print(f"{count:,} rows: {time.monotonic() - started:.0f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
