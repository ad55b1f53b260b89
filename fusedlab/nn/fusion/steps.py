"""A `forward` as a straight list of steps, and the symbols that write it down."""

import dis
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from torch import nn
from torch.overrides import resolve_name

_CONSTANTS = (bool, int, float, str, type(None), type(...), torch.dtype, torch.memory_format)
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHERS = ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "getitem", "setitem")


class Untraceable(Exception):
    """Steps would not do exactly what this `forward` does. The message follows "Model.forward "."""


@dataclass(frozen=True)
class Name:
    """A variable or a function in the source that is written from the steps."""

    text: str


@dataclass(eq=False)
class Step:
    """`result = target(*arguments, **keywords)`. A target that starts with a dot is the first argument's method."""

    result: Name
    target: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)
    module: nn.Module | None = None  # if the target is a child

    @property
    def reads(self) -> list[Name]:
        return names_in((self.arguments, self.keywords))

    def source(self) -> str:
        arguments = [*map(literal, self.arguments), *(f"{key}={literal(arg)}" for key, arg in self.keywords.items())]
        owner = arguments.pop(0) if self.target.startswith(".") else ""
        return f"{self.result.text} = {owner}{self.target}({', '.join(arguments)})"


class Symbol:
    """Stands for a value that is known only at run time. Whatever is done to it becomes a step."""

    def __init__(self, steps: list[Step], name: Name, method: tuple["Symbol", str] | None = None) -> None:
        self.__steps, self.__name, self.__method = steps, name, method

    @staticmethod
    def _of_call(steps: list[Step], target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> "Symbol":
        step = Step(Name(f"_{len(steps)}"), target, Symbol._named(arguments), Symbol._named(keywords))
        step.source()  # refuses an argument that cannot be written down
        steps.append(step)
        return Symbol(steps, step.result)

    @staticmethod
    def _named(value: Any) -> Any:
        if isinstance(value, slice):
            return slice(*Symbol._named((value.start, value.stop, value.step)))
        if isinstance(value, Symbol):
            return value.__name
        if type(value) is dict:
            return {key: Symbol._named(item) for key, item in value.items()}
        return type(value)(map(Symbol._named, value)) if type(value) in (tuple, list) else value

    def _apply(self, target: str, *arguments: Any) -> "Symbol":
        return Symbol._of_call(self.__steps, target, arguments, {})

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> "Symbol":
        symbol = next(leaf for leaf in _leaves((arguments, keywords)) if isinstance(leaf, Symbol))
        return Symbol._of_call(symbol.__steps, literal(function), tuple(arguments), keywords or {})

    def __getattr__(self, name: str) -> "Symbol":
        if name.startswith("__"):
            raise AttributeError(name)
        return Symbol(self.__steps, self._apply("getattr", self, name).__name, (self, name))

    def __call__(self, *arguments: Any, **keywords: Any) -> "Symbol":
        if self.__method is None:
            raise Untraceable("calls a value that is known only at run time")
        owner, name = self.__method
        next(step for step in self.__steps if step.result == self.__name).target = "method"
        return Symbol._of_call(self.__steps, f".{name}", (owner, *arguments), keywords)

    def __iter__(self) -> Iterator["Symbol"]:
        """Only for `a, b = value`, where the caller's instruction gives the count."""
        caller = sys._getframe(1)
        opcode, count = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        if dis.opname[opcode] != "UNPACK_SEQUENCE":
            raise Untraceable("loops over a value that is known only at run time")
        items = self._apply("unpack", self, count)
        return iter([self._apply("operator.getitem", items, index) for index in range(count)])


def _refuse(*_: Any) -> NoReturn:
    raise Untraceable("decides by a value that is known only at run time")


def _recording(name: str, reflected: bool = False) -> Callable[..., Symbol]:
    target = f"operator.{getattr(operator, f'__{name}__').__name__}"
    return lambda *operands: operands[0]._apply(target, *(reversed(operands) if reflected else operands))


for _name in (*_OTHERS, *_BINARY, *(f"i{name}" for name in _BINARY)):
    setattr(Symbol, f"__{_name}__", _recording(_name))
for _name in _BINARY:
    setattr(Symbol, f"__r{_name}__", _recording(_name, reflected=True))
for _name in ("bool", "len", "hash", "contains", "str", "format"):
    setattr(Symbol, f"__{_name}__", _refuse)


def names_in(value: Any) -> list[Name]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Name)]


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    elif isinstance(value, dict):
        value = list(value.values())
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, tuple | list) else [value]


def literal(value: Any) -> str:
    """Source that evaluates to `value`."""
    if isinstance(value, Name):
        return value.text
    if type(value) in _CONSTANTS:
        return repr(value)
    if type(value) is slice:
        return f"slice{literal((value.start, value.stop, value.step))}"
    if type(value) in (tuple, list):
        items = "".join(f"{literal(item)}, " for item in value)
        return f"({items})" if type(value) is tuple else f"[{items}]"
    if type(value) is dict:
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if callable(value) and not isinstance(value, Symbol) and (name := resolve_name(value)):
        return str(name)
    raise Untraceable(f"passes on a {type(value).__name__}")
