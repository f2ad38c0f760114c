"""The environment variables that turn off telemetry and needless work. Set each before its library is imported."""

import os

HUB = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # transformers would ask the hub to convert a .bin checkpoint
}
MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_DISABLE_AGENT_HINT": "1"}
RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a new environment for each worker
}
# Despite its name it keeps Ray on 127.0.0.1 on Linux too, without a route lookup towards a public address.
RAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def switch_off_hub_telemetry() -> None:
    for name, value in HUB.items():
        os.environ.setdefault(name, value)


def switch_off_mlflow_telemetry() -> None:
    for name, value in MLFLOW.items():
        os.environ.setdefault(name, value)
