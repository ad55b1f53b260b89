"""Reads a function's bytecode for what tracing would not notice.

A trace holds only what is done to symbols. A `print`, a `with`, a random number or an `is None` would happen once,
while tracing, and never again. So a function is run only if all that it can reach is known to be harmless.
"""

import builtins
import dis
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from fusedlab.nn.fusion.steps import Untraceable
from fusedlab.ops.chain import ACTIVATIONS

_PURE = (abs, dict, enumerate, float, int, len, list, max, min, range, reversed, round, slice, sum, tuple, zip)
_REFUSED = {
    ("STORE_ATTR", "DELETE_ATTR"): "sets an attribute",
    ("STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"): "changes a global or imports",
    ("PUSH_EXC_INFO",): "has a `with` or a `try`",
    ("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"): "has a `match`",
}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


@dataclass
class Dependencies:
    """All that the screened functions can run or read outside their module. A reload may change any of it."""

    codes: dict[FunctionType, CodeType] = field(default_factory=dict)
    # How to read each value again, and what it was.
    values: dict[Hashable, tuple[Callable[[], Any], Any]] = field(default_factory=dict)

    def read(self, getter: Callable[..., Any], owner: object, name: str) -> Any:
        again = functools.partial(getter, owner, name, None)
        return self.values.setdefault((id(owner), name), (again, again()))[1]


def screen(function: Any, dependencies: Dependencies) -> None:
    """Raises `Untraceable` unless running `function` on symbols shows all that it does. Adds to `dependencies`."""
    if not isinstance(function, FunctionType):
        raise Untraceable("is not a plain Python function")
    if function in dependencies.codes:
        return
    dependencies.codes[function] = function.__code__
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for code in _with_inner_code(function.__code__):
        instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for index, instruction in enumerate(instructions):
            kind, name, later = instruction.opname, instruction.argval, instructions[index + 1 :]
            _screen_instruction(instruction, instructions[:index])
            if kind == "LOAD_GLOBAL":
                value = dependencies.read(dict.get, function.__globals__, name)
                value = value if name in function.__globals__ else getattr(builtins, name, None)
                if not (value is getattr and _is_self(later[0])):
                    _screen_outside_value(name, value, later, dependencies)
            elif kind == "LOAD_DEREF" and name in cells:
                _screen_outside_value(
                    name, dependencies.read(getattr, cells[name], "cell_contents"), later, dependencies
                )
            elif kind == "STORE_DEREF" and name in cells:
                raise Untraceable(f"changes `{name}`")
    for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        if not isinstance(default, bool | int | float | str | None):
            raise Untraceable(f"has a {type(default).__name__} as a default argument")


def is_torch_function(value: Any) -> bool:
    """Whether `value` takes tensors, and so hands its call to a symbol."""
    return id(value) in _torch_functions()


def _screen_instruction(instruction: dis.Instruction, earlier: Sequence[dis.Instruction]) -> None:
    kind = instruction.opname
    for kinds, reason in _REFUSED.items():
        if kind in kinds:
            raise Untraceable(reason)
    if kind in _ATTRIBUTE_LOADS and instruction.argval.startswith("__"):
        raise Untraceable(f"reads `{instruction.argval}`")
    if kind == "IS_OP" or kind.endswith("_NONE"):
        # A symbol is never None, whatever it stands for. Only the module's own attributes are checked on each call.
        owner, attribute = earlier[-2:]
        if kind == "IS_OP" or attribute.opname != "LOAD_ATTR" or attribute.is_jump_target or not _is_self(owner):
            raise Untraceable("tests a value with `is`")


def _screen_outside_value(name: str, value: Any, later: Sequence[dis.Instruction], dependencies: Dependencies) -> None:
    for instruction in later:
        if not isinstance(value, ModuleType) or instruction.opname not in _ATTRIBUTE_LOADS:
            break
        if value.__name__ == "math":
            return
        name, value = f"{name}.{instruction.argval}", dependencies.read(getattr, value, instruction.argval)
    if is_torch_function(value) or isinstance(value, torch.dtype | torch.memory_format):
        return
    if isinstance(value, FunctionType) and not (value.__module__ or "").startswith("torch."):
        screen(value, dependencies)
    elif not any(value is builtin for builtin in _PURE):
        raise Untraceable(f"uses `{name}`, which tracing would freeze")


def _is_self(load: dis.Instruction) -> bool:
    last = load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval  # 3.13 pairs its loads
    return ("LOAD_FAST" in load.opname or load.opname == "LOAD_DEREF") and last == "self"


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


@functools.cache
def _torch_functions() -> frozenset[int]:
    """PyTorch's own list lacks some activations, and those in place."""
    owners, names = (torch, torch.nn.functional), [name + ending for name in ACTIVATIONS for ending in ("", "_")]
    activations = [getattr(owner, name) for owner in owners for name in names if hasattr(owner, name)]
    groups = [*torch.overrides.get_overridable_functions().values(), activations]
    return frozenset(id(function) for group in groups for function in group)
