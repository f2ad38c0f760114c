"""Run a Ray cluster and its servers on one machine, on a private network with no route out.

The calling process is the head's machine. Each worker has its own network, processes and temporary folder, so
killing one process removes the whole node.
"""

import os
import pwd
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants, snapshot_download
from pyarrow import fs

from jttm.study.driver.processes import end_session
from tests.support.commands import ROOT, wait_until

HEAD = "10.77.0.1"
RAY_ADDRESS = f"{HEAD}:6379"
PASSWORD = "hush/hush@77"
MLFLOW = f"http://jttm:{quote(PASSWORD, safe='')}@{HEAD}:5000"
ISOLATED = ["unshare", "--net", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc"]
PROGRAMS = Path(sys.executable).parent


def database(name):
    return f"postgresql://jttm:{quote(PASSWORD, safe='')}@127.0.0.1:5432/{name}"


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex((HEAD, port)) == 0


def run_in_namespaces(module, arguments, model, timeout=900):
    """Run a module in ISOLATED, with a folder for `Machines` as its last argument. Return its exit status."""
    snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    env |= {"HF_HOME": constants.HF_HOME, "HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        command = [*ISOLATED, sys.executable, "-m", module, *arguments, root]
        status = subprocess.run(command, env=env, cwd=ROOT, timeout=timeout, check=False).returncode
        for log in filter(Path.is_file, Path(root).glob("**/logs/driver.log")) if status else []:
            print(log.read_text()[-6000:])
        for log in Path(root, "logs").iterdir() if status else []:
            print(f"--- {log.name}\n{log.read_text()[-1500:]}")
    return status


class Machines:
    def __init__(self, root):
        """Set up the network. Call it inside ISOLATED, so that every process it starts ends with that command."""
        assert os.getpid() == 1, "not in namespaces of its own"
        self.root = root
        self.workers = 0
        self.private = root / "private"  # the workers see an empty folder here
        for name in ("private", "ray", "logs", "home/.ray", "s3"):
            (root / name).mkdir(parents=True)
        root.chmod(0o755)
        (root / "home" / "ray_bootstrap_config.yaml").write_text("{}")
        (root / "home" / ".ray" / "auth_token").write_text(secrets.token_hex())
        _ip("link set lo up", "link add switch type bridge", f"addr add {HEAD}/24 dev switch", "link set switch up")
        del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        os.environ.update(
            HOME=str(root / "home"),
            XDG_CACHE_HOME=str(root / "home" / ".cache"),
            PATH=f"{PROGRAMS}:{os.environ['PATH']}",
            RAY_AUTH_MODE="token",
            AWS_ENDPOINT_URL=f"http://{HEAD}:9000",
            AWS_ACCESS_KEY_ID="jttm-test",
            AWS_SECRET_ACCESS_KEY=secrets.token_hex(),
        )

    def start(self, name, command, env=(), **options):
        with (self.root / "logs" / name).open("ab") as log:
            return subprocess.Popen(
                list(map(str, command)),
                env=os.environ | dict(env),
                cwd=self.root,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    def start_s3(self):
        env = {"MINIO_ROOT_USER": "jttm-test", "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"]}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        self.start("s3", ["minio", "server", self.root / "s3", "--address", f"{HEAD}:9000"], env)
        wait_until(lambda: answers(9000))
        fs.S3FileSystem(
            endpoint_override=os.environ["AWS_ENDPOINT_URL"],
            region="us-east-1",
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(10),
        ).create_dir("studies")

    def start_postgres(self):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))  # where Debian keeps them
        folder = self.root / "postgres"
        user = pwd.getpwnam("nobody").pw_uid  # PostgreSQL refuses to run as root
        folder.mkdir()
        os.chown(folder, user, -1)
        (self.root / "password").write_text(PASSWORD)
        create = [programs / "initdb", "-N", "-U", "jttm", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile=password"]
        assert self.start("postgres", [*create, folder], user=user).wait() == 0
        self.start("postgres", [programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-k", folder], user=user)
        for name in ("mlflow", "optuna"):
            create = [programs / "createdb", "-h", "127.0.0.1", "-U", "jttm", name]
            wait_until(lambda create=create: self.start("postgres", create, {"PGPASSWORD": PASSWORD}).wait() == 0)

    def start_mlflow(self):
        command = ["mlflow", "server", "--backend-store-uri", database("mlflow"), "--workers", "1", "--host", HEAD]
        command += ["--artifacts-destination", self.root / "artifacts", "--allowed-hosts", f"{HEAD}:5000"]
        self.mlflow = self.start("mlflow", command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})

    def stop_mlflow(self):
        end_session(self.mlflow.pid)

    def start_head(self, gpus, *options, env=()):
        command = ["ray", "start", "--head", "--temp-dir", self.root / "ray", *_node(HEAD, gpus), *options]
        self.start("head", command, env)
        wait_until(lambda: "Ray runtime started" in (self.root / "logs" / "head").read_text())

    def start_worker(self, gpus, env=(), options=()):
        """Start a worker node with an empty model cache. Kill the returned process to remove the node."""
        self.workers += 1
        name = f"worker{self.workers}"
        address = f"10.77.0.{self.workers + 1}"
        (self.root / name).mkdir()
        script = f"""
            read ready && ip link set lo up && ip addr add {address}/24 dev wire && ip link set wire up &&
            mount -t tmpfs none private && mount -t tmpfs none ray && exec "$@"
        """
        command = [*ISOLATED, "sh", "-c", script, "-", "ray", "start", "--address", RAY_ADDRESS, *_node(address, gpus)]
        command += options
        folders = {
            "TMPDIR": str(self.root / name),
            "HF_HOME": str(self.root / name),
            "HF_HUB_CACHE": str(self.root / name),
        }
        node = self.start(name, command, folders | dict(env), stdin=subprocess.PIPE)
        wait_until(lambda: Path(f"/proc/{node.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
        _ip(f"link add {name} type veth peer name wire netns {node.pid}", f"link set {name} master switch up")
        node.stdin.write(b"\n")
        node.stdin.close()
        wait_until(lambda: "Ray runtime started" in (self.root / "logs" / name).read_text())
        return node


def _node(address, gpus):
    resources = ["--num-cpus", 2 if gpus else 0, "--num-gpus", gpus, "--object-store-memory", 10**8]
    return ["--block", "--disable-usage-stats", "--node-ip-address", address, *resources]


def _ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)
