"""BatchNorm1d and BatchNorm2d, and their bookkeeping for the layers that fuse one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from fusedlab.nn._support import fall_back, refuse_scripting, refuse_symbols, tensor_fallback_reason
from fusedlab.ops.batchnorm import op
from fusedlab.ops.batchnorm.launches import RunningStats
from fusedlab.runtime.torch_internals import buffer, weight_and_bias


class BatchNorm1d(nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d` on our kernels."""

    __prepare_scriptable__ = refuse_scripting

    def forward(self, input: Tensor) -> Tensor:
        y = _on_our_kernels(self, input, nn.BatchNorm1d)
        return super().forward(input) if y is None else y


class BatchNorm2d(nn.BatchNorm2d):
    """`torch.nn.BatchNorm2d` on our kernels. A channels-last input is read as it lies, and so is the output written."""

    __prepare_scriptable__ = refuse_scripting

    def forward(self, input: Tensor) -> Tensor:
        y = _on_our_kernels(self, input, nn.BatchNorm2d)
        return super().forward(input) if y is None else y


# The numbers of dimensions that each layer takes.
RANKS = {nn.BatchNorm1d: (2, 3), BatchNorm1d: (2, 3), nn.BatchNorm2d: (4,), BatchNorm2d: (4,)}


def _on_our_kernels(module: nn.BatchNorm1d | nn.BatchNorm2d, x: Tensor, kind: type[Any]) -> Tensor | None:
    """None if the call must fall back."""
    refuse_symbols(x)
    if type(module) not in RANKS and parametrize.is_parametrized(module):
        fall_back("batch_norm", f"the {kind.__name__} is parametrized")
        return None
    norm = NormState(*read_norm(module))
    norm.check(shape := x.shape, RANKS[kind])
    if reason := tensor_fallback_reason(x, norm.tensors(), x.numel() // (shape[1] or 1)) or norm.fallback_reason():
        fall_back("batch_norm", reason)
        return None
    if norm.uses_batch():
        return op.normalize_by_batch(x, norm.weight, norm.bias, norm.updated(), norm.momentum, norm.eps)
    return op.normalize(x, None, *norm.statistics(x))


def read_norm(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> tuple[Any, ...]:
    """The fields of a `NormState`. A plain tuple, since a replayed call needs them only for its key."""
    updates = norm.training and norm.track_running_stats
    weight, bias = weight_and_bias(norm)
    mean, variance = buffer(norm, "running_mean"), buffer(norm, "running_var")
    batches = buffer(norm, "num_batches_tracked") if updates else None
    return weight, bias, mean, variance, batches, norm.training, updates, norm.momentum, norm.eps


class NormState(NamedTuple):
    """All that a call reads of a BatchNorm."""

    weight: Tensor | None
    bias: Tensor | None
    mean: Tensor | None
    variance: Tensor | None
    batches: Tensor | None  # None unless the call is counted
    training: bool
    updates: bool  # whether the call moves the running statistics
    momentum: float | None
    eps: float

    def tensors(self) -> tuple[Tensor | None, ...]:
        return self.weight, self.bias, self.mean, self.variance

    def uses_batch(self) -> bool:
        return self.training or self.mean is None

    def updated(self) -> op.Running:
        """The buffers that the call changes."""
        return (self.mean, self.variance, self.batches) if self.updates else (None, None, None)

    def check(self, shape: Sequence[int], ranks: Sequence[int] = (2, 3)) -> None:
        """Raises what PyTorch would for an input of `shape`, but before the batch is counted."""
        if len(shape) not in ranks:
            expected = " or ".join([f"{rank}D" for rank in ranks])
            raise ValueError(f"expected {expected} input (got {len(shape)}D input)")
        if shape[0] == 1 and all(size == 1 for size in shape[2:]) and self.uses_batch():
            raise ValueError(f"Expected more than 1 value per channel when training, got input size {list(shape)}")
        for tensor in self.tensors():
            if tensor is not None and (channels := tensor.numel()) != shape[1]:
                name = "BatchNorm2d" if len(shape) == 4 else "BatchNorm1d"
                raise RuntimeError(f"{name} has {channels} channels, but its input {list(shape)} has {shape[1]}")

    def fallback_reason(self) -> str | None:
        mean, variance, batches = self.mean, self.variance, self.batches
        if self.eps < 0 or (self.eps == 0 and self.uses_batch()):
            return "eps is not positive"
        if batches is not None and (mean is None or batches.dtype != torch.int64 or batches.device != mean.device):
            return "the count of batches is not an int64 beside the running statistics"
        if mean is None or variance is None:
            return None if mean is variance else "only one of the running statistics exists"
        dense = mean.is_contiguous() and variance.is_contiguous()
        return None if dense else "the running statistics are not contiguous"

    def running_stats(self) -> RunningStats | None:
        """None if the call uses the batch's."""
        if self.training or self.mean is None or self.variance is None:
            return None
        return RunningStats(self.mean, self.variance, self.weight, self.bias, self.eps)

    def statistics(
        self, x: Tensor, scale: Tensor | None = None, chain: str = "norm", residual: Tensor | None = None
    ) -> op.Norm:
        """The statistics for `x * scale`, or for what reaches the chain's norm.

        In training this moves the running ones, as a call of the module would.
        """
        if running := self.running_stats():
            return op.Norm(op.running_stats(*running), self.weight, self.bias, False, self.eps)
        rest = self.weight, self.bias, *self.updated(), self.momentum, self.eps
        table = (
            op.batch_stats(x, scale, *rest) if chain.startswith("norm") else op.chain_stats(x, residual, *rest, chain)
        )
        return op.Norm(table, self.weight, self.bias, True, self.eps)
