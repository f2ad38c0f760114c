"""Profile a training step by kind of operation: `python -m benchmarks.step_profile MODEL`."""

import argparse
import re
from collections import Counter

import torch

from benchmarks.data import BERT_TINY
from benchmarks.measuring import hardware, now
from benchmarks.training import our_training
from benchmarks.workloads import SHAPES, Workload

KINDS = {
    "matrix products": r"::(add|b|badd)?b?mm$|linear_pointwise|gemm|nvjet",
    "attention kernels and softmax": r"softmax|attention|fmha|flash",
    "GELU": r"gelu",
    "layer norm": r"layer_?norm",
    "optimiser and clipping": r"adam|foreach|vector_norm|multi_tensor",
    "gathers and copies": r"index|copy|embedding|fill|zero|cat|unique|Memcpy",
    "other arithmetic": r"^aten::|elementwise|reduce",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SHAPES)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    work = Workload.of(arguments.model, "fever-small", BERT_TINY, SHAPES[arguments.model].batches_on_a_cpu)
    our_training(work)()  # kernels are compiled for each shape
    run = our_training(work)
    with torch.profiler.profile() as profile:
        started = now()
        run()
        whole = now() - started
    on_gpu = torch.cuda.is_available()
    seconds = Counter[str]()
    for event in profile.key_averages():
        kind = next((kind for kind, names in KINDS.items() if re.search(names, event.key, re.IGNORECASE)), None)
        if kind and on_gpu == (event.device_type == torch.autograd.DeviceType.CUDA):
            seconds[kind] += (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1e6
    print(hardware())
    for kind, spent in [*seconds.most_common(), ("Python, autograd and the profiler", whole - seconds.total())]:
        print(f"{spent / whole:4.0%}  {kind}")


if __name__ == "__main__":
    main()
