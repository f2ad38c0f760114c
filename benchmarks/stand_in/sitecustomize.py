"""With this folder on PYTHONPATH, workers run stand_in_job.py in place of jttm's training. The rest is real."""

import importlib.util
import sys
from pathlib import Path


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name != "jttm.trainables.pipeline.job":
            return None
        return importlib.util.spec_from_file_location(name, Path(__file__).with_name("stand_in_job.py"))


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
