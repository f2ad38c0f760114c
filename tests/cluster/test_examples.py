"""The files in examples/cluster, as far as they can be tested without Slurm, Docker or Kubernetes."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from jttm.study.cli import _parser
from tests.support.commands import ROOT

EXAMPLES = ROOT / "examples" / "cluster"
DOCKERFILE = (EXAMPLES / "Dockerfile").read_text()

# Each stand-in records its arguments. All nodes share /tmp here, so a later `srun` gives its node another folder.
STAND_INS = {
    "srun": """
        echo "$@" >> "$RECORDS/srun"
        case "$*" in *--exclude*) scratch=$scratch-2;; esac
        while [ "$1" != bash ]; do shift; done
        exec "$@"
    """,
    "ray": """
        if [ "$1" = health-check ]; then sleep 0.2; test -s "$RECORDS/start"; exit; fi
        if [ -n "$HEAD_FAILS" ]; then exit 1; fi
        echo "$scratch $(ls -ld "$scratch" | cut -c 1-10) ${#RAY_AUTH_TOKEN}" >> "$RECORDS/nodes"
        shift
        echo "$@" >> "$RECORDS/start"
    """,
    "jttm": 'echo "$@" > "$RECORDS/jttm"',
}


@pytest.fixture
def ray_start():
    with warnings.catch_warnings(action="ignore"):  # It imports Ray Serve, which has deprecated code.
        from ray.scripts.scripts import start
    return start


def run_slurm_script(folder, **env):
    for program, body in STAND_INS.items():
        (folder / "bin").mkdir(exist_ok=True)
        (folder / "bin" / program).write_text(f"#!/bin/bash\n{body}\n")
        (folder / "bin" / program).chmod(0o755)
    path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    job = {"SLURM_JOB_ID": "12345", "SLURM_CPUS_PER_TASK": "16", "SLURM_JOB_NUM_NODES": "3", "SLURMD_NODENAME": "n1"}
    script = ["bash", EXAMPLES / "slurm.sbatch", "study.yaml", "out", "--set", "seed=1"]
    env |= job | {"PATH": path, "RECORDS": str(folder)}
    return subprocess.run(script, env=env, capture_output=True, text=True, timeout=60, check=False)


def test_the_slurm_script_starts_ray_in_private_folders_with_options_that_ray_takes(tmp_path, ray_start):
    ended = run_slurm_script(tmp_path)
    assert ended.returncode == 0, ended.stderr
    steps, starts, nodes, (command,) = (
        [line.split() for line in (tmp_path / name).read_text().splitlines()]
        for name in ("srun", "start", "nodes", "jttm")
    )
    assert all(step[step.index("--cpus-per-task") + 1] == "16" for step in steps)
    assert [step[step.index("--nodes") + 1] for step in steps] == ["1", "2"]
    head, worker = (ray_start.make_context("start", arguments).params for arguments in starts)
    run = _parser().parse_args(command)
    assert head["head"] and worker["address"] == run.address and run.address.endswith(f":{head['port']}")
    assert head["port"] != 6379 and run.overrides == ["seed=1"]
    assert Path(head["temp_dir"]).parent == Path(nodes[0][0])
    assert [node[1:] for node in nodes] == [["drwx------", "64"]] * 2
    assert not any(Path(node[0]).exists() for node in nodes)


def test_the_slurm_script_ends_if_the_head_does_not_start(tmp_path):
    ended = run_slurm_script(tmp_path, HEAD_FAILS="1")
    assert ended.returncode == 1 and "head did not start" in ended.stderr and not (tmp_path / "jttm").exists()


@pytest.mark.slow
def test_the_dockerfile_copies_the_package_and_nothing_else(tmp_path):
    for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.MULTILINE):
        *sources, target = line.split()
        assert not {".", "./", "*"} & set(sources)
        target = tmp_path / target.lstrip("/")
        for source in (ROOT / name for name in sources):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                target.mkdir(exist_ok=True)
                shutil.copy(source, target)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, tmp_path / "jttm"]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    packaged = set(zipfile.ZipFile(wheel).namelist())
    assert {"jttm/study/cli.py", "jttm/trainables/tune_adapter.py", "jttm/analysis/report/page.html.jinja"} < packaged
    assert all(any(name.startswith(f"jttm/{folder.name}/") for name in packaged) for folder in linked_folders())


def linked_folders():
    return [path for path in (ROOT / "jttm").iterdir() if path.is_symlink()]


def test_the_kuberay_job_fits_the_image_and_the_command(ray_start):
    job = YAML(typ="safe").load(EXAMPLES / "kuberay.yaml")["spec"]
    cluster = job["rayClusterSpec"]
    assert f"ray=={cluster['rayVersion']} " in DOCKERFILE
    assert cluster["authOptions"] == {"mode": "token"}
    assert _parser().parse_args(shlex.split(job["entrypoint"])[1:]).out.startswith("s3://")
    options = {name for option in ray_start.params for name in option.opts}
    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        assert all(f"--{name}" in options and isinstance(value, str) for name, value in group["rayStartParams"].items())
