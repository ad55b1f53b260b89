"""A run of modules. They are read on every call, so whatever is done to them in between counts."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from fusedlab.nn._support import child_fallback_reason
from fusedlab.nn.batchnorm import RANKS, read_norm
from fusedlab.nn.conv import Conv1d, Conv2d, read_conv
from fusedlab.nn.run import Add, MaxPool, by_pytorch, pool_fallback_reason
from fusedlab.nn.run_calls import fused
from fusedlab.nn.run_checks import checked_links
from fusedlab.ops.chain import ACTIVATIONS, link_of_module
from fusedlab.runtime.torch_internals import may_have_hooks, weight_and_bias

Layer = nn.Module | Add | MaxPool | str

_CONVS = dict.fromkeys((nn.Conv1d, nn.Conv2d, Conv1d, Conv2d))
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)
_POOLS = {nn.MaxPool1d: 1, nn.MaxPool2d: 2}
_WITHOUT_SETTINGS = {each.module: name for name, each in ACTIVATIONS.items() if not each.parameter and not each.form}


def run_layers(x: Tensor, layers: Sequence[Layer], precision: str | None = None) -> Tensor:
    """Calls each layer in turn, on our kernels if it can. Dropout in training cuts the run in two.

    An input that the layers would refuse raises before the first of them has changed a buffer. Nothing after this
    function sees the modules, so a replay's key is complete.
    """
    tensors: list[Any] = [x]
    steps: list[Any] = []
    dropout = None
    layer: Any
    for layer in layers:
        kind = type(layer)
        if kind is str:
            steps.append(layer)
        elif kind is Add:
            steps.append(("add", is_input := layer.residual is x))
            if not is_input:
                tensors.append(layer.residual)
        elif kind is MaxPool:
            steps.append(("pool", tuple(layer)))
        elif "forward" in (own := layer.__dict__) or may_have_hooks(layer):
            break
        elif kind in _WITHOUT_SETTINGS:
            steps.append(_WITHOUT_SETTINGS[kind])
        elif kind in _CONVS:
            tensors += weight_and_bias(layer)
            steps.append(("conv", read_conv(layer), precision or own.get("precision")))
        elif kind in RANKS:
            state = read_norm(layer)
            tensors += state[:5]
            steps.append(("norm", state[5:], RANKS[kind]))
        elif activation := link_of_module(layer):
            steps.append(activation)
        elif pool := max_pool_of(layer):
            steps.append(("pool", tuple(pool)))
        elif kind in _DROPOUTS:
            dropout = layer if layer.training and layer.p else dropout
        elif kind is not nn.Identity:
            break
    else:
        if dropout is not None:
            checked_links(tensors, tuple(steps))  # raises for either part
            place = [each is dropout for each in layers].index(True)
            return run_layers(dropout(run_layers(x, layers[:place], precision)), layers[place + 1 :], precision)
        outcome = fused(tensors, tuple(steps)) if steps else x
        return by_pytorch(outcome, x, layers, precision, run_layers) if isinstance(outcome, str) else outcome
    return by_pytorch(str(layer_fallback_reason(layer)), x, layers, precision, run_layers)


def activation_of(module: nn.Module) -> str | None:
    return _WITHOUT_SETTINGS.get(type(module)) or link_of_module(module)


def max_pool_of(module: Any) -> MaxPool | None:
    """None unless the module is a max pool that a `MaxPool` describes."""
    if (rank := _POOLS.get(type(module))) is None or module.return_indices:
        return None
    return MaxPool(module.kernel_size, module.stride, module.padding, module.dilation, module.ceil_mode, rank)


def layer_fallback_reason(module: nn.Module) -> str | None:
    """Why `run_layers` would have to call this module as it is now."""
    kinds = (*_CONVS, *RANKS, *_DROPOUTS, *_POOLS, nn.Identity, *[each.module for each in ACTIVATIONS.values()])
    related = [kind for kind in kinds if isinstance(module, kind)]
    if not related:
        return f"there is no kernel for a {type(module).__name__}"
    if reason := child_fallback_reason(module, *related):
        return reason
    if type(module) in (*_CONVS, *RANKS, *_DROPOUTS, nn.Identity) or activation_of(module):
        return None
    if pool := max_pool_of(module):
        return pool_fallback_reason(pool)
    return f"there is no kernel for the settings of this {type(module).__name__}"
