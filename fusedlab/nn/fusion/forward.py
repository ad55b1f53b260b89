"""Writes a trace out as a function, and makes that one module's `forward`. The module's class is not touched."""

import contextlib
import functools
import inspect
import linecache
import math
import operator
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from fusedlab.nn._support import fall_back
from fusedlab.nn.fusion.binding import bind, is_bound, module_of, unbind
from fusedlab.nn.fusion.calling import run_what_pays
from fusedlab.nn.fusion.rewriting import Findings, is_plain, rewrite
from fusedlab.nn.fusion.steps import Untraceable, literal, names_in
from fusedlab.nn.fusion.tracing import Trace, only_chains, trace
from fusedlab.nn.linear import linear_scale_norm
from fusedlab.nn.run import Add, MaxPool
from fusedlab.runtime.torch_internals import children_of, constant_when_compiled

# It takes any arguments, as the class's `forward` may come to take others.
_TEMPLATE = """def forward(self, *arguments, **keywords):
    self = module_of(self)
    if not ({guards} and unchanged()):
        return unfused(self, *arguments, **keywords)

    def forward({parameters}):
{steps}

    return forward(*arguments, **keywords)
"""


def fuse_forward(module: nn.Module) -> Findings:
    """Raises `Untraceable`, with the module running its class's `forward`, if that cannot be rewritten."""
    if "forward" in vars(module) and not is_bound(vars(module)):
        raise Untraceable("has been replaced on this instance")
    unbind(vars(module))
    if hasattr(module, "__copy__"):
        raise Untraceable("belongs to a class with its own `__copy__`, whose copies would run the original")
    traced = trace(module)
    for name in traced.parameters:
        if name in (*_NAMESPACE, "getattr", "self", "slice") or name.startswith("_"):
            raise Untraceable(f"has an argument `{name}`, a name that the written code needs")
    findings = rewrite(traced)
    if findings.fused:
        bind(module, _function(traced, type(module)), _reduce)
    return findings


def _reduce(owner: Any, protocol: int) -> Any:
    """For `copy`, `deepcopy` and `pickle` alike. No generated code is stored: the new module traces its class again."""
    module = module_of(owner)
    kind: Any = type(module)
    reduced = kind.__reduce_ex__(module, protocol)
    if len(reduced) < 3 or not isinstance(reduced[2], dict):  # the class has its own way to store itself
        return reduced
    make, arguments, state, *rest = reduced
    unbind(state := dict(state))
    if is_bound(vars(module)):
        make, arguments = blank, (make, *arguments)
    return make, arguments, state, *rest


def blank(make: Callable[..., nn.Module], *arguments: Any) -> nn.Module:
    """An empty module that fuses itself when it is given its state. Stored models name this, so it must stay here."""
    module = make(*arguments)
    restore(module, {})
    return module


def restore(module: nn.Module, _: dict[str, Any]) -> None:
    """The same for an empty module that exists. Models stored by the first release name this and `replicate`."""
    vars(module)["__setstate__"] = functools.partial(_fill, module)


def replicate(module: nn.Module) -> None:
    """Never called: `_fill` drops the entry that names it."""


def _fill(module: nn.Module, state: dict[str, Any]) -> None:
    del vars(module)["__setstate__"]
    if "_fusion" in state:  # the first release stored its binding too
        if getattr(state.get("forward"), "__self__", None) is module:
            del state["forward"]
        del state["_fusion"]
        unbind(state)
    module.__setstate__(state)
    with contextlib.suppress(Untraceable, AttributeError):  # the class has changed, or a child is not yet loaded
        fuse_forward(module)


def _function(traced: Trace, kind: type[nn.Module]) -> Any:
    source, outside = _source(traced), list(traced.dependencies.values.values())
    file = f"<fused forward of {kind.__name__} {hash(source):x}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)  # for tracebacks

    @constant_when_compiled
    def unchanged() -> bool:
        for read, value in outside:  # noqa: SIM110 (a generator would take twice as long)
            if read() is not value:
                return False
        return True

    namespace: dict[str, Any] = _NAMESPACE | traced.objects | {"unchanged": unchanged}
    exec(compile(source, file, "exec"), namespace)
    namespace["forward"].__signature__ = inspect.signature(kind.forward, follow_wrapped=False)
    return namespace["forward"]


def _source(traced: Trace) -> str:
    lines = []
    # A value goes after its last reader, or inference would hold every activation to the end.
    last_step = {name: step for step in traced.steps for name in (*step.reads, step.result)}
    temporary = {step.result for step in traced.steps} - set(names_in(traced.returned))
    for step in traced.steps:
        lines.append(step.source())
        done = [name for name in dict.fromkeys((*step.reads, step.result)) if last_step[name] is step]
        lines += [f"del {name.text}" for name in done if name in temporary]
    lines.append(f"return {literal(traced.returned)}")
    steps = textwrap.indent("\n".join(lines), 8 * " ")
    return _TEMPLATE.format(guards=" and ".join(traced.guards), parameters=", ".join(traced.parameters), steps=steps)


def _unfused(module: nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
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
    "Add": Add,
    "MaxPool": MaxPool,
    "run_what_pays": run_what_pays,
    "linear_scale_norm": linear_scale_norm,
    "children_of": children_of,
    "is_plain": is_plain,
    "module_of": module_of,
    "only_chains": only_chains,
    "same": _same,
    "unfused": _unfused,
    "unpack": _unpack,
}
