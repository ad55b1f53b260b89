"""Chains of pointwise links: see library/pointwise/chain.cuh.

A chain is a string, so that an operator can take it and a cache can key on it: "", "norm relu" or
"norm add leaky_relu(0.2) tanh". It has at most one `norm`, a BatchNorm, and one `add`, of a residual.
"""

import ctypes
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Activation(NamedTuple):
    """`parameter` and the keys of `form` are both keywords of the function and attributes of the module."""

    cpp_type: str
    function: Callable[..., Tensor]
    module: type[nn.Module]
    parameter: str | None = None
    default: float = 0.0
    form: Mapping[str, str] = {}


ACTIVATIONS = {
    "relu": Activation("Relu", functional.relu, nn.ReLU),
    "leaky_relu": Activation("LeakyRelu", functional.leaky_relu, nn.LeakyReLU, "negative_slope", 0.01),
    "elu": Activation("Elu", functional.elu, nn.ELU, "alpha", 1.0),
    "gelu": Activation("Gelu", functional.gelu, nn.GELU, form={"approximate": "none"}),
    "gelu_tanh": Activation("GeluTanh", functional.gelu, nn.GELU, form={"approximate": "tanh"}),
    "silu": Activation("Silu", functional.silu, nn.SiLU),
    "mish": Activation("Mish", functional.mish, nn.Mish),
    "tanh": Activation("Tanh", torch.tanh, nn.Tanh),
    "sigmoid": Activation("Sigmoid", torch.sigmoid, nn.Sigmoid),
    "hardswish": Activation("Hardswish", functional.hardswish, nn.Hardswish),
}
_OTHER_LINKS = {"norm": "Normalize", "add": "AddResidual"}


class Link(NamedTuple):
    name: str
    parameter: float | None = None

    def __str__(self) -> str:
        return self.name if self.parameter is None else f"{self.name}({self.parameter})"


def links(chain: str) -> tuple[Link, ...]:
    """An activation that names no parameter gets PyTorch's default."""
    words = chain.split()
    for name in _OTHER_LINKS:
        if words.count(name) > 1:
            raise ValueError(f"a chain has at most one {name}, unlike {chain!r}")
    return tuple([_parsed(word) for word in words])


def has(chain: str, name: str) -> bool:
    """Whether the chain has a "norm", or an "add"."""
    return name in chain.split()


def split(chain: str, name: str) -> tuple[str, str]:
    """The links before the "norm" or the "add", and those after it."""
    words = chain.split()
    place = words.index(name)
    return " ".join(words[:place]), " ".join(words[place + 1 :])


def link_of_module(module: nn.Module) -> str | None:
    """None unless the module's class is exactly an activation's."""
    for name, activation in ACTIVATIONS.items():
        if type(module) is activation.module:
            keys = [*activation.form, *([activation.parameter] if activation.parameter else [])]
            if link := _link(name, {key: getattr(module, key) for key in keys}):
                return link
    return None


def link_of_call(function: object, keywords: Mapping[str, Any]) -> str | None:
    """None unless the function is one in the table. Its settings come by keyword; `inplace` is ignored."""
    for name, activation in ACTIVATIONS.items():
        if function is activation.function and (link := _link(name, {"approximate": "none", **keywords})):
            return link
    return None


def cpp_type(chain: str) -> str:
    return f"Chain<{', '.join(map(_cpp_link, links(chain)))}>"


def reference(
    chain: str, value: Tensor, normalize: Callable[[Tensor], Tensor] | None = None, residual: Tensor | None = None
) -> Tensor:
    """The chain in PyTorch's ops."""
    for name, parameter in links(chain):
        if name in ACTIVATIONS:
            activation = ACTIVATIONS[name]
            value = activation.function(value, *([] if parameter is None else [parameter]), **activation.form)
        elif name == "norm" and normalize is not None:
            value = normalize(value)
        elif name == "add" and residual is not None:
            value = value + residual
        else:
            raise ValueError(f"the {name} of {chain!r} was given nothing to work with")
    return value


def _parsed(word: str) -> Link:
    name, _, argument = word.partition("(")
    if name in ACTIVATIONS and ACTIVATIONS[name].parameter:
        return Link(name, float(argument.removesuffix(")")) if argument else ACTIVATIONS[name].default)
    if word not in ACTIVATIONS and word not in _OTHER_LINKS:
        raise ValueError(f"{word!r} is no link of a chain: those are {', '.join([*_OTHER_LINKS, *ACTIVATIONS])}")
    return Link(name)


def _link(name: str, settings: Mapping[str, Any]) -> str | None:
    activation = ACTIVATIONS[name]
    if any(settings[key] != value for key, value in activation.form.items()):
        return None
    if activation.parameter is None:
        return name
    parameter = settings.get(activation.parameter, activation.default)
    return f"{name}({float(parameter)})" if isinstance(parameter, (int, float)) else None


def _cpp_link(link: Link) -> str:
    name = _OTHER_LINKS.get(link.name) or ACTIVATIONS[link.name].cpp_type
    if link.parameter is None:
        return name
    return f"{name}<{ctypes.c_uint.from_buffer(ctypes.c_float(link.parameter)).value:#x}u>"
