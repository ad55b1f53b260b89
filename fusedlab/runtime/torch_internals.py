"""Every private name of PyTorch that the package uses, each with a slower public way for a torch that lacks it."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The method by which `nn.DataParallel` copies a module. A torch without it never looks it up.
REPLICATE = "_replicate_for_data_parallel"

_SPIN_BYTES, _SPIN_CYCLES = 256 << 20, 100_000  # no card clears that much memory in fewer cycles


def _find(path: str) -> Any:
    found: Any = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _in_place_of(path: str) -> Callable[[_Function], _Function]:
    """The decorated function is used only if `torch.<path>` is missing."""
    return lambda public: _find(path) or public


@_in_place_of("_C._cuda_getDevice")
def current_device() -> int:
    return torch.cuda.current_device()


@_in_place_of("_C._cuda_getCurrentRawStream")
def current_stream(index: int) -> int:
    return int(torch.cuda.current_stream(index).cuda_stream)


@_in_place_of("_C._dynamo.guards._empty_strided_cuda")
def empty_on_current_gpu(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cuda")


@_in_place_of("cuda._sleep")
def spin_gpu(cycles: int) -> None:
    """Keeps the GPU busy for at least this long."""
    scratch = torch.empty(_SPIN_BYTES, dtype=torch.uint8, device="cuda")
    for _ in range(cycles // _SPIN_CYCLES + 1):
        scratch.zero_()


@_in_place_of("_C._get_fp32_precision_getter")
def fp32_precision(backend: str, op: str) -> str:
    """`backend` is "cuda", and `op` is "conv" or "matmul"."""
    backends: Any = torch.backends
    return str((backends.cudnn.conv if op == "conv" else backends.cuda.matmul).fp32_precision)


@_in_place_of("_C._len_torch_dispatch_stack")
def dispatch_modes() -> int:
    """How many are on. Nothing public tells, and assuming one only costs the trip through the dispatcher."""
    return 1


@_in_place_of("_C._get_tracing_state")
def is_jit_tracing() -> object:
    return torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


@_in_place_of("_C._has_storage")
def has_storage(tensor: Tensor) -> bool:
    try:
        tensor.untyped_storage()
    except RuntimeError:
        return False
    return True


def version(tensor: Tensor) -> int | None:
    """Goes up when torch writes the tensor or a view of it. None if that is not counted."""
    return None if tensor.is_inference() else getattr(tensor, "_version", None)


class _Untransformable(torch.autograd.Function):
    """`torch.func` refuses a function that has no `setup_context`."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def _refuses_what_transforms_refuse() -> bool:
    try:
        with forward_ad.dual_level():  # these do not nest
            _Untransformable.apply()  # type: ignore[no-untyped-call]
    except RuntimeError:
        return True
    return False


_transforms_active: Callable[[], bool] = _find("_C._are_functorch_transforms_active")
_tells_transforms = _transforms_active is not None and hasattr(forward_ad, "_current_level")


def is_transformed() -> bool:
    """Whether a `torch.func` transform or forward-mode differentiation is on."""
    if _tells_transforms:
        return forward_ad._current_level >= 0 or _transforms_active()
    return _refuses_what_transforms_refuse()


def bare_apply(function: Any) -> Callable[..., Any]:
    """An `autograd.Function`'s `apply`, without the work that it does for `torch.func`."""
    return cast(Callable[..., Any], getattr(super(torch.autograd.Function, function), "apply", function.apply))


def intercept(op: Any, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """Calling the operator `op` then calls `wrap(dispatch)`, where `dispatch` is its way into the dispatcher."""
    if hasattr(op, "_op"):
        op._op = wrap(op._op)


_TensorGuards = _find("_C._dynamo.guards.TensorGuards")


def tensor_guard(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """A test of whether other tensors differ from these only in their values and addresses, and autocast not at all."""
    if _TensorGuards is None:
        traits = _traits(tensors)
        return lambda *others: _traits(others) == traits
    return cast(Callable[..., bool], _TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check)


def _traits(tensors: Sequence[Tensor]) -> list[object]:
    return [
        (type(each), each.dtype, each.device, each.shape, each.stride(), each.requires_grad, each.is_neg())
        if each.layout == torch.strided
        else None
        for each in tensors
    ] + [torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")]


def constant_when_compiled(function: _Function) -> _Function:
    """All that `torch.compiler.assume_constant_result` does, without the seconds that it takes to import Dynamo.

    A torch that ignores the mark traces into the function, or breaks its graph there.
    """
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


_tracing_context = _find("_guards.TracingContext.try_get") or (lambda: None)


def is_compiling() -> bool:
    """Also inside a backend, where `torch.compiler.is_compiling` of torch 2.11 is False."""
    return torch.compiler.is_compiling() or _tracing_context() is not None


_in_a_module = vars(nn.Module()).keys()
_keeps_members = _in_a_module >= {"_modules", "_parameters", "_buffers"}
_any_global_hook = _find("nn.modules.module._has_any_global_hook")
_tells_hooks = _in_a_module >= {"_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"}


def children_of(module: nn.Module) -> Mapping[str, Any]:
    """By name, with a child that has several names under each."""
    if _keeps_members:
        return module._modules
    return {name: child for name, child in module.named_modules(remove_duplicate=False) if name and "." not in name}


def weight_and_bias(module: nn.Module) -> tuple[Any, Any]:
    """Without a module's `getattr`, which costs ten times as much. A parametrized weight is computed on each call."""
    if _keeps_members and "weight" in (own := module._parameters) and "bias" in own:
        return own["weight"], own["bias"]
    return module.weight, module.bias


def parameter(module: nn.Module, name: str) -> Any:
    return module._parameters[name] if _keeps_members and name in module._parameters else getattr(module, name)


def buffer(module: nn.Module, name: str) -> Any:
    return module._buffers[name] if _keeps_members and name in module._buffers else getattr(module, name)


def child(module: nn.Module, name: str) -> Any:
    return module._modules[name] if _keeps_members and name in module._modules else getattr(module, name)


def may_have_hooks(module: nn.Module) -> object:
    """Its own, or those of every module. Nothing public tells, and assuming one only costs a fallback."""
    if not _tells_hooks or _any_global_hook is None:
        return True
    own = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return own or _any_global_hook()


def edge_padding(conv: nn.Conv1d | nn.Conv2d) -> tuple[int, ...]:
    """What a convolution gives to `functional.pad`, in a mode other than zeros. PyTorch fixes it at construction."""
    if hasattr(conv, "_reversed_padding_repeated_twice"):
        return tuple(conv._reversed_padding_repeated_twice)
    if isinstance(conv.padding, str):
        spans = zip(conv.dilation, conv.kernel_size, strict=True)
        totals = [dilation * (taps - 1) * (conv.padding == "same") for dilation, taps in spans]
    else:
        totals = [2 * side for side in conv.padding]
    return tuple(side for total in reversed(totals) for side in (total // 2, total - total // 2))


_has_conv_forward = _find("nn.Conv1d._conv_forward") and _find("nn.Conv2d._conv_forward")


def plain_convolution(conv: nn.Conv1d | nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """PyTorch's `forward`, for a caller that has read the weight. A parametrization must not run a second time."""
    if _has_conv_forward:
        return cast(Tensor, conv._conv_forward(x, weight, bias))
    padding: Any = conv.padding
    if conv.padding_mode != "zeros":
        x, padding = functional.pad(x, edge_padding(conv), mode=conv.padding_mode), 0
    convolve: Callable[..., Tensor] = functional.conv1d if isinstance(conv, nn.Conv1d) else functional.conv2d
    return convolve(x, weight, bias, conv.stride, padding, conv.dilation, conv.groups)


def watching_ops(note: Callable[[Any, Any, Any, Any], None]) -> AbstractContextManager[object]:
    """Calls `note(op, arguments, keywords, result)` after each op. PyTorch's manual gives this way, and no other."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
            result = op(*arguments, **(keywords or {}))
            note(op, arguments, keywords or {}, result)
            return result

    return Watch()  # type: ignore[no-untyped-call]


def inductor_code(graph: torch.fx.GraphModule, inputs: list[Any]) -> list[str]:
    """The programs that `TORCH_LOGS=output_code` would print, with plain loops on a CPU. None is built."""
    from torch import _inductor
    from torch._inductor.utils import get_code

    options = {"cpp.vec_isa_ok": False, "cpp.simdlen": 1, "cpp.threads": 1, "force_disable_caches": True}
    with _inductor.config.patch(options), warnings.catch_warnings(action="ignore"):
        return get_code(_inductor.compile, graph, inputs)


def inductor(
    graph: torch.fx.GraphModule, inputs: Sequence[Any], mode: str | None, options: dict[str, Any]
) -> Callable[..., Any]:
    """What `torch.compile` does with a graph by default. PyTorch's manual has a backend call `compile_fx` for that."""
    from torch._inductor import compile, list_mode_options

    settings = (list_mode_options(mode) if mode else {}) | {key.replace("-", "_"): options[key] for key in options}
    return cast(Callable[..., Any], compile(graph, list(inputs), settings))


def declare_to_inductor(op: Any) -> None:
    """If Inductor is loaded. It would do this as it met the operator, but first write out that call for its log.

    In torch 2.11 that text holds each argument's whole history, and took minutes for a call deep in ResNet-50.
    """
    lowering = sys.modules.get("torch._inductor.lowering")
    with suppress(AttributeError):
        if lowering and op not in lowering.lowerings:
            tag = torch._library.utils.get_layout_constraint_tag(op, with_default=True)
            lowering.make_fallback(op, layout_constraint=lowering.tag_to_layout_constraint(tag))


def recompile_on_change(module: str, path: str) -> None:
    """Inside a backend: Dynamo compiles again when this attribute of a module changes. Nothing public can ask that."""
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource
    from torch._dynamo.symbolic_convert import InstructionTranslator

    source: Any = InstructionTranslator.current_tx().import_source(module)
    for name in path.split("."):
        source = AttrSource(source, name)
    install_guard(source.make_guard(GuardBuilder.CONSTANT_MATCH))
