"""What the kernels can take. Each function here gives the reason to fall back to PyTorch, or None."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from fusedlab.ops.library import PLAIN_TENSORS
from fusedlab.ops.shipped import MOST_POSITIONS
from fusedlab.runtime import context, gpu

_PRECISIONS = (None, "tf32x3")


def checked_precision(precision: str | None) -> str | None:
    if precision not in _PRECISIONS:
        raise ValueError(f'precision must be "tf32x3", or None to follow PyTorch\'s TF32 switches, not {precision!r}')
    return precision


def fall_back(op: str, reason: str) -> None:
    if not torch.compiler.is_compiling():  # a compiled graph holds no trace of the choice
        context.note_fallback(op, reason)


def parameter(module: nn.Module, name: str) -> Any:
    """`getattr`, which on a module costs ten times as much. A parametrized weight is computed anew on each call."""
    parameters = module._parameters
    return parameters[name] if name in parameters else getattr(module, name)


def buffer(module: nn.Module, name: str) -> Any:
    buffers = module._buffers
    return buffers[name] if name in buffers else getattr(module, name)


def tensor_obstacle(x: Tensor, others: Sequence[Tensor | None], positions: int) -> str | None:
    """Raises if one of `others` is not on x's device. `positions` is the most values that a channel holds."""
    device, compiling, reason = x.device, torch.compiler.is_compiling(), None
    for tensor in (x, *others):
        if tensor is None:
            continue
        if tensor.device != device:
            raise RuntimeError(f"the input is on {device}, but the layer is on {tensor.device}")
        if tensor.dtype != torch.float32 or tensor.layout != torch.strided:
            reason = f"the kernels take dense float32 tensors, not {tensor.dtype} in {tensor.layout}"
        elif type(tensor) not in PLAIN_TENSORS and not compiling:
            reason = f"a {type(tensor).__name__} has its own idea of every op"
        elif tensor.numel() == 0:
            reason = "a tensor is empty"
    if reason := _device_obstacle(x) or reason:
        return reason
    if compiling:  # a comparison of sizes would put an upper bound on every dynamic one
        return None
    if is_transformed():
        return "a torch.func transform or forward-mode differentiation is on"
    return f"a channel holds more than {MOST_POSITIONS} values" if positions > MOST_POSITIONS else None


def child_obstacle(child: nn.Module, *kinds: type[nn.Module]) -> str | None:
    """A fused kernel never calls the child, so the child must do nothing but what its class does."""
    if type(child) not in kinds or "forward" in child.__dict__:
        return f"a {type(child).__name__} stands in place of a plain {kinds[0].__name__}"
    return hook_obstacle(child)


def hook_obstacle(child: nn.Module) -> str | None:
    if child._forward_hooks or child._forward_pre_hooks or child._backward_hooks or child._backward_pre_hooks:
        return f"the {type(child).__name__} has a hook"
    if every_module._has_any_global_hook():
        return "every module has a hook"
    return None


def _device_obstacle(x: Tensor) -> str | None:
    if x.is_cuda:
        return _gpu_obstacle(x.get_device()) or ("autocast is on" if torch.is_autocast_enabled("cuda") else None)
    if not x.is_cpu:
        return f"there are no kernels for {x.device.type} tensors"
    if context.simulated_arch.get() is None:
        return "CPU tensors run our kernels only inside fusedlab.simulate()"
    return "autocast is on" if torch.is_autocast_enabled("cpu") else None


def is_transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def _gpu_obstacle(index: int) -> str | None:
    return gpu.obstacle(index)


# All that `torch.compiler.assume_constant_result` does, without the seconds that it takes to import Dynamo.
_gpu_obstacle._dynamo_marked_constant = True  # type: ignore[attr-defined]
