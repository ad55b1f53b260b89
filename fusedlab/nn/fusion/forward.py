"""Writes a trace out as a function, and makes that one module's `forward`. The module's class is not touched."""

import functools
import linecache
import math
import operator
from collections.abc import Iterable
from types import MethodType
from typing import Any

import torch
from torch import nn

from fusedlab.nn._support import fall_back
from fusedlab.nn.block import norm_relu_conv
from fusedlab.nn.fusion.patterns import Findings, rewrite
from fusedlab.nn.fusion.steps import Untraceable, literal, names_in
from fusedlab.nn.fusion.tracing import Trace, has_fused_forward, only_chains, trace
from fusedlab.nn.linear import linear_scale_norm

_CHILDREN_AND_TENSORS = ("_modules", "_parameters", "_buffers")


def fuse_forward(module: nn.Module) -> Findings:
    """Raises `Untraceable`, with the module running its class's `forward`, if that cannot be rewritten."""
    if has_fused_forward(module):
        for name in ("_fusion", "forward", "_replicate_for_data_parallel"):
            module.__dict__.pop(name, None)
    if "forward" in module.__dict__:
        raise Untraceable("has been replaced on this instance")
    traced = trace(module)
    for name in traced.parameters:
        if name in (*_NAMESPACE, "getattr", "list", "slice") or name.startswith("_"):
            raise Untraceable(f"has an argument `{name}`, a name that the written code needs")
    findings = rewrite(traced)
    if findings.fused:
        _install(traced, module)
    return findings


def replicate(module: nn.Module) -> nn.Module:
    """`nn.DataParallel` copies a module's `__dict__` for each GPU, which would leave `forward` bound to the first."""
    replica: nn.Module = type(module)._replicate_for_data_parallel(module)
    replica.__dict__["forward"] = MethodType(module.__dict__["forward"].__func__, replica)
    return replica


class Fusion:
    """Carries a fused `forward` through pickling. No written code is stored: loading traces the class afresh.

    Pickle stores a bound method as its owner and its name, and looks that up while the owner is still empty. This
    object comes before it in the owner's state, and puts a method there to be found.

    Stored models name `restore` and `replicate`, so those must stay where they are.
    """

    def __init__(self, module: nn.Module, attributes: Iterable[str]) -> None:
        self._module, self._attributes = module, sorted(attributes)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._module.__dict__
        read = {name: state[name] for name in (*_CHILDREN_AND_TENSORS, *self._attributes) if name in state}
        return restore, (self._module, read)


def restore(module: nn.Module, state: dict[str, Any]) -> Fusion:
    double = object.__new__(type(module))
    double.__dict__.update(state)
    try:
        traced = trace(double)
        rewrite(traced)
    except Untraceable:  # the class has changed
        traced = Trace(["*arguments", "**keywords"], guards=["False"])
    return _install(traced, module)


def _install(traced: Trace, module: nn.Module) -> Fusion:
    fusion = Fusion(module, traced.attributes)
    module.__dict__.update(
        _fusion=fusion,
        forward=MethodType(_function(traced, type(module).__name__), module),
        _replicate_for_data_parallel=functools.partial(replicate, module),
    )
    return fusion


def _function(traced: Trace, owner: str) -> Any:
    source = _source(traced)
    file = f"<fused forward of {owner} {hash(source):x}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)  # for tracebacks
    namespace = dict(_NAMESPACE)
    exec(compile(source, file, "exec"), namespace)
    namespace["forward"].is_fused = True
    return namespace["forward"]


def _source(traced: Trace) -> str:
    signature = ", ".join(["self", *traced.parameters])
    lines = [f"if not ({' and '.join(traced.guards) or True}):", f"    return unfused({signature})"]
    # A value goes after its last reader, or inference would hold every activation to the end.
    last_step = {name: step for step in traced.steps for name in (*step.reads, step.result)}
    temporary = {step.result for step in traced.steps} - set(names_in(traced.returned))
    for step in traced.steps:
        lines.append(step.source())
        done = [name for name in dict.fromkeys((*step.reads, step.result)) if last_step[name] is step]
        lines += [f"del {name.text}" for name in done if name in temporary]
    lines.append(f"return {literal(traced.returned)}")
    return f"def forward({signature}):\n" + "".join(f"    {line}\n" for line in lines)


def _unfused(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
    fall_back("fuse", f"a {type(module).__name__} has changed, or gained a hook inside, since it was fused")
    return type(module).forward(module, *arguments, **keywords)


def _same(value: Any, traced: Any) -> bool:
    return type(value) is type(traced) and bool(value == traced)


def _unpack(values: Iterable[Any], count: int) -> tuple[Any, ...]:
    if len(items := tuple(values)) != count:
        raise ValueError(f"expected {count} values to unpack, got {len(items)}")
    return items


_NAMESPACE: dict[str, Any] = {
    "torch": torch,
    "operator": operator,
    "inf": math.inf,
    "nan": math.nan,
    "norm_relu_conv": norm_relu_conv,
    "linear_scale_norm": linear_scale_norm,
    "only_chains": only_chains,
    "same": _same,
    "unfused": _unfused,
    "unpack": _unpack,
}
