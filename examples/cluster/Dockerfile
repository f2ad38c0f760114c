# From the repository's root: docker build -f examples/cluster/Dockerfile -t IMAGE .
# Then add your study file and data under /study, or mount them there.
FROM python:3.11-slim
# KubeRay's probes call wget. torch.compile needs a C compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev wget && rm -rf /var/lib/apt/lists/*
COPY . /jttm
# The version of Ray must be the `rayVersion` of kuberay.yaml.
RUN pip install --no-cache-dir '/jttm[cluster]' ray==2.61.0
