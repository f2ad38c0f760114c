"""Count the CPUs and GPUs that this process may use."""

import os

SLURM_CPUS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")


def allotted_cpus() -> int:
    """Return the fewest CPUs that `taskset` or Slurm allows. Slurm does not always bind a job to its own."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    slurm = [int(os.environ[name]) for name in SLURM_CPUS if os.environ.get(name, "").isdecimal()]
    return max(1, min([bound, *slurm]))


def gpu_problem() -> str | None:
    """Return why torch cannot use the GPUs that it sees, or None if it can, or sees none."""
    import torch

    from jttm.trainables.runtime import missing_kernels

    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if not gpus or torch.cuda.is_available():
        return next(filter(None, map(missing_kernels, gpus)), None)
    return (
        f"has a GPU that torch {torch.__version__} cannot use, usually because the NVIDIA driver is too old for CUDA "
        f"{torch.version.cuda}; update the driver or install a matching torch, or add --set resources.gpus=0"
    )
