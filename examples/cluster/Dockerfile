# From the repository's root: docker build -f examples/cluster/Dockerfile -t IMAGE .
# Then add your study file and data under /study, or mount them there.
FROM python:3.11-slim
# KubeRay's probes call wget. torch.compile needs a C compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev wget && rm -rf /var/lib/apt/lists/*
# Only the package is copied, and no environment, study or data that lies beside it.
COPY pyproject.toml README.md LICENSE /jttm/
COPY jttm /jttm/jttm
COPY analysis /jttm/analysis
COPY search_spaces /jttm/search_spaces
COPY study /jttm/study
COPY trainables /jttm/trainables
# The version of Ray must be the `rayVersion` of kuberay.yaml.
RUN pip install --no-cache-dir '/jttm[cluster]' ray==2.61.0 && useradd --create-home --uid 1000 ray
# Some clusters, such as GKE, mount the NVIDIA driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000
WORKDIR /home/ray
