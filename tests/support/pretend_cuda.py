"""A simulation of a CUDA device on a CPU build of torch: real numbers, under CUDA's rules for where tensors are.

A tensor is on the GPU if its storage has a tag. A function mode answers `.device`, `.to()` and `device=`. A dispatch
mode, which also sees backward passes and optimisers, passes the tag on and refuses operands on different devices.
It knows nothing of kernels, memory or CUDA graphs.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
CUDA_13_WHEEL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]

aten = torch.ops.aten
COPIES = {aten.copy_, aten._foreach_copy_, aten.set_}
TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


@contextmanager
def pretend_cuda(capability=(8, 0), architectures=CUDA_13_WHEEL):
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_arch_list": architectures,
        "get_device_capability": capability,
        "get_device_name": "Pretend GPU",
        "mem_get_info": (2**34, 2**34),
        "is_current_stream_capturing": False,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        **dict.fromkeys(["set_rng_state", "synchronize", "reset_peak_memory_stats", "_lazy_init"]),
    }
    autocast = torch.autocast
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(
            mock.patch.object(torch, "autocast", lambda device_type, *given, **named: autocast("cpu", *given, **named))
        )
        stack.enter_context(_Surface())
        stack.enter_context(_Placement())
        yield


def _on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tag(tensor, on_gpu=True):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().on_gpu = on_gpu
    return tensor


def _is_cuda(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


class _Placement(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        operands = list(_tensors([args, *kwargs.values()]))
        if operator.overloadpacket in COPIES or not any(map(_on_gpu, operands)):
            return operator(*args, **kwargs)
        checked = _tensors([args[0], args[2:3]]) if operator.overloadpacket in TAKE_HOST_INDICES else operands
        if kwargs.get("generator") or any(not _on_gpu(each) and each.dim() for each in checked):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
        result = operator(*args, **kwargs)
        for tensor in _tensors([result]):
            if not any(tensor is operand for operand in operands):
                _tag(tensor)
        return result


class _NewTensorsOnGpu(TorchDispatchMode):
    """Autograd makes some gradients from sizes alone, with no tagged operand."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if next(_tensors([args, *kwargs.values()]), None) is None:
            for tensor in _tensors([result]):
                _tag(tensor)
        return result


class _Surface(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        attribute = getattr(getattr(function, "__self__", None), "__name__", None)
        if attribute in ("device", "is_cuda", "is_cpu") and _on_gpu(args[0]):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[attribute]
        if function in (Tensor.numpy, Tensor.__array__) and _on_gpu(args[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if function is torch.einsum and torch.is_autocast_enabled("cpu"):  # Only CUDA's autocast covers it.
            args = (args[0], *(operand.to(torch.get_autocast_dtype("cpu")) for operand in args[1:]))
        if function is Tensor.pin_memory:
            return args[0].clone()
        if function is Tensor.cpu:
            return _moved(args[0], CPU)
        if function is Tensor.to:
            return _moved(*args, **kwargs)
        if function is Tensor.new_tensor:
            return _tag(function(*args, **kwargs).clone(), _on_gpu(args[0]))
        if function is not torch._C._nn._parse_to and kwargs.get("device") is not None:
            to_gpu = _is_cuda(kwargs["device"])
            if to_gpu or (args and isinstance(args[0], Tensor) and _on_gpu(args[0])):
                result = function(*args, **kwargs | {"device": CPU})
                return _tag(result.clone() if function is torch.as_tensor else result, to_gpu)
        is_gpu_backward = function is Tensor.backward and _on_gpu(args[0])
        with _NewTensorsOnGpu() if is_gpu_backward else nullcontext():
            return function(*args, **kwargs)


def _moved(tensor, *args, copy=False, **kwargs):
    """Return what `tensor.to(*args, **kwargs)` would."""
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor):
        to_gpu = _on_gpu(args[0])
    else:
        to_gpu = _on_gpu(tensor) if device is None else _is_cuda(device)
    return _tag(tensor.to(dtype or tensor.dtype, copy=copy or to_gpu != _on_gpu(tensor)), to_gpu)
