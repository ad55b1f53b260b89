"""What the kernels can take. Each `*_fallback_reason` gives the reason to fall back to PyTorch, or None."""

from collections.abc import Sequence
from typing import NoReturn

import torch
from torch import Tensor, nn

from fusedlab.ops.library import PLAIN_TENSORS
from fusedlab.ops.shipped import MOST_POSITIONS
from fusedlab.runtime import context, gpu
from fusedlab.runtime.torch_internals import (
    constant_when_compiled,
    is_compiling,
    is_jit_tracing,
    is_transformed,
    may_have_hooks,
)

_PRECISIONS = (None, "tf32x3")
_FLOAT, _DENSE = torch.float32, torch.strided


def checked_precision(precision: str | None) -> str | None:
    if precision not in _PRECISIONS:
        raise ValueError(f'precision must be "tf32x3", or None to follow PyTorch\'s TF32 switches, not {precision!r}')
    return precision


def fall_back(op: str, reason: str) -> None:
    if not is_compiling():  # a compiled graph holds no trace of the choice
        context.note_fallback(op, reason)


def refuse_scripting(*_: object) -> NoReturn:
    """The `__prepare_scriptable__` of all that runs our kernels, which `torch.jit.script` calls first."""
    raise RuntimeError(_needs_plain_layers("TorchScript"))


def refuse_symbols(x: object) -> None:
    """Our layers branch on shapes, which `torch.fx` cannot follow."""
    if type(x) is not Tensor and isinstance(x, torch.fx.Proxy):
        raise torch.fx.proxy.TraceError(_needs_plain_layers("torch.fx, and the quantization built on it,"))


def _needs_plain_layers(tool: str) -> str:
    return f"{tool} needs PyTorch's own layers: call fusedlab.unfuse(model) first"


def type_fallback_reason(x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    """Comes before all else. The weights that collect per-sample gradients refuse even to tell their rank."""
    refuse_symbols(x)
    for tensor in (weight, bias):
        if tensor is not None and type(tensor) not in PLAIN_TENSORS and not is_compiling():
            return f"a {type(tensor).__name__} has its own idea of every op"
    return None


def tensor_fallback_reason(x: Tensor, others: Sequence[Tensor | None], *positions: int) -> str | None:
    """Raises if one of `others` is not on x's device. `positions` are the values in a channel, layer by layer."""
    device, compiling, reason = x.device, is_compiling(), None
    for tensor in (x, *others):
        if tensor is None:
            continue
        if tensor.device != device:
            raise RuntimeError(f"the input is on {device}, but the layer is on {tensor.device}")
        if tensor.dtype is not _FLOAT or tensor.layout is not _DENSE:
            if tensor.is_quantized:
                raise RuntimeError(_needs_plain_layers("quantization"))
            reason = f"the kernels take dense float32 tensors, not {tensor.dtype} in {tensor.layout}"
        elif type(tensor) not in PLAIN_TENSORS and not compiling:
            reason = f"a {type(tensor).__name__} has its own idea of every op"
        elif tensor.numel() == 0:
            reason = "a tensor is empty"
    if reason := _device_fallback_reason(x) or reason:
        return reason
    if (compiling or is_jit_tracing()) and _is_for_onnx():
        return "ONNX knows only PyTorch's operators"
    if compiling:  # a comparison of sizes would put an upper bound on every dynamic one
        return None
    if is_transformed():
        return "a torch.func transform or forward-mode differentiation is on"
    return f"a channel holds more than {MOST_POSITIONS} values" if max(positions) > MOST_POSITIONS else None


def child_fallback_reason(child: nn.Module, *kinds: type[nn.Module]) -> str | None:
    """A fused kernel never calls the child, so the child must do nothing but what its class does."""
    if type(child) not in kinds:
        return f"a {type(child).__name__} stands in place of a plain {kinds[0].__name__}"
    if "forward" in child.__dict__:
        return f"the {type(child).__name__} has a forward of its own"
    return f"the {type(child).__name__} has a hook, or every module has" if may_have_hooks(child) else None


def _device_fallback_reason(x: Tensor) -> str | None:
    if x.is_cuda:
        return _gpu_fallback_reason(x.get_device()) or ("autocast is on" if torch.is_autocast_enabled("cuda") else None)
    if not x.is_cpu:
        return f"there are no kernels for {x.device.type} tensors"
    if context.simulated_arch.get() is None:
        return "CPU tensors run our kernels only inside fusedlab.simulate()"
    return "autocast is on" if torch.is_autocast_enabled("cpu") else None


@constant_when_compiled
def _is_for_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


@constant_when_compiled
def _gpu_fallback_reason(index: int) -> str | None:
    return gpu.unavailable_reason(index)
