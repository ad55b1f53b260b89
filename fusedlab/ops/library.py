"""Registers our operators with PyTorch, so that autograd, `torch.compile` and `torch.export` can see them."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast, get_origin

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils.flop_counter import register_flop_formula

from fusedlab.ops.replay import replayed
from fusedlab.runtime.context import note_fallback
from fusedlab.runtime.torch_internals import (
    bare_apply,
    declare_to_inductor,
    dispatch_modes,
    has_storage,
    intercept,
    is_jit_tracing,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)

_LIBRARY = torch.library.Library("fusedlab", "DEF")
_NOT_PLAIN = "a tensor is not plain, so the call must go through the dispatcher"


class Gradient(NamedTuple):
    save: Callable[[Any, tuple[Any, ...], Tensor], None]
    backward: Callable[..., Any]


def operator(
    fake: Callable[..., Any],
    mutates: Sequence[str] = (),
    gradient: Gradient | None = None,
    flops: Callable[..., int] | None = None,
) -> Callable[[_Function], _Function]:
    """Makes a function the operator `fusedlab::<its name>`. `fake` returns empty results of the right shapes.

    `flops` is for `FlopCounterMode`. It takes the arguments, with shapes in place of tensors, and then `out_shape`.
    A trip through PyTorch's dispatcher costs as much as several launches, so only a traced call takes it.
    """

    def register(function: _Function) -> _Function:
        op_name = function.__name__
        _LIBRARY.define(op_name + torch.library.infer_schema(function, mutates_args=mutates))
        run = replayed(function)
        for device in ("CPU", "CUDA"):
            _LIBRARY.impl(op_name, _with_tuples(run, function), device)
        op = getattr(torch.ops.fusedlab, op_name).default
        intercept(op, functools.partial(_with_shortcut, function))

        def traced(*arguments: Any, **keywords: Any) -> Any:
            declare_to_inductor(op)
            return fake(*arguments, **keywords)

        torch.library.register_fake(op, traced, lib=_LIBRARY)
        if gradient:
            torch.library.register_autograd(op, gradient.backward, setup_context=gradient.save, lib=_LIBRARY)
        if flops:
            register_flop_formula(op.overloadpacket)(flops)
        recorded = _with_gradient(op_name, run, gradient) if gradient else run

        def call(*arguments: Any) -> Any:
            if needs_dispatcher(arguments[0]):
                return op(*arguments) if gradient else op(*_detached(arguments))
            return recorded(*arguments) if gradient and torch.is_grad_enabled() else run(*arguments)

        return cast(_Function, call)

    return register


def _with_shortcut(function: Callable[..., Any], dispatch: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled graph calls the operator itself, with gradients off. On plain tensors it too skips the dispatcher.

    It has replays of its own: they were captured on plain tensors alone, so one that fits needs no look at each.
    """
    run = _with_tuples(replayed(function, check=_reason_to_dispatch), function)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if keywords or torch.is_grad_enabled() or needs_dispatcher(arguments[0]):
            return dispatch(*arguments, **keywords)
        result = run(*arguments)
        return dispatch(*arguments) if result is _NOT_PLAIN else result

    return call


def _reason_to_dispatch(*arguments: Any) -> str | None:
    tensors = (each for each in arguments if isinstance(each, Tensor))
    return _NOT_PLAIN if any(needs_dispatcher(each) or each.is_meta or each.is_neg() for each in tensors) else None


def _with_tuples(run: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """The dispatcher passes a sequence as a list, which a replay's key would have to search for."""
    kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    places = [place for place, kind in enumerate(kinds) if get_origin(kind) is Sequence]

    def call(*given: Any) -> Any:
        arguments = [*given]
        for place in places:
            arguments[place] = tuple(arguments[place])
        return run(*arguments)

    return call if places else run


def needs_dispatcher(first: Tensor) -> bool:
    """Whether a tracer, a dispatch mode or a tensor subclass must see each operator that is called on this tensor."""
    return bool(
        is_dynamo_compiling()  # every other tracer brings a dispatch mode or a subclass
        or type(first) not in PLAIN_TENSORS
        or dispatch_modes()
        or is_jit_tracing()
        or not has_storage(first)  # a batch of gradients, under vmap
    )


def as_result_of(name: str, gradient: Gradient) -> Callable[..., Tensor]:
    """For a result that was computed without its operator: gives it that operator's gradient.

    The function takes the result and then the operator's arguments. It is only for calls that need no dispatcher.
    """
    extended = Gradient(
        lambda ctx, inputs, output: gradient.save(ctx, inputs[:-1], output),
        lambda ctx, dy: (*gradient.backward(ctx, dy), None),
    )
    # In a list, so that autograd does not take the result for an input, and return a view of it.
    record = _with_gradient(name, lambda *arguments: arguments[-1].pop(), extended)
    return lambda result, *arguments: record(*arguments, [result]) if torch.is_grad_enabled() else result


def _with_gradient(name: str, function: Callable[..., Tensor], gradient: Gradient) -> Callable[..., Any]:
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        output = function(*arguments)
        gradient.save(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(gradient.backward)}
    recorded: Any = type(f"Fusedlab{name.title()}", (torch.autograd.Function,), methods)
    return bare_apply(recorded)  # under torch.func the modules have fallen back


def differentiable_gradients(
    op: str, reference: Callable[..., Tensor], inputs: Sequence[Tensor | None], dy: Tensor
) -> list[Tensor | None]:
    """The gradients of `reference(*inputs)` from PyTorch's own ops, for a backward pass to be differentiated."""
    note_fallback(op, "a second derivative is wanted")
    # Fresh views, or an input that was computed from another would pass its gradient on here and again outside.
    views = [None if tensor is None else tensor.view_as(tensor) for tensor in inputs]
    wanted = [view for view in views if view is not None and view.requires_grad]
    found = iter(torch.autograd.grad(reference(*views), wanted, dy, create_graph=True) if wanted else ())
    return [next(found) if view is not None and view.requires_grad else None for view in views]


def dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _detached(arguments: Sequence[Any]) -> list[Any]:
    """A later argument that is the first one, such as a skip connection's, stays so."""
    found = [each.detach() if isinstance(each, Tensor) and each.requires_grad else each for each in arguments]
    return [found[0] if each is arguments[0] else made for each, made in zip(arguments, found, strict=True)]
