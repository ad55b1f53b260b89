"""Runs a module's `forward` on symbols, with a stand-in for `self`, so that the module itself is never touched.

Unlike `torch.fx`, it keeps `+=` in place, and it notes all that it took from the module as guards: conditions which
are checked again on every call. A plain `Sequential` is traced through, and any other child is a single step.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

from fusedlab.nn._support import hook_obstacle
from fusedlab.nn.fusion.screening import is_torch_function, screen
from fusedlab.nn.fusion.steps import Name, Step, Symbol, Untraceable, literal, names_in

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


@dataclass
class Trace:
    parameters: list[str]
    steps: list[Step] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)  # in order: one may name a child for those after it
    attributes: set[str] = field(default_factory=set)  # what was read from `self`
    returned: Any = None

    def guard(self, condition: str) -> None:
        if condition not in self.guards:
            self.guards.append(condition)


def trace(module: nn.Module) -> Trace:
    forward = type(module).forward
    screen(forward)
    _, *parameters = inspect.signature(forward, follow_wrapped=False).parameters.values()
    if any(each.kind != each.POSITIONAL_OR_KEYWORD or each.default is not each.empty for each in parameters):
        raise Untraceable("takes optional arguments")
    found = Trace([each.name for each in parameters])
    inputs = [Symbol(found.steps, Name(name)) for name in found.parameters]
    try:
        found.returned = Symbol._named(forward(_StandIn(found, module, "self"), *inputs))
    except Untraceable:
        raise
    except Exception as error:
        raise Untraceable(f"raised {type(error).__name__} when traced") from error
    literal(found.returned)

    # `x.relu()` left a step for `x.relu`, which is needed only if that was also kept as a value.
    read = {*names_in(found.returned), *(name for step in found.steps for name in step.reads)}
    if any(step.target == "method" and step.result in read for step in found.steps):
        raise Untraceable("passes on a method")
    found.steps = [step for step in found.steps if step.target != "method"]
    return found


def only_chains(module: nn.Module) -> bool:
    """Whether a call of `module` does nothing but call its children in turn."""
    replaced = "forward" in module.__dict__ and not has_fused_forward(module)
    return type(module) is nn.Sequential and not replaced and hook_obstacle(module) is None


def has_fused_forward(module: nn.Module) -> bool:
    return hasattr(module.forward, "is_fused")


class _StandIn:
    """Plays `module`, which the written source knows as `variable`."""

    def __init__(self, trace: Trace, module: nn.Module, variable: str) -> None:
        self.__trace, self.__module, self.__variable = trace, module, variable
        self.__children: dict[str, _StandIn] = {}

    def __getattr__(self, name: str) -> Any:
        trace, module, variable = self.__trace, self.__module, self.__variable
        if module._modules.get(name) is not None:
            return self.__child(name)
        if isinstance(module, nn.ModuleDict) and name in ("keys", "values", "items"):
            return getattr({key: self.__child(key) for key in self.__keys(name)}, name)
        if variable == "self":
            trace.attributes.add(name)
        elif not type(module).__module__.startswith(("torch.nn.", "fusedlab.")):  # calling it might change the value
            raise Untraceable(f"reads `{name}` of a child")
        if name == "training":
            raise Untraceable("depends on `self.training`")

        inherited = inspect.getattr_static(type(module), name, None)
        if name not in module.__dict__ and isinstance(inherited, FunctionType | property | staticmethod):
            return self.__method(name, inherited)
        if not hasattr(module, name):
            raise Untraceable(f"reads `{name}`, which does not exist")
        value, source = getattr(module, name), f"getattr({variable}, {name!r})"
        if isinstance(value, Tensor):
            trace.guard(f"{source} is not None")
            return Symbol._of_call(trace.steps, "getattr", (Name(variable), name), {})
        if not _is_constant(value):
            raise Untraceable(f"reads `{name}`, a {type(value).__name__}, which tracing would freeze")
        trace.guard(f"same({source}, {literal(value)})")
        return value

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        trace, module, variable = self.__trace, self.__module, self.__variable
        if only_chains(module) and variable != "self" and len(arguments) == 1 and not keywords:
            trace.guard(f"only_chains({variable})")
            value = arguments[0]
            for child in self:
                value = child(value)
            return value
        if any(isinstance(argument, list | dict) for argument in (*arguments, *keywords.values())):
            raise Untraceable("hands a child a list or a dict, which the child might change")
        result = Symbol._of_call(trace.steps, variable, arguments, keywords)
        trace.steps[-1].module = module
        return result

    def __iter__(self) -> Iterator[Any]:
        keys = self.__keys("__iter__")
        return iter(keys if isinstance(self.__module, nn.ModuleDict) else map(self.__child, keys))

    def __len__(self) -> int:
        return len(self.__keys("__len__"))

    def __bool__(self) -> bool:
        return len(self) > 0 if hasattr(self.__module, "__len__") else True

    def __getitem__(self, index: Any) -> Any:
        keys = self.__keys("__getitem__")
        if isinstance(self.__module, nn.ModuleDict):
            return self.__child(index)
        return tuple(map(self.__child, keys[index])) if isinstance(index, slice) else self.__child(keys[index])

    def __keys(self, method: str) -> list[str]:
        kind = type(self.__module)
        if not any(getattr(kind, method, None) is getattr(container, method, False) for container in CONTAINERS):
            raise Untraceable(f"looks inside a {kind.__name__}")
        keys = list(self.__module._modules)
        self.__trace.guard(f"list({self.__variable}._modules) == {keys}")
        return keys

    def __child(self, name: str) -> "_StandIn":
        if (module := self.__module._modules[name]) is None:
            raise Untraceable(f"uses the child `{name}`, which is None")
        if name not in self.__children:
            variable = f"_child{len(self.__trace.guards)}"
            self.__trace.guard(f"({variable} := {self.__variable}._modules.get({name!r})) is not None")
            self.__children[name] = _StandIn(self.__trace, module, variable)
        return self.__children[name]

    def __method(self, name: str, member: Any) -> Any:
        if self.__variable != "self" or isinstance(member, property) or hasattr(nn.Module, name):
            raise Untraceable(f"calls `{name}`")
        function = member.__func__ if isinstance(member, staticmethod) else member
        screen(function)
        self.__trace.guard(f"{name!r} not in self.__dict__")
        return function if isinstance(member, staticmethod) else MethodType(function, self)


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return type(value) in (bool, int, float, str, type(None)) or is_torch_function(value)
