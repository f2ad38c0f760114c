import torch

import jttm
from jttm.study.driver import launch
from tests.support.commands import ROOT

# Ray is told of one GPU, which need not exist, and the workers only sleep. The study is too short to repay new workers.
SITE = f"""
exec(open({str(ROOT / "benchmarks" / "stand_in" / "sitecustomize.py")!r}).read().replace("__file__", "FILE"))
FILE = {str(ROOT / "benchmarks" / "stand_in" / "sitecustomize.py")!r}
if "jttm.study.driver.main" in sys.orig_argv:
    from jttm.study.scheduler import gpu_sharing
    gpu_sharing.SECONDS_TO_START_WORKERS = 0
"""


def test_ray_puts_two_runs_on_a_gpu_that_one_leaves_idle(toy, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("STAND_IN_SECONDS", "2")
    monkeypatch.setenv("STAND_IN_GPU_BUSY", "0.7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(launch, "gpu_problem", lambda: None)
    overrides = {"methods": "jtt", "search.trials": 8, "resources.cpus": 0.5, "resources.tuned": True}
    report = jttm.run(toy, tmp_path / "out", overrides=overrides, progress=False)
    assert [trial["state"] for trial in report["trials"]] == ["complete"] * 8
    assert "2 runs share each GPU" in (tmp_path / "out" / launch.LOG).read_text()
    # Stage 1 holds the whole GPU for 2 s, and each trial half of it.
    assert 2 + 8 * 1 <= report["gpu_hours"] * 3600 < 2 + 8 * 2
